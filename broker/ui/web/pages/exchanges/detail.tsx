// One exchange.

import type { Exchange, Scoped } from "../../api/types";
import { Remove } from "../../components/action";
import { Chart } from "../../components/chart";
import { rates, useHistory } from "../../components/history";
import { Card, Columns, Facts, Page } from "../../components/layout";
import { Loaded, Notice } from "../../components/status";
import { DEFAULT_EXCHANGE, Name, Pairs, Within } from "../../components/values";
import { ABSENT, rate } from "../../format";
import { useResource } from "../../hooks/use-resource";
import { Publish } from "../messages/publish";
import { BindingsCard } from "./bindings";
import { ExchangeFeatures } from "./list";

function Summary({ exchange }: { exchange: Exchange }) {
  const lines = [
    rates("In", exchange.message_stats?.publish_in_details),
    rates("Out", exchange.message_stats?.publish_out_details),
  ];
  return (
    <Columns>
      <Card title="Message rates">
        <Chart lines={lines} format={rate} />
      </Card>
      <Card title="Details">
        <Facts
          of={{
            Type: exchange.type,
            Features: <ExchangeFeatures of={exchange} />,
            Arguments: <Pairs of={exchange.arguments} />,
            Policy: exchange.policy || ABSENT,
          }}
        />
      </Card>
    </Columns>
  );
}

export function ExchangePage({ vhost, name }: Scoped) {
  const path = ["exchanges", vhost, name];
  const history = useHistory(["msg_rates"]);
  const exchange = useResource<Exchange>(path, history.query);
  const isDefault = name === DEFAULT_EXCHANGE;
  const actions = exchange.data && (
    <>
      {history.picker}
      {!exchange.data.internal && <Publish vhost={vhost} exchange={name} />}
      {!name.startsWith("amq.") && (
        <Remove noun="exchange" path={path} leaveFor="exchanges">
          <Name>{name}</Name> and its bindings are deleted.
        </Remove>
      )}
    </>
  );
  return (
    <Page
      title={isDefault ? "Default exchange" : name}
      above={<Within list="exchanges" title="Exchanges" vhost={vhost} />}
      actions={actions}
    >
      <Loaded of={exchange}>
        {(exchange) => (
          <>
            <Summary exchange={exchange} />
            {isDefault ? (
              <Notice tone="neutral">Every queue is bound to this exchange by its name.</Notice>
            ) : (
              <>
                <BindingsCard vhost={vhost} name={name} end="source" />
                <BindingsCard vhost={vhost} name={name} end="exchange" />
              </>
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}
