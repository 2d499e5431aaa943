// Shovels and federation links, and how each is doing.

import type { Path } from "../../api/client";
import { request } from "../../api/client";
import { Action, Remove } from "../../components/action";
import { byScopedName, countColumn, textColumn, useVhostColumn } from "../../components/columns";
import { Card, Page } from "../../components/layout";
import { State } from "../../components/status";
import type { Column } from "../../components/table";
import { ExchangeLink, Link, Name } from "../../components/values";
import { WholeList } from "../../components/whole-list";
import { useResource } from "../../hooks/use-resource";
import { useAllowed, useScopedPath } from "../../session";
import { AddParameter, UpstreamsCard } from "./parameters";

interface LinkStatus {
  vhost: string;
  node: string;
  blocked_status: string;
  forwarded: number;
  pending: number;
}

type Shovel = LinkStatus & { name: string; state: string; reason?: string } & {
  [Key in `${"src" | "dest"}_${"uri" | "queue" | "exchange" | "exchange_key"}`]?: string;
};

interface FederationLink extends LinkStatus {
  id: string;
  status: string;
  error?: string;
  upstream: string;
  uri: string;
  exchange?: string;
  upstream_exchange?: string;
  queue?: string;
  upstream_queue?: string;
}

const COUNTS: Column<LinkStatus>[] = [
  countColumn("Forwarded", "forwarded"),
  countColumn("Pending", "pending"),
];

function Health(props: { of: LinkStatus; state: string; reason: string | undefined }) {
  return (
    <>
      <State state={props.of.blocked_status === "blocked" ? "stalled" : props.state} />
      {props.reason && <small class="remark">{props.reason}</small>}
    </>
  );
}

type Optional = string | undefined;

function End(props: { uri: Optional; queue: Optional; exchange: Optional; bound?: Optional }) {
  const { uri, queue, exchange, bound } = props;
  const exchangeText = exchange === undefined ? "its own exchange" : `exchange ${exchange}`;
  return (
    <>
      <Name>{queue ? `queue ${queue}` : exchangeText + (bound ? `, key ${bound}` : "")}</Name>
      <small class="remark">{uri}</small>
    </>
  );
}

function Restart({ path }: { path: Path }) {
  return (
    <Action
      label="Restart"
      title="Restart link?"
      submit={() => request("DELETE", [...path, "restart"])}
    >
      <p>It passes on what it holds, closes its connections, and starts again.</p>
    </Action>
  );
}

function ShovelsCard() {
  const shovels = useResource<Shovel[]>(useScopedPath("shovels"));
  const mayChange = useAllowed("policymaker");
  const end = (side: "src" | "dest") => (shovel: Shovel) => (
    <End
      uri={shovel[`${side}_uri`]}
      queue={shovel[`${side}_queue`]}
      exchange={shovel[`${side}_exchange`]}
      bound={shovel[`${side}_exchange_key`]}
    />
  );
  const actions = ({ vhost, name }: Shovel) => (
    <>
      <Restart path={["shovels", "vhost", vhost, name]} />
      <Remove noun="shovel" path={["shovels", "vhost", vhost, name]}>
        <Name>{name}</Name> stops. If it reads an exchange, the messages in its buffer are lost.
      </Remove>
    </>
  );
  return (
    <Card title="Shovels" actions={mayChange && <AddParameter component="shovel" />}>
      <WholeList
        of={shovels}
        identify={byScopedName}
        empty="No shovels."
        columns={[
          textColumn("Name", "name"),
          useVhostColumn(),
          { title: "From", cell: end("src") },
          { title: "To", cell: end("dest") },
          { title: "State", cell: (it) => <Health of={it} state={it.state} reason={it.reason} /> },
          ...COUNTS,
          mayChange && { title: "Actions", kind: "control", cell: actions },
        ]}
      />
    </Card>
  );
}

function FederationCard() {
  const links = useResource<FederationLink[]>(useScopedPath("federation-links"));
  const mayChange = useAllowed("policymaker");
  const from = (link: FederationLink) => (
    <End uri={link.uri} queue={link.upstream_queue} exchange={link.upstream_exchange} />
  );
  const to = ({ vhost, queue, exchange = "" }: FederationLink) =>
    queue ? <Link to={["queues", vhost, queue]} /> : <ExchangeLink vhost={vhost} name={exchange} />;
  const restart = ({ vhost, id, node }: FederationLink) => (
    <Restart path={["federation-links", "vhost", vhost, id, node]} />
  );
  return (
    <Card title="Federation links">
      <WholeList
        of={links}
        identify={({ id }) => id}
        empty="No policy applies an upstream to an exchange or a queue."
        columns={[
          textColumn("Upstream", "upstream"),
          useVhostColumn(),
          { title: "From", cell: from },
          { title: "To", cell: to },
          { title: "State", cell: (it) => <Health of={it} state={it.status} reason={it.error} /> },
          ...COUNTS,
          mayChange && { title: "Actions", kind: "control", cell: restart },
        ]}
      />
    </Card>
  );
}

export function LinksPage() {
  return (
    <Page title="Links">
      <ShovelsCard />
      <FederationCard />
      {useAllowed("policymaker") && <UpstreamsCard />}
    </Page>
  );
}
