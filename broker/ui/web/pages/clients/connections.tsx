// The list of connections, and one connection.

import type { Channel, Connection } from "../../api/types";
import { Remove } from "../../components/action";
import { Chart } from "../../components/chart";
import { countColumn, STATE_COLUMN, textColumn, useVhostColumn } from "../../components/columns";
import { rates, useHistory } from "../../components/history";
import { Card, Columns, Facts, Page } from "../../components/layout";
import { PagedList } from "../../components/paged-list";
import { Loaded, State } from "../../components/status";
import type { Column } from "../../components/table";
import { Link, Name, Pairs, Within } from "../../components/values";
import { WholeList } from "../../components/whole-list";
import { byteRate, bytes, dateTime } from "../../format";
import { useResource } from "../../hooks/use-resource";
import { allows, useSession } from "../../session";
import { CHANNEL_COLUMNS, CHANNEL_NAME_COLUMN } from "./channels";

function Close({ connection, leaveFor }: { connection: Connection; leaveFor?: string }) {
  const { user } = useSession();
  const { name } = connection;
  if (connection.user !== user.name && !allows(user, "administrator")) return null;
  return (
    <Remove label="Close" noun="connection" path={["connections", name]} leaveFor={leaveFor}>
      <Name>{name}</Name> is closed, and its unacked messages return to their queues.
    </Remove>
  );
}

function trafficColumn(
  title: string,
  details: `${"recv" | "send"}_oct_details`,
): Column<Connection> {
  return {
    title,
    sort: `${details}.rate`,
    kind: "number",
    cell: (connection) => byteRate(connection[details]?.rate),
  };
}

function clientName({ client_properties }: Connection) {
  const name = client_properties?.connection_name;
  return typeof name === "string" && <Name>{name}</Name>;
}

export function ConnectionsPage() {
  const { vhost } = useSession();
  return (
    <Page title="Connections">
      <PagedList<Connection>
        path={vhost ? ["vhosts", vhost, "connections"] : ["connections"]}
        noun="connection"
        identify={({ name }) => name}
        columns={[
          { title: "Name", sort: "name", cell: ({ name }) => <Link to={["connections", name]} /> },
          { title: "Client", sort: "client_properties.connection_name", cell: clientName },
          useVhostColumn(),
          textColumn("User", "user"),
          STATE_COLUMN,
          countColumn("Channels", "channels"),
          trafficColumn("In", "recv_oct_details"),
          trafficColumn("Out", "send_oct_details"),
          { title: "Actions", kind: "control", cell: (row) => <Close connection={row} /> },
        ]}
      />
    </Page>
  );
}

function Summary({ connection }: { connection: Connection }) {
  const lines = [
    rates("From client", connection.recv_oct_details),
    rates("To client", connection.send_oct_details),
  ];
  return (
    <Columns>
      <Card title="Data rates">
        <Chart lines={lines} format={byteRate} unit="bytes" />
      </Card>
      <Card title="Details">
        <Facts
          of={{
            User: <Name>{connection.user}</Name>,
            State: <State state={connection.state} />,
            Protocol: `${connection.protocol}${connection.ssl ? " over TLS" : ""}`,
            Authentication: connection.auth_mechanism,
            Connected: dateTime(connection.connected_at),
            Heartbeat: connection.timeout ? `${connection.timeout} s` : "off",
            "Largest frame": bytes(connection.frame_max),
          }}
        />
      </Card>
    </Columns>
  );
}

export function ConnectionPage({ name }: { name: string }) {
  const history = useHistory(["data_rates"]);
  const connection = useResource<Connection>(["connections", name], history.query);
  const channels = useResource<Channel[]>(["connections", name, "channels"]);
  const { data } = connection;
  return (
    <Page
      title={name}
      above={data && <Within list="connections" title="Connections" vhost={data.vhost} />}
      actions={
        data && [history.picker, <Close key="close" connection={data} leaveFor="connections" />]
      }
    >
      <Loaded of={connection}>
        {(connection) => (
          <>
            <Summary connection={connection} />
            <Card title="Channels">
              <WholeList
                of={channels}
                identify={({ name }) => name}
                empty="No channels."
                columns={[CHANNEL_NAME_COLUMN, ...CHANNEL_COLUMNS]}
              />
            </Card>
            <Card title="Client properties">
              <Pairs of={connection.client_properties} />
            </Card>
          </>
        )}
      </Loaded>
    </Page>
  );
}
