// Policies and operator policies.

import { create, request } from "../api/client";
import type { Policy } from "../api/types";
import { Action, Remove } from "../components/action";
import { ArgumentsField, readArguments } from "../components/arguments-field";
import { byScopedName, countColumn, textColumn, useVhostColumn } from "../components/columns";
import { NumberField, SelectField, TextField, VhostField } from "../components/fields";
import { Card, Page } from "../components/layout";
import { Name, Pairs } from "../components/values";
import { WholeList } from "../components/whole-list";
import { useResource } from "../hooks/use-resource";
import { text } from "../hooks/use-submit";
import { OPERATOR_POLICY_KEYS, POLICY_KEYS } from "../known-keys";
import { useAllowed, useScopedPath } from "../session";

const QUEUE_TARGETS = ["queues", "classic_queues", "quorum_queues"];

const KINDS = {
  policies: {
    title: "User policies",
    noun: "policy",
    tag: "policymaker",
    keys: POLICY_KEYS,
    targets: ["all", "exchanges", ...QUEUE_TARGETS],
  },
  "operator-policies": {
    title: "Operator policies",
    noun: "operator policy",
    tag: "administrator",
    keys: OPERATOR_POLICY_KEYS,
    targets: QUEUE_TARGETS,
  },
} as const;

type Kind = keyof typeof KINDS;

function Edit({ kind, policy }: { kind: Kind; policy?: Policy }) {
  const { noun, keys, targets } = KINDS[kind];
  const submit = (form: FormData) => {
    const path = [kind, text(form, "vhost"), text(form, "name")];
    const body = {
      pattern: text(form, "pattern"),
      "apply-to": text(form, "apply-to"),
      priority: Number(text(form, "priority")),
      definition: readArguments(form, "definition"),
    };
    return policy ? request("PUT", path, { body }) : create(path, body);
  };
  const title = `${policy ? "Edit" : "Add"} ${noun}`;
  const target = policy?.["apply-to"] ?? targets[0] ?? "";
  return (
    <Action label={policy ? "Edit" : title} title={title} confirm="Save" submit={submit}>
      <TextField label="Name" name="name" initial={policy?.name} readOnly={!!policy} required />
      <VhostField only={policy?.vhost} />
      <TextField
        label="Pattern"
        name="pattern"
        initial={policy?.pattern}
        hint="A regular expression over names."
      />
      <div class="field-row">
        <SelectField
          label="Apply to"
          name="apply-to"
          options={[...new Set([target, ...targets])]}
        />
        <NumberField label="Priority" name="priority" initial={policy?.priority ?? 0} />
      </div>
      <ArgumentsField
        label="Definition"
        name="definition"
        known={keys}
        initial={policy?.definition}
      />
    </Action>
  );
}

function PoliciesCard({ kind }: { kind: Kind }) {
  const { title, noun, tag } = KINDS[kind];
  const policies = useResource<Policy[]>(useScopedPath(kind));
  const mayChange = useAllowed(tag);
  const actions = (policy: Policy) => (
    <>
      <Edit kind={kind} policy={policy} />
      <Remove noun={noun} path={[kind, policy.vhost, policy.name]}>
        <Name>{policy.name}</Name> stops applying at once.
      </Remove>
    </>
  );
  return (
    <Card title={title} actions={mayChange && <Edit kind={kind} />}>
      <WholeList
        of={policies}
        identify={byScopedName}
        empty={`No ${title.toLowerCase()}.`}
        columns={[
          textColumn("Name", "name"),
          useVhostColumn(),
          { title: "Pattern", cell: ({ pattern }) => <code class="name">{pattern}</code> },
          textColumn("Applies to", "apply-to"),
          { title: "Definition", cell: ({ definition }) => <Pairs of={definition} /> },
          countColumn("Priority", "priority"),
          mayChange && { title: "Actions", kind: "control", cell: actions },
        ]}
      />
    </Card>
  );
}

export function PoliciesPage() {
  return (
    <Page title="Policies">
      <PoliciesCard kind="policies" />
      <PoliciesCard kind="operator-policies" />
    </Page>
  );
}
