// A table, and the buttons that turn its pages.

import type { ComponentChildren } from "preact";
import { count } from "../format";

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ComponentChildren;
  /** The field that the API sorts this column by. */
  sort?: string;
  /** Numbers and buttons sit at the right. A `control` column's title is only read aloud. */
  kind?: "number" | "control";
}

export interface Order {
  field: string;
  descending: boolean;
}

export interface TableProps<Row> {
  columns: (Column<Row> | false)[];
  /** What tells a row from all others, so that an open dialog stays with its row. */
  identify: (row: Row) => unknown;
  /** Shown in place of no rows. */
  empty: string;
}

interface Sorting {
  order: Order;
  onChange: (order: Order) => void;
}

function Heading<Row>({ column, sorting }: { column: Column<Row>; sorting: Sorting | undefined }) {
  const { title, sort: field, kind } = column;
  if (!field || !sorting) {
    return (
      <th class={kind}>
        <span class={kind === "control" ? "unseen" : undefined}>{title}</span>
      </th>
    );
  }
  const active = sorting.order.field === field;
  const direction = sorting.order.descending ? "descending" : "ascending";
  const descending = active ? !sorting.order.descending : kind === "number";
  return (
    <th class={kind} aria-sort={active ? direction : undefined}>
      <button type="button" onClick={() => sorting.onChange({ field, descending })}>
        {title}
      </button>
    </th>
  );
}

export function Table<Row>(props: TableProps<Row> & { rows: Row[]; sorting?: Sorting }) {
  const columns = props.columns.filter((column) => column !== false);
  if (props.rows.length === 0) return <p class="empty">{props.empty}</p>;
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {columns.map((column) => (
              <Heading key={column.title} column={column} sorting={props.sorting} />
            ))}
          </tr>
        </thead>
        <tbody>
          {props.rows.map((row) => (
            <tr key={JSON.stringify(props.identify(row))}>
              {columns.map((column) => (
                <td key={column.title} class={column.kind}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** Pages count from 1. */
export function Pager(props: { page: number; pages: number; onTurn: (page: number) => void }) {
  const { page, pages, onTurn } = props;
  if (pages <= 1) return null;
  const turn = (label: string, symbol: string, to: number) => (
    <button
      type="button"
      aria-label={`${label} page`}
      disabled={to < 1 || to > pages || to === page}
      onClick={() => onTurn(to)}
    >
      {symbol}
    </button>
  );
  return (
    <div class="pager">
      {turn("First", "«", 1)}
      {turn("Previous", "‹", page - 1)}
      <span>
        Page {count(page)} of {count(pages)}
      </span>
      {turn("Next", "›", page + 1)}
      {turn("Last", "»", pages)}
    </div>
  );
}
