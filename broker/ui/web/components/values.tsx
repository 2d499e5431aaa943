// Names and values that users chose. They only ever become text nodes.

import type { Path } from "../api/client";
import type { Arguments } from "../api/types";
import { ABSENT } from "../format";
import { href } from "../location";

/** The API's name for the exchange whose name is empty. */
export const DEFAULT_EXCHANGE = "amq.default";

export function Name({ children }: { children: string }) {
  return <bdi class="name">{children}</bdi>;
}

/** A link to an object's page. Its text is the last part of the path, unless given. */
export function Link({ to, children }: { to: Path; children?: string }) {
  return (
    <a class="name" href={href(to)}>
      {children ?? to.at(-1)}
    </a>
  );
}

export function ExchangeLink({ vhost, name }: { vhost: string; name: string }) {
  return <Link to={["exchanges", vhost, name || DEFAULT_EXCHANGE]}>{name || "(default)"}</Link>;
}

/** The line over the title of an object that lives in a virtual host. */
export function Within({ list, title, vhost }: { list: string; title: string; vhost: string }) {
  return (
    <>
      <Link to={[list]}>{title}</Link> in <bdi class="name badge">{vhost}</bdi>
    </>
  );
}

function isTable(value: unknown): value is Arguments {
  return value instanceof Object && !Array.isArray(value);
}

/** Arguments, headers or properties. Values are JSON, so that "5" and 5 look different. */
export function Pairs({ of }: { of: Arguments | null | undefined }) {
  const entries = Object.entries(of ?? {});
  if (entries.length === 0) return <span class="muted">{ABSENT}</span>;
  return (
    <ul class="pairs">
      {entries.map(([key, value]) => (
        <li key={key}>
          <bdi class="muted">{key}</bdi>{" "}
          {isTable(value) ? <Pairs of={value} /> : <bdi>{JSON.stringify(value)}</bdi>}
        </li>
      ))}
    </ul>
  );
}
