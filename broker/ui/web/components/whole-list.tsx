// A list that the API gives whole. It is shown a page at a time.

import { useState } from "preact/hooks";
import type { Resource } from "../hooks/use-resource";
import { Loaded } from "./status";
import { Pager, Table, type TableProps } from "./table";

const PAGE_ROWS = 25;

export function WholeList<Row>({ of, ...table }: TableProps<Row> & { of: Resource<Row[]> }) {
  const [wanted, setWanted] = useState(1);
  const pages = Math.max(1, Math.ceil((of.data?.length ?? 0) / PAGE_ROWS));
  const page = Math.min(wanted, pages);
  return (
    <>
      <Loaded of={of}>
        {(rows) => <Table {...table} rows={rows.slice((page - 1) * PAGE_ROWS, page * PAGE_ROWS)} />}
      </Loaded>
      <Pager page={page} pages={pages} onTurn={setWanted} />
    </>
  );
}
