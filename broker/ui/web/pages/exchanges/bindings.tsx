// The bindings that lead from an exchange, or to a queue or an exchange.

import { request } from "../../api/client";
import type { Binding, Scoped } from "../../api/types";
import { Action, Remove } from "../../components/action";
import { ArgumentsField, readArguments } from "../../components/arguments-field";
import { textColumn } from "../../components/columns";
import { SelectField, TextField } from "../../components/fields";
import { Card } from "../../components/layout";
import { Badges } from "../../components/status";
import type { Column } from "../../components/table";
import { ExchangeLink, Link, Name, Pairs } from "../../components/values";
import { WholeList } from "../../components/whole-list";
import { useResource } from "../../hooks/use-resource";
import { text } from "../../hooks/use-submit";

/** Which end of its bindings the named object is: their source, or a destination of that type. */
type Props = Scoped & { end: "source" | "queue" | "exchange" };

const TITLES = { source: "Bindings from it", exchange: "Bindings to it", queue: "Bindings" };

function between(vhost: string, source: string, type: string, destination: string) {
  return ["bindings", vhost, "e", source, type === "queue" ? "q" : "e", destination];
}

function Bind({ vhost, name, end }: Props) {
  const submit = (form: FormData) => {
    const other = text(form, "other");
    const path =
      end === "source"
        ? between(vhost, name, text(form, "type"), other)
        : between(vhost, other, end, name);
    const body = {
      routing_key: text(form, "routing_key"),
      arguments: readArguments(form, "arguments"),
    };
    return request("POST", path, { body });
  };
  return (
    <Action label="Add binding" confirm="Bind" submit={submit}>
      {end === "source" && <SelectField label="To" name="type" options={["queue", "exchange"]} />}
      <TextField label={end === "source" ? "Name" : "From exchange"} name="other" required />
      <TextField label="Routing key" name="routing_key" />
      <ArgumentsField label="Arguments" name="arguments" known={{ "x-match": "string" }} />
    </Action>
  );
}

function pathOf({ vhost, source, destination_type, destination, properties_key }: Binding) {
  return [...between(vhost, source, destination_type, destination), properties_key];
}

function Unbind({ binding }: { binding: Binding }) {
  const { source, destination, routing_key } = binding;
  // The default exchange's bindings are implied, and cannot be removed.
  if (source === "") return null;
  return (
    <Remove label="Remove" noun="binding" path={pathOf(binding)}>
      <Name>{source}</Name> stops routing to <Name>{destination}</Name> by the key “
      <Name>{routing_key}</Name>”.
    </Remove>
  );
}

const FROM: Column<Binding> = {
  title: "From",
  cell: ({ vhost, source }) => <ExchangeLink vhost={vhost} name={source} />,
};

const TO: Column<Binding> = {
  title: "To",
  cell: ({ vhost, destination, destination_type }) => (
    <>
      <Link to={[`${destination_type}s`, vhost, destination]} />{" "}
      <Badges labels={[destination_type]} />
    </>
  ),
};

export function BindingsCard(props: Props) {
  const { vhost, name, end } = props;
  const bindings = useResource<Binding[]>(
    end === "queue"
      ? ["queues", vhost, name, "bindings"]
      : ["exchanges", vhost, name, "bindings", end === "source" ? "source" : "destination"],
  );
  return (
    <Card title={TITLES[end]} actions={<Bind {...props} />}>
      <WholeList
        of={bindings}
        identify={pathOf}
        empty="No bindings."
        columns={[
          end === "source" ? TO : FROM,
          textColumn("Routing key", "routing_key"),
          { title: "Arguments", cell: (binding) => <Pairs of={binding.arguments} /> },
          { title: "Actions", kind: "control", cell: (binding) => <Unbind binding={binding} /> },
        ]}
      />
    </Card>
  );
}
