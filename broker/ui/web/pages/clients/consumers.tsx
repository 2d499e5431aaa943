// The consumers of a queue or a channel.

import type { Consumer } from "../../api/types";
import { countColumn, textColumn } from "../../components/columns";
import { Card } from "../../components/layout";
import { Badges } from "../../components/status";
import type { Column } from "../../components/table";
import { Link, Pairs } from "../../components/values";
import { WholeList } from "../../components/whole-list";

const OTHER_END: Record<"queue" | "channel", Column<Consumer>> = {
  queue: {
    title: "Channel",
    cell: ({ channel_details: { name } }) => name && <Link to={["channels", name]} />,
  },
  channel: {
    title: "Queue",
    cell: ({ queue }) => <Link to={["queues", queue.vhost, queue.name]} />,
  },
};

function features({ active, ack_required, exclusive }: Consumer) {
  const labels = [
    ack_required ? "acks" : "no acks",
    exclusive && "exclusive",
    !active && "waiting",
  ];
  return <Badges labels={labels} />;
}

interface Props {
  consumers: Consumer[] | undefined;
  seenFrom: keyof typeof OTHER_END;
}

export function ConsumersCard({ consumers = [], seenFrom }: Props) {
  return (
    <Card title="Consumers">
      <WholeList
        of={{ data: consumers }}
        identify={(consumer) => [consumer.channel_details.name, consumer.consumer_tag]}
        empty="No consumers."
        columns={[
          textColumn("Tag", "consumer_tag"),
          OTHER_END[seenFrom],
          { title: "Features", cell: features },
          { title: "Arguments", cell: (consumer) => <Pairs of={consumer.arguments} /> },
          countColumn("Prefetch", "prefetch_count"),
        ]}
      />
    </Card>
  );
}
