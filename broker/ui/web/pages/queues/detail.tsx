// One queue.

import type { Queue, Scoped } from "../../api/types";
import { Remove } from "../../components/action";
import { PagingBar, PagingLegend } from "../../components/bars";
import { LengthsCard, RatesCard, useHistory } from "../../components/history";
import { Card, Columns, Facts, Figures, Page } from "../../components/layout";
import { Loaded, State } from "../../components/status";
import { Name, Pairs, Within } from "../../components/values";
import { ABSENT, bytes, count, duration, plural } from "../../format";
import { useResource } from "../../hooks/use-resource";
import { href } from "../../location";
import { ConsumersCard } from "../clients/consumers";
import { BindingsCard } from "../exchanges/bindings";
import { Publish } from "../messages/publish";
import { QueueFeatures } from "./list";

function Actions({ queue }: { queue: Queue }) {
  const { vhost, name } = queue;
  const path = ["queues", vhost, name];
  return (
    <>
      <a class="button" href={href([...path, "messages"])}>
        Browse messages
      </a>
      <Publish vhost={vhost} queue={name} />
      <Remove label="Purge" noun="queue" path={[...path, "contents"]}>
        <Name>{name}</Name> loses its {plural(queue.messages_ready ?? 0, "ready message")} for good.
      </Remove>
      <Remove noun="queue" path={path} leaveFor="queues">
        <Name>{name}</Name> and its {plural(queue.messages ?? 0, "message")} are deleted for good.
      </Remove>
    </>
  );
}

function Details({ queue }: { queue: Queue }) {
  return (
    <Card title="Details">
      <Facts
        of={{
          State: <State state={queue.state} />,
          Features: <QueueFeatures of={queue} />,
          Arguments: <Pairs of={queue.arguments} />,
          Policy: queue.policy || ABSENT,
          "Operator policy": queue.operator_policy || ABSENT,
          "Set by policies": <Pairs of={queue.effective_policy_definition} />,
        }}
      />
    </Card>
  );
}

export function QueuePage({ vhost, name }: Scoped) {
  const history = useHistory(["lengths", "msg_rates"]);
  const queue = useResource<Queue>(["queues", vhost, name], history.query);
  return (
    <Page
      title={name}
      above={<Within list="queues" title="Queues" vhost={vhost} />}
      actions={queue.data && [history.picker, <Actions key="actions" queue={queue.data} />]}
    >
      <Loaded of={queue}>
        {(queue) => (
          <>
            <Figures
              of={{
                Ready: count(queue.messages_ready),
                Unacked: count(queue.messages_unacknowledged),
                Parked: count(queue.messages_parked),
                Size: bytes(queue.message_bytes),
                Oldest: duration(queue.oldest_message_age_ms),
                Consumers: count(queue.consumers),
              }}
            />
            <Card title="Paging">
              <PagingBar of={queue.paging} />
              <PagingLegend of={queue.paging} />
            </Card>
            <Columns>
              <RatesCard of={queue.message_stats} />
              <LengthsCard of={queue} />
            </Columns>
            <Columns>
              <Details queue={queue} />
              <BindingsCard vhost={vhost} name={name} end="queue" />
            </Columns>
            <ConsumersCard consumers={queue.consumer_details} seenFrom="queue" />
          </>
        )}
      </Loaded>
    </Page>
  );
}
