// Lists of queues, and the dialog that adds one.

import { request } from "../../api/client";
import type { ListPage, Queue } from "../../api/types";
import { Action } from "../../components/action";
import { ArgumentsField, readArguments } from "../../components/arguments-field";
import { PagingBar, PagingLegend } from "../../components/bars";
import {
  byScopedName,
  countColumn,
  LENGTH_COLUMNS,
  RATE_COLUMNS,
  useVhostColumn,
} from "../../components/columns";
import { Checkbox, SelectField, TextField, VhostField } from "../../components/fields";
import { Card, Page } from "../../components/layout";
import { PagedList } from "../../components/paged-list";
import { Badges, Loaded } from "../../components/status";
import { type Column, Table } from "../../components/table";
import { Link } from "../../components/values";
import { duration } from "../../format";
import { useResource } from "../../hooks/use-resource";
import { text } from "../../hooks/use-submit";
import { QUEUE_ARGUMENTS, QUEUE_TYPES } from "../../known-keys";
import { useScopedPath } from "../../session";

const LONGEST_QUEUES = 5;
const VHOST_DEFAULT = "default for the virtual host";

export function QueueFeatures({ of }: { of: Queue }) {
  const labels = [
    of.type,
    !of.durable && "transient",
    of.exclusive && "exclusive",
    of.auto_delete && "auto-delete",
    (of.policy || of.operator_policy) && "policy",
  ];
  return <Badges labels={labels} />;
}

function useColumns(): (Column<Queue> | false)[] {
  return [
    {
      title: "Name",
      sort: "name",
      cell: ({ vhost, name }) => <Link to={["queues", vhost, name]} />,
    },
    useVhostColumn(),
    { title: "Features", sort: "type", cell: (queue) => <QueueFeatures of={queue} /> },
    ...LENGTH_COLUMNS,
    { title: "Paging", cell: (queue) => <PagingBar of={queue.paging} /> },
    {
      title: "Oldest",
      sort: "oldest_message_age_ms",
      kind: "number",
      cell: (queue) => duration(queue.oldest_message_age_ms),
    },
    countColumn("Consumers", "consumers"),
    ...RATE_COLUMNS,
  ];
}

function declare(form: FormData) {
  const type = text(form, "type");
  const body = {
    durable: form.has("durable"),
    auto_delete: form.has("auto_delete"),
    arguments: {
      ...(type !== VHOST_DEFAULT && { "x-queue-type": type }),
      ...readArguments(form, "arguments"),
    },
  };
  return request("PUT", ["queues", text(form, "vhost"), text(form, "name")], { body });
}

export function QueuesPage() {
  const add = (
    <Action label="Add queue" tone="primary" submit={declare}>
      <TextField label="Name" name="name" required />
      <VhostField />
      <SelectField label="Type" name="type" options={[VHOST_DEFAULT, ...QUEUE_TYPES]} />
      <Checkbox label="Durable" name="durable" initial />
      <Checkbox label="Delete when its last consumer leaves" name="auto_delete" />
      <ArgumentsField label="Arguments" name="arguments" known={QUEUE_ARGUMENTS} />
    </Action>
  );
  return (
    <Page title="Queues" actions={add}>
      <PagedList
        path={useScopedPath("queues")}
        noun="queue"
        identify={byScopedName}
        columns={useColumns()}
      />
      <PagingLegend />
    </Page>
  );
}

export function LongestQueues() {
  const columns = useColumns();
  const longest = useResource<ListPage<Queue>>(useScopedPath("queues"), {
    page: 1,
    page_size: LONGEST_QUEUES,
    sort: "messages",
    sort_reverse: true,
  });
  return (
    <Card title="Longest queues">
      <Loaded of={longest}>
        {({ items }) => (
          <Table rows={items} columns={columns} identify={byScopedName} empty="No queues." />
        )}
      </Loaded>
      <PagingLegend />
    </Card>
  );
}
