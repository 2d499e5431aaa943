// The permissions and topic permissions of one user, or in one virtual host.

import { request } from "../../api/client";
import type { Permission } from "../../api/types";
import { Action, Remove } from "../../components/action";
import { TextField, VhostField } from "../../components/fields";
import { Card } from "../../components/layout";
import type { Column } from "../../components/table";
import { Link, Name } from "../../components/values";
import { WholeList } from "../../components/whole-list";
import { useResource } from "../../hooks/use-resource";

const KINDS = {
  permissions: {
    title: "Permissions",
    noun: "permission",
    fields: ["configure", "write", "read"],
    matched: "names of queues and exchanges",
  },
  "topic-permissions": {
    title: "Topic permissions",
    noun: "topic permission",
    fields: ["exchange", "write", "read"],
    matched: "routing keys",
  },
} as const;

const LABELS = { exchange: "Exchange", configure: "Configure", write: "Write", read: "Read" };

type Kind = keyof typeof KINDS;

/** `given` fixes the user, the virtual host or both, and holds the patterns to start from. */
function Grant({ kind, given }: { kind: Kind; given: Partial<Permission> }) {
  const { noun, fields, matched } = KINDS[kind];
  const editing = given.read !== undefined;
  const submit = (form: FormData) => {
    const { vhost, user, ...body } = Object.fromEntries(form);
    return request("PUT", [kind, String(vhost), String(user)], { body });
  };
  const title = `Set ${noun}`;
  return (
    <Action label={editing ? "Edit" : title} title={title} confirm="Save" submit={submit}>
      <TextField label="User" name="user" initial={given.user} readOnly={!!given.user} required />
      <VhostField only={given.vhost} />
      {fields.map((field) => (
        <TextField
          key={field}
          label={LABELS[field]}
          name={field}
          initial={given[field] ?? (field === "exchange" ? "" : ".*")}
          required={field === "exchange"}
          readOnly={field === "exchange" && editing}
        />
      ))}
      <p class="muted">The patterns are regular expressions over {matched}.</p>
    </Action>
  );
}

function Revoke({ kind, permission }: { kind: Kind; permission: Permission }) {
  const { vhost, user, exchange } = permission;
  const path = [kind, vhost, user, ...(exchange === undefined ? [] : [exchange])];
  return (
    <Remove label="Clear" noun={KINDS[kind].noun} path={path}>
      <Name>{user}</Name> {exchange === undefined ? "loses access to " : "may use any key on "}
      <Name>{exchange ?? vhost}</Name>.
    </Remove>
  );
}

interface Props {
  list: "users" | "vhosts";
  name: string;
}

function PermissionsCard({ kind, list, name }: Props & { kind: Kind }) {
  const { title, noun, fields } = KINDS[kind];
  const permissions = useResource<Permission[]>([list, name, kind]);
  const columns: Column<Permission>[] = [
    list === "users"
      ? { title: "Virtual host", cell: ({ vhost }) => <Link to={["vhosts", vhost]} /> }
      : { title: "User", cell: ({ user }) => <Link to={["users", user]} /> },
    ...fields.map((field) => ({
      title: LABELS[field],
      cell: (permission: Permission) => <code class="name">{permission[field]}</code>,
    })),
    {
      title: "Actions",
      kind: "control",
      cell: (permission) => (
        <>
          <Grant kind={kind} given={permission} />
          <Revoke kind={kind} permission={permission} />
        </>
      ),
    },
  ];
  const given = list === "users" ? { user: name } : { vhost: name };
  return (
    <Card title={title} actions={<Grant kind={kind} given={given} />}>
      <WholeList
        of={permissions}
        identify={({ vhost, user, exchange }) => [vhost, user, exchange]}
        empty={`No ${noun}s.`}
        columns={columns}
      />
    </Card>
  );
}

export function PermissionCards(props: Props) {
  return (
    <>
      <PermissionsCard kind="permissions" {...props} />
      <PermissionsCard kind="topic-permissions" {...props} />
    </>
  );
}
