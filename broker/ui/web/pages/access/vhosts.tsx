// The list of virtual hosts, and one virtual host.

import { create, request } from "../../api/client";
import type { Vhost } from "../../api/types";
import { Action, Remove } from "../../components/action";
import { LENGTH_COLUMNS, RATE_COLUMNS, textColumn } from "../../components/columns";
import { Checkbox, SelectField, TextField } from "../../components/fields";
import { Card, Facts, Page } from "../../components/layout";
import { PagedList } from "../../components/paged-list";
import { Badges, Loaded } from "../../components/status";
import { Link, Name } from "../../components/values";
import { ABSENT, count, plural, yesNo } from "../../format";
import { useResource } from "../../hooks/use-resource";
import { text } from "../../hooks/use-submit";
import { QUEUE_TYPES } from "../../known-keys";
import { LimitsCard } from "./limits";
import { PermissionCards } from "./permissions";

function VhostFields({ vhost }: { vhost?: Vhost }) {
  return (
    <>
      <TextField label="Description" name="description" initial={vhost?.description} />
      <TextField
        label="Tags"
        name="tags"
        initial={vhost?.tags?.join(",")}
        hint="Separated by commas."
      />
      <SelectField
        label="Default queue type"
        name="default_queue_type"
        options={QUEUE_TYPES}
        initial={vhost?.default_queue_type}
      />
      <Checkbox
        label="Protect from deletion"
        name="protected"
        initial={vhost?.protected_from_deletion}
      />
    </>
  );
}

function readVhost(form: FormData) {
  const { description, tags, default_queue_type } = Object.fromEntries(form);
  return { description, tags, default_queue_type, protected_from_deletion: form.has("protected") };
}

export function VhostsPage() {
  const submit = (form: FormData) => create(["vhosts", text(form, "name")], readVhost(form));
  const add = (
    <Action label="Add virtual host" tone="primary" submit={submit}>
      <TextField label="Name" name="name" required />
      <VhostFields />
    </Action>
  );
  return (
    <Page title="Virtual hosts" actions={add}>
      <PagedList<Vhost>
        path={["vhosts"]}
        noun="virtual host"
        identify={({ name }) => name}
        columns={[
          { title: "Name", sort: "name", cell: ({ name }) => <Link to={["vhosts", name]} /> },
          textColumn("Description", "description"),
          ...LENGTH_COLUMNS,
          ...RATE_COLUMNS,
        ]}
      />
    </Page>
  );
}

function Actions({ vhost }: { vhost: Vhost }) {
  const path = ["vhosts", vhost.name];
  const submit = (form: FormData) => request("PUT", path, { body: readVhost(form) });
  return (
    <>
      <Action label="Edit virtual host" confirm="Save" submit={submit}>
        <VhostFields vhost={vhost} />
      </Action>
      <Remove noun="virtual host" path={path} leaveFor="vhosts">
        <Name>{vhost.name}</Name> is deleted for good, with its queues, exchanges, policies and{" "}
        {plural(vhost.messages ?? 0, "message")}. Its connections are closed.
      </Remove>
    </>
  );
}

export function VhostPage({ name }: { name: string }) {
  const vhost = useResource<Vhost>(["vhosts", name]);
  return (
    <Page
      title={name}
      above={<Link to={["vhosts"]}>Virtual hosts</Link>}
      actions={vhost.data && <Actions vhost={vhost.data} />}
    >
      <Loaded of={vhost}>
        {(vhost) => (
          <>
            <Card title="Details">
              <Facts
                of={{
                  Description: vhost.description || ABSENT,
                  Tags: vhost.tags?.length ? <Badges labels={vhost.tags} /> : ABSENT,
                  "Default queue type": vhost.default_queue_type ?? ABSENT,
                  "Protected from deletion": yesNo(vhost.protected_from_deletion),
                  Messages: count(vhost.messages ?? 0),
                }}
              />
            </Card>
            <PermissionCards list="vhosts" name={name} />
            <LimitsCard kind="vhost-limits" name={name} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
