// Adding shovels and upstreams. A URI may hold a password, so none is ever shown here.

import { create } from "../../api/client";
import type { Scoped } from "../../api/types";
import { Action, Remove } from "../../components/action";
import { ArgumentsField, type KnownKeys, readArguments } from "../../components/arguments-field";
import { byScopedName, textColumn, useVhostColumn } from "../../components/columns";
import { TextField, VhostField } from "../../components/fields";
import { Card } from "../../components/layout";
import { Name } from "../../components/values";
import { WholeList } from "../../components/whole-list";
import { useResource } from "../../hooks/use-resource";
import { text } from "../../hooks/use-submit";
import { useScopedPath } from "../../session";

const UPSTREAM = "federation-upstream";
const URI_HINT = "Such as amqps://user:password@host/vhost, or amqp:///vhost for this broker.";
const SHARED_KEYS: KnownKeys = { "ack-mode": "string", "reconnect-delay": "number" };

interface Form {
  noun: string;
  /** The label of each key that has a field of its own. */
  fields: Record<string, string>;
  known: KnownKeys;
}

const FORMS = {
  shovel: {
    noun: "shovel",
    fields: {
      "src-uri": "Source URI",
      "src-queue": "Source queue",
      "dest-uri": "Destination URI",
      "dest-queue": "Destination queue",
    },
    known: {
      ...SHARED_KEYS,
      "src-exchange": "string",
      "src-exchange-key": "string",
      "src-prefetch-count": "number",
      "src-delete-after": "string",
      "dest-exchange": "string",
      "dest-exchange-key": "string",
      "dest-add-forward-headers": "boolean",
    },
  },
  [UPSTREAM]: {
    noun: "upstream",
    fields: { uri: "URI" },
    known: {
      ...SHARED_KEYS,
      "prefetch-count": "number",
      exchange: "string",
      queue: "string",
      "max-hops": "number",
      expires: "number",
      "message-ttl": "number",
      "trust-user-id": "boolean",
    },
  },
} satisfies Record<string, Form>;

export function AddParameter({ component }: { component: keyof typeof FORMS }) {
  const { noun, fields, known }: Form = FORMS[component];
  const submit = (form: FormData) => {
    const filled = Object.keys(fields).filter((key) => text(form, key));
    const given = Object.fromEntries(filled.map((key) => [key, text(form, key)]));
    const value = { ...given, ...readArguments(form, "keys") };
    return create(["parameters", component, text(form, "vhost"), text(form, "name")], { value });
  };
  return (
    <Action label={`Add ${noun}`} confirm="Save" submit={submit}>
      <TextField label="Name" name="name" required />
      <VhostField />
      {Object.entries(fields).map(([key, label]) => {
        const isUri = key.endsWith("uri");
        const hint = isUri ? URI_HINT : undefined;
        return <TextField key={key} label={label} name={key} required={isUri} hint={hint} />;
      })}
      <ArgumentsField label="Other keys" name="keys" known={known} />
    </Action>
  );
}

export function UpstreamsCard() {
  const path = ["parameters", ...useScopedPath(UPSTREAM)];
  const upstreams = useResource<Scoped[]>(path, { columns: "vhost,name" });
  const remove = ({ vhost, name }: Scoped) => (
    <Remove noun="upstream" path={["parameters", UPSTREAM, vhost, name]}>
      The links from <Name>{name}</Name> stop, and the messages in their buffers there are lost.
    </Remove>
  );
  return (
    <Card title="Upstreams" actions={<AddParameter component={UPSTREAM} />}>
      <WholeList
        of={upstreams}
        identify={byScopedName}
        empty="No upstreams."
        columns={[
          textColumn("Name", "name"),
          useVhostColumn(),
          { title: "Actions", kind: "control", cell: remove },
        ]}
      />
    </Card>
  );
}
