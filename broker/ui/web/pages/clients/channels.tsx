// The list of channels, and one channel.

import type { Channel } from "../../api/types";
import {
  countColumn,
  RATE_COLUMNS,
  STATE_COLUMN,
  textColumn,
  useVhostColumn,
} from "../../components/columns";
import { RatesCard, useHistory } from "../../components/history";
import { Card, Columns, Facts, Page } from "../../components/layout";
import { PagedList } from "../../components/paged-list";
import { Badges, Loaded, State } from "../../components/status";
import type { Column } from "../../components/table";
import { Link, Name, Within } from "../../components/values";
import { ABSENT, count } from "../../format";
import { useResource } from "../../hooks/use-resource";
import { useSession } from "../../session";
import { ConsumersCard } from "./consumers";

function mode({ confirm, transactional }: Channel) {
  if (!confirm && !transactional) return ABSENT;
  return <Badges labels={[confirm && "confirm", transactional && "transactional"]} />;
}

export const CHANNEL_NAME_COLUMN: Column<Channel> = {
  title: "Name",
  sort: "name",
  cell: ({ name }) => <Link to={["channels", name]} />,
};

export const CHANNEL_COLUMNS: Column<Channel>[] = [
  STATE_COLUMN,
  { title: "Mode", cell: mode },
  countColumn("Consumers", "consumer_count"),
  countColumn("Unacked", "messages_unacknowledged"),
  ...RATE_COLUMNS,
];

export function ChannelsPage() {
  const { vhost } = useSession();
  return (
    <Page title="Channels">
      <PagedList<Channel>
        path={vhost ? ["vhosts", vhost, "channels"] : ["channels"]}
        noun="channel"
        identify={({ name }) => name}
        columns={[
          CHANNEL_NAME_COLUMN,
          useVhostColumn(),
          textColumn("User", "user"),
          ...CHANNEL_COLUMNS,
        ]}
      />
    </Page>
  );
}

export function ChannelPage({ name }: { name: string }) {
  const history = useHistory(["msg_rates"]);
  const channel = useResource<Channel>(["channels", name], history.query);
  const above = channel.data && (
    <Within list="channels" title="Channels" vhost={channel.data.vhost} />
  );
  return (
    <Page title={name} above={above} actions={history.picker}>
      <Loaded of={channel}>
        {(channel) => (
          <>
            <Columns>
              <RatesCard of={channel.message_stats} />
              <Card title="Details">
                <Facts
                  of={{
                    Connection: <Link to={["connections", channel.connection_details.name]} />,
                    User: <Name>{channel.user}</Name>,
                    State: <State state={channel.state} />,
                    Mode: mode(channel),
                    Prefetch: count(channel.prefetch_count),
                    Unacked: count(channel.messages_unacknowledged),
                    Unconfirmed: count(channel.messages_unconfirmed),
                  }}
                />
              </Card>
            </Columns>
            <ConsumersCard consumers={channel.consumer_details} seenFrom="channel" />
          </>
        )}
      </Loaded>
    </Page>
  );
}
