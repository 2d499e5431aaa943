// Which page an address shows, and which tag it needs.

import type { ComponentChildren } from "preact";
import type { Path } from "./api/client";
import type { User } from "./api/types";
import { Page } from "./components/layout";
import { Failure } from "./components/status";
import { UserPage, UsersPage } from "./pages/access/users";
import { VhostPage, VhostsPage } from "./pages/access/vhosts";
import { ChannelPage, ChannelsPage } from "./pages/clients/channels";
import { ConnectionPage, ConnectionsPage } from "./pages/clients/connections";
import { DefinitionsPage } from "./pages/definitions";
import { ExchangePage } from "./pages/exchanges/detail";
import { ExchangesPage } from "./pages/exchanges/list";
import { LinksPage } from "./pages/links/status";
import { MessagesPage } from "./pages/messages/browser";
import { OverviewPage } from "./pages/overview";
import { PoliciesPage } from "./pages/policies";
import { QueuePage } from "./pages/queues/detail";
import { QueuesPage } from "./pages/queues/list";
import { StoragePage } from "./pages/storage";
import { allows, type Tag } from "./session";

interface Section {
  /** The first part of the path. `page` is given the other parts. */
  root: string;
  title: string;
  tag: Tag;
  /** Another tag that is enough. */
  orTag?: Tag;
  page: (rest: Path) => ComponentChildren;
}

function queuePage([vhost, name, part]: Path) {
  if (!vhost || !name) return <QueuesPage />;
  const Shown = part === "messages" ? MessagesPage : QueuePage;
  return <Shown vhost={vhost} name={name} />;
}

export const SECTIONS: Section[] = [
  { root: "", title: "Overview", tag: "management", page: () => <OverviewPage /> },
  { root: "queues", title: "Queues", tag: "management", page: queuePage },
  {
    root: "exchanges",
    title: "Exchanges",
    tag: "management",
    page: ([vhost, name]) =>
      vhost && name ? <ExchangePage vhost={vhost} name={name} /> : <ExchangesPage />,
  },
  {
    root: "connections",
    title: "Connections",
    tag: "management",
    page: ([name]) => (name ? <ConnectionPage name={name} /> : <ConnectionsPage />),
  },
  {
    root: "channels",
    title: "Channels",
    tag: "management",
    page: ([name]) => (name ? <ChannelPage name={name} /> : <ChannelsPage />),
  },
  { root: "storage", title: "Storage", tag: "monitoring", page: () => <StoragePage /> },
  { root: "policies", title: "Policies", tag: "management", page: () => <PoliciesPage /> },
  {
    root: "links",
    title: "Links",
    tag: "policymaker",
    orTag: "monitoring",
    page: () => <LinksPage />,
  },
  {
    root: "users",
    title: "Users",
    tag: "administrator",
    page: ([name]) => (name ? <UserPage name={name} /> : <UsersPage />),
  },
  {
    root: "vhosts",
    title: "Virtual hosts",
    tag: "administrator",
    page: ([name]) => (name ? <VhostPage name={name} /> : <VhostsPage />),
  },
  {
    root: "definitions",
    title: "Definitions",
    tag: "administrator",
    page: () => <DefinitionsPage />,
  },
];

export function opens(user: User, { tag, orTag = tag }: Section): boolean {
  return allows(user, tag) || allows(user, orTag);
}

export function pageAt([root, ...rest]: Path, user: User): ComponentChildren {
  const section = SECTIONS.find((section) => section.root === root);
  if (section && opens(user, section)) return section.page(rest);
  return (
    <Page title={section?.title ?? "Not found"}>
      <Failure
        reason={section ? `This page needs the ${section.tag} tag.` : "There is no such page."}
      />
    </Page>
  );
}
