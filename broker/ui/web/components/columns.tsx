// Columns that several lists share.

import type { Lengths, Scoped, Traffic } from "../api/types";
import { count, rate } from "../format";
import { useSession } from "../session";
import { State } from "./status";
import type { Column } from "./table";
import { Name } from "./values";

export const byScopedName = ({ vhost, name }: Scoped) => [vhost, name];

export function textColumn<Field extends string>(
  title: string,
  field: Field,
): Column<{ [F in Field]?: string | null }> {
  return { title, sort: field, cell: (row) => <Name>{row[field] ?? ""}</Name> };
}

export function countColumn<Field extends string>(
  title: string,
  field: Field,
): Column<{ [F in Field]?: number }> {
  return { title, sort: field, kind: "number", cell: (row) => count(row[field]) };
}

type Counter = "publish" | "deliver_get" | "ack" | "publish_in" | "publish_out";

export function rateColumn(title: string, counter: Counter): Column<Traffic> {
  return {
    title,
    sort: `message_stats.${counter}_details.rate`,
    kind: "number",
    cell: (row) => {
      const value = row.message_stats?.[`${counter}_details`]?.rate ?? 0;
      return <span class={value === 0 ? "muted" : undefined}>{rate(value)}</span>;
    },
  };
}

export const STATE_COLUMN: Column<{ state?: string }> = {
  title: "State",
  sort: "state",
  cell: (row) => <State state={row.state} />,
};

export const LENGTH_COLUMNS: Column<Lengths>[] = [
  countColumn("Ready", "messages_ready"),
  countColumn("Unacked", "messages_unacknowledged"),
];

export const RATE_COLUMNS = [
  rateColumn("Publish", "publish"),
  rateColumn("Deliver", "deliver_get"),
];

/** No column when every row is in the same virtual host. */
export function useVhostColumn() {
  const { vhost, vhosts } = useSession();
  return !vhost && vhosts.length > 1 && textColumn("Virtual host", "vhost");
}
