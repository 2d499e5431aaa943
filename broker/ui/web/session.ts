// Who is logged in, what their tags allow, and the virtual host they chose.

import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Path } from "./api/client";
import type { User } from "./api/types";

export type Tag = "management" | "policymaker" | "monitoring" | "administrator";

export interface Session {
  user: User;
  /** The virtual hosts that the user can see. */
  vhosts: string[];
  /** The one that lists are narrowed to, or "" for all. */
  vhost: string;
}

export const SessionContext = createContext<Session>({
  user: { name: "", tags: [] },
  vhosts: [],
  vhost: "",
});

export function useSession(): Session {
  return useContext(SessionContext);
}

export function allows(user: User, tag: Tag): boolean {
  return tag === "management" || user.tags.includes(tag) || user.tags.includes("administrator");
}

export function useAllowed(tag: Tag): boolean {
  return allows(useSession().user, tag);
}

/** A list such as `queues`, narrowed to the chosen virtual host. */
export function useScopedPath(list: string): Path {
  const { vhost } = useSession();
  return vhost ? [list, vhost] : [list];
}
