// The broker at a glance.

import type { Node, Overview } from "../api/types";
import { LengthsCard, NODE_SPANS, RatesCard, useHistory } from "../components/history";
import { Card, Columns, Facts, Figures, Page } from "../components/layout";
import { Loaded } from "../components/status";
import { Link } from "../components/values";
import { count, duration } from "../format";
import { useResource } from "../hooks/use-resource";
import { useAllowed } from "../session";
import { LongestQueues } from "./queues/list";
import { WatermarksCard } from "./watermarks";

function Totals({ of }: { of: Overview }) {
  const linked = (list: keyof Overview["object_totals"]) => (
    <Link to={[list]}>{count(of.object_totals[list])}</Link>
  );
  return (
    <Figures
      of={{
        Ready: count(of.queue_totals.messages_ready ?? 0),
        Unacked: count(of.queue_totals.messages_unacknowledged ?? 0),
        Queues: linked("queues"),
        Exchanges: linked("exchanges"),
        Connections: linked("connections"),
        Channels: linked("channels"),
        Consumers: count(of.object_totals.consumers),
      }}
    />
  );
}

function NodeCards({ overview }: { overview: Overview }) {
  const nodes = useResource<Node[]>(["nodes"]);
  const listeners = overview.listeners?.map(
    ({ protocol, ip_address, port }) => `${protocol} on ${ip_address} port ${port}`,
  );
  return (
    <Loaded of={nodes}>
      {(nodes) =>
        nodes.map((node) => (
          <Columns key={node.name}>
            <WatermarksCard of={node} />
            <Card title="Node">
              <Facts
                of={{
                  Name: `${node.name}, version ${overview.product_version}`,
                  Uptime: duration(node.uptime),
                  Listeners: listeners?.map((listener) => <p key={listener}>{listener}</p>),
                }}
              />
            </Card>
          </Columns>
        ))
      }
    </Loaded>
  );
}

export function OverviewPage() {
  const history = useHistory(["lengths", "msg_rates"], NODE_SPANS);
  const overview = useResource<Overview>(["overview"], history.query);
  const monitors = useAllowed("monitoring");
  return (
    <Page title="Overview" actions={history.picker}>
      <Loaded of={overview}>
        {(overview) => (
          <>
            <Totals of={overview} />
            <Columns>
              <RatesCard of={overview.message_stats} />
              <LengthsCard of={overview.queue_totals} />
            </Columns>
            {monitors && <NodeCards overview={overview} />}
            <LongestQueues />
          </>
        )}
      </Loaded>
    </Page>
  );
}
