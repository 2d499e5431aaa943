// The list of exchanges, and the dialog that adds one.

import { request } from "../../api/client";
import type { Exchange } from "../../api/types";
import { Action } from "../../components/action";
import { ArgumentsField, readArguments } from "../../components/arguments-field";
import { byScopedName, rateColumn, textColumn, useVhostColumn } from "../../components/columns";
import { Checkbox, SelectField, TextField, VhostField } from "../../components/fields";
import { Page } from "../../components/layout";
import { PagedList } from "../../components/paged-list";
import { Badges } from "../../components/status";
import { ExchangeLink } from "../../components/values";
import { useResource } from "../../hooks/use-resource";
import { text } from "../../hooks/use-submit";
import { EXCHANGE_ARGUMENTS } from "../../known-keys";
import { useScopedPath } from "../../session";

export function ExchangeFeatures({ of }: { of: Exchange }) {
  const labels = [
    of.durable ? "durable" : "transient",
    of.auto_delete && "auto-delete",
    of.internal && "internal",
    of.policy && "policy",
  ];
  return <Badges labels={labels} />;
}

function TypeField() {
  const { data } = useResource<{ exchange_types: { name: string }[] }>(["overview"]);
  const options = data?.exchange_types.map(({ name }) => name) ?? [];
  return <SelectField label="Type" name="type" options={options} initial="direct" />;
}

function declare(form: FormData) {
  const body = {
    type: text(form, "type"),
    durable: form.has("durable"),
    auto_delete: form.has("auto_delete"),
    internal: form.has("internal"),
    arguments: readArguments(form, "arguments"),
  };
  return request("PUT", ["exchanges", text(form, "vhost"), text(form, "name")], { body });
}

export function ExchangesPage() {
  const add = (
    <Action label="Add exchange" tone="primary" submit={declare}>
      <TextField label="Name" name="name" required />
      <VhostField />
      <TypeField />
      <Checkbox label="Durable" name="durable" initial />
      <Checkbox label="Delete when its last binding goes" name="auto_delete" />
      <Checkbox label="Internal: only exchanges can publish to it" name="internal" />
      <ArgumentsField label="Arguments" name="arguments" known={EXCHANGE_ARGUMENTS} />
    </Action>
  );
  return (
    <Page title="Exchanges" actions={add}>
      <PagedList<Exchange>
        path={useScopedPath("exchanges")}
        noun="exchange"
        identify={byScopedName}
        columns={[
          { title: "Name", sort: "name", cell: (exchange) => <ExchangeLink {...exchange} /> },
          useVhostColumn(),
          textColumn("Type", "type"),
          { title: "Features", cell: (exchange) => <ExchangeFeatures of={exchange} /> },
          rateColumn("In", "publish_in"),
          rateColumn("Out", "publish_out"),
        ]}
      />
    </Page>
  );
}
