// What surrounds every page once a user has logged in.

import { type ComponentChildren, Fragment } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { User, Vhost } from "./api/types";
import { Brand } from "./components/brand";
import { Notice } from "./components/status";
import { Name } from "./components/values";
import { useResource } from "./hooks/use-resource";
import { href, useLocation } from "./location";
import { opens, pageAt, SECTIONS } from "./routes";
import { SessionContext, useSession } from "./session";
import { ThemePicker } from "./theme";

const VHOST_KEY = "warren.vhost";

function Alarms() {
  const { status, error } = useResource(["health", "checks", "alarms"]);
  return status === 503 ? <Notice tone="danger">Publishers are blocked: {error}</Notice> : null;
}

function Sidebar(props: { onVhost: (vhost: string) => void; onLogout: () => void }) {
  const { user, vhosts, vhost } = useSession();
  const [current] = useLocation().path;
  return (
    <header class="sidebar">
      <Brand />
      <select
        aria-label="Show virtual host"
        value={vhost}
        onChange={(event) => props.onVhost(event.currentTarget.value)}
      >
        <option value="">All virtual hosts</option>
        {vhosts.map((name) => (
          <option key={name} value={name}>
            {name}
          </option>
        ))}
      </select>
      <nav>
        {SECTIONS.filter((section) => opens(user, section)).map(({ root, title }) => (
          <a key={root} href={href([root])} aria-current={root === current ? "page" : undefined}>
            {title}
          </a>
        ))}
      </nav>
      <ThemePicker />
      <div class="account">
        <Name>{user.name}</Name>
        <button type="button" onClick={props.onLogout}>
          Log out
        </button>
      </div>
    </header>
  );
}

/** A new page starts at its top, for the eye and for the keyboard. */
function Main({ children }: { children: ComponentChildren }) {
  const main = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    scrollTo(0, 0);
    main.current?.focus({ preventScroll: true });
  }, []);
  return (
    <main ref={main} tabIndex={-1}>
      {children}
    </main>
  );
}

export function Shell({ user, onLogout }: { user: User; onLogout: () => void }) {
  const { path } = useLocation();
  const [chosen, setChosen] = useState(sessionStorage.getItem(VHOST_KEY) ?? "");
  const visible = useResource<Vhost[]>(["vhosts"], { columns: "name" }).data;
  const vhosts = visible?.map(({ name }) => name) ?? [];
  const vhost = !visible || vhosts.includes(chosen) ? chosen : "";
  const choose = (name: string) => {
    sessionStorage.setItem(VHOST_KEY, name);
    setChosen(name);
  };

  return (
    <SessionContext.Provider value={{ user, vhosts, vhost }}>
      <div class="shell">
        <Sidebar onVhost={choose} onLogout={onLogout} />
        {/* The keys keep one object's figures and dialogs from showing on another's page. */}
        <Main key={href(path)}>
          <Alarms />
          <Fragment key={vhost}>{pageAt(path, user)}</Fragment>
        </Main>
      </div>
    </SessionContext.Provider>
  );
}
