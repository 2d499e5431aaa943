// The limits of one user or virtual host.

import { request } from "../../api/client";
import { Action, Remove } from "../../components/action";
import { countColumn, textColumn } from "../../components/columns";
import { NumberField, SelectField } from "../../components/fields";
import { Card } from "../../components/layout";
import { Name } from "../../components/values";
import { WholeList } from "../../components/whole-list";
import { useResource } from "../../hooks/use-resource";
import { text } from "../../hooks/use-submit";

const LIMITS = {
  "user-limits": ["max-connections", "max-channels"],
  "vhost-limits": ["max-connections", "max-queues"],
};

export function LimitsCard({ kind, name }: { kind: keyof typeof LIMITS; name: string }) {
  const limits = useResource<{ value: Record<string, number> }[]>([kind, name]);
  const rows = limits.data
    ?.flatMap(({ value }) => Object.entries(value))
    .map(([limit, value]) => ({ limit, value }));

  const submit = (form: FormData) => {
    const body = { value: Number(text(form, "value")) };
    return request("PUT", [kind, name, text(form, "limit")], { body });
  };
  const set = (
    <Action label="Set limit" confirm="Save" submit={submit}>
      <SelectField label="Limit" name="limit" options={LIMITS[kind]} />
      <NumberField label="Value" name="value" min={0} />
    </Action>
  );
  const clear = ({ limit }: { limit: string }) => (
    <Remove label="Clear" noun="limit" path={[kind, name, limit]}>
      <Name>{name}</Name> is no longer bound by {limit}.
    </Remove>
  );

  return (
    <Card title="Limits" actions={set}>
      <WholeList
        of={{ ...limits, data: rows }}
        identify={({ limit }) => limit}
        empty="No limits."
        columns={[
          textColumn("Limit", "limit"),
          countColumn("Value", "value"),
          { title: "Actions", kind: "control", cell: clear },
        ]}
      />
    </Card>
  );
}
