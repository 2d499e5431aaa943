// The list of users, and one user.

import { create, rememberCredentials, request } from "../../api/client";
import type { User } from "../../api/types";
import { Action, Remove } from "../../components/action";
import { Checkbox, PasswordField, TextField } from "../../components/fields";
import { Card, Facts, Page } from "../../components/layout";
import { PagedList } from "../../components/paged-list";
import { Badges, Loaded } from "../../components/status";
import { Link, Name } from "../../components/values";
import { ABSENT, yesNo } from "../../format";
import { useResource } from "../../hooks/use-resource";
import { text } from "../../hooks/use-submit";
import { useSession } from "../../session";
import { LimitsCard } from "./limits";
import { PermissionCards } from "./permissions";

const tags = (user: User) => (user.tags.length > 0 ? <Badges labels={user.tags} /> : ABSENT);
const hasPassword = (user: User) => yesNo(Boolean(user.password_hash));

function UserFields({ user, passwordHint }: { user?: User; passwordHint: string }) {
  return (
    <>
      <PasswordField label="Password" name="password" hint={passwordHint} />
      <PasswordField label="Password again" name="again" />
      <TextField
        label="Tags"
        name="tags"
        initial={user?.tags.join(", ")}
        hint="Separated by commas: management, policymaker, monitoring or administrator."
      />
    </>
  );
}

function readUser(form: FormData, withoutPassword: boolean) {
  const password = text(form, "password");
  if (password !== text(form, "again")) throw new Error("The two passwords differ.");
  return {
    tags: text(form, "tags")
      .split(/[\s,]+/)
      .filter(Boolean),
    ...(password ? { password } : withoutPassword && { password_hash: "" }),
  };
}

export function UsersPage() {
  const submit = (form: FormData) => create(["users", text(form, "name")], readUser(form, true));
  const add = (
    <Action label="Add user" tone="primary" submit={submit}>
      <TextField label="Name" name="name" required />
      <UserFields passwordHint="Leave empty for a user who logs in by certificate." />
    </Action>
  );
  return (
    <Page title="Users" actions={add}>
      <PagedList<User>
        path={["users"]}
        noun="user"
        identify={({ name }) => name}
        columns={[
          { title: "Name", sort: "name", cell: ({ name }) => <Link to={["users", name]} /> },
          { title: "Tags", cell: tags },
          { title: "Has password", cell: hasPassword },
        ]}
      />
    </Page>
  );
}

function Actions({ user }: { user: User }) {
  const path = ["users", user.name];
  const isSelf = useSession().user.name === user.name;
  const submit = async (form: FormData) => {
    const password = text(form, "password");
    await request("PUT", path, { body: readUser(form, form.has("clear")) });
    if (isSelf && password) rememberCredentials(user.name, password);
  };
  return (
    <>
      <Action label="Edit user" confirm="Save" submit={submit}>
        <UserFields user={user} passwordHint="Leave empty to keep the present one." />
        <Checkbox label="Remove the present password" name="clear" />
      </Action>
      <Remove noun="user" path={path} leaveFor="users">
        <Name>{user.name}</Name> is deleted, and their connections are closed.
        {isSelf && " You are logged in as this user."}
      </Remove>
    </>
  );
}

export function UserPage({ name }: { name: string }) {
  const user = useResource<User>(["users", name]);
  return (
    <Page
      title={name}
      above={<Link to={["users"]}>Users</Link>}
      actions={user.data && <Actions user={user.data} />}
    >
      <Loaded of={user}>
        {(user) => (
          <>
            <Card title="Details">
              <Facts of={{ Tags: tags(user), "Has password": hasPassword(user) }} />
            </Card>
            <PermissionCards list="users" name={name} />
            <LimitsCard kind="user-limits" name={name} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
