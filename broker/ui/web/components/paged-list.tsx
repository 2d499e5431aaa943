// A list that the broker filters, sorts and pages, so that its length costs the browser nothing.

import { useEffect, useState } from "preact/hooks";
import type { Path } from "../api/client";
import type { ListPage } from "../api/types";
import { count, plural } from "../format";
import { useResource } from "../hooks/use-resource";
import { updateQuery, useLocation } from "../location";
import { Loaded } from "./status";
import { Pager, Table, type TableProps } from "./table";

const PAGE_ROWS = 50;
const TYPING_PAUSE_MS = 200;

function Filter({ name, regex }: { name: string; regex: boolean }) {
  const [typed, setTyped] = useState(name);
  useEffect(() => setTyped(name), [name]);
  useEffect(() => {
    if (typed === name) return;
    const timer = setTimeout(() => updateQuery({ name: typed, page: "" }), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed, name]);
  return (
    <>
      <input
        type="search"
        aria-label="Filter by name"
        placeholder="Filter by name"
        value={typed}
        onInput={(event) => setTyped(event.currentTarget.value)}
      />
      <label class="check">
        <input
          type="checkbox"
          checked={regex}
          onChange={() => updateQuery({ regex: regex ? "" : "true", page: "" })}
        />
        Regex
      </label>
    </>
  );
}

type Props<Row> = Omit<TableProps<Row>, "empty"> & { path: Path; noun: string };

export function PagedList<Row>({ path, noun, columns, identify }: Props<Row>) {
  const { query } = useLocation();
  const page = Number(query.page ?? 1);
  const name = query.name ?? "";
  const regex = query.regex === "true";
  const order = { field: query.sort ?? "name", descending: query.descending === "true" };
  const list = useResource<ListPage<Row>>(path, {
    page,
    page_size: PAGE_ROWS,
    name,
    use_regex: regex,
    sort: order.field,
    sort_reverse: order.descending,
  });

  // The API refuses a page past the end, which is where a shrinking list leaves the reader.
  const pastTheEnd = list.status === 400 && page !== 1;
  useEffect(() => {
    if (pastTheEnd) updateQuery({ page: "" });
  }, [pastTheEnd]);

  return (
    <section class="card">
      <div class="toolbar">
        <Filter name={name} regex={regex} />
        {list.data && (
          <>
            <span class="summary">
              {name && `${count(list.data.filtered_count)} of `}
              {plural(list.data.total_count, noun)}
            </span>
            <Pager
              page={list.data.page}
              pages={list.data.page_count}
              onTurn={(page) => updateQuery({ page })}
            />
          </>
        )}
      </div>
      <Loaded of={list}>
        {({ items }) => (
          <Table
            rows={items}
            columns={columns}
            identify={identify}
            empty={name ? `No ${noun} matches.` : `No ${noun}s.`}
            sorting={{
              order,
              onChange: ({ field, descending }) =>
                updateQuery({ sort: field, descending, page: "" }),
            }}
          />
        )}
      </Loaded>
    </section>
  );
}
