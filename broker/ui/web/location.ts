// The address after `#`. It holds the page and its list's filter, order and page number, so that
// links, reloads and the back button keep them.

import { useEffect, useState } from "preact/hooks";
import { type Path, type Query, queryString } from "./api/client";

export interface Location {
  path: Path;
  query: Record<string, string>;
}

export function href(path: Path, query?: Query): string {
  return `#/${path.map(encodeURIComponent).join("/")}${queryString(query)}`;
}

function current(): Location {
  const [path = "", query = ""] = location.hash.slice("#/".length).split("?", 2);
  try {
    return {
      path: path.split("/").map(decodeURIComponent),
      query: Object.fromEntries(new URLSearchParams(query)),
    };
  } catch {
    // A broken escape names no page.
    return { path: [path], query: {} };
  }
}

export function navigate(path: Path): void {
  location.hash = href(path);
}

/** Changes part of the query without adding to the history. */
export function updateQuery(change: Query): void {
  const { path, query } = current();
  location.replace(href(path, { ...query, ...change }));
}

export function useLocation(): Location {
  const [value, setValue] = useState(current);
  useEffect(() => {
    const update = () => setValue(current());
    addEventListener("hashchange", update);
    update();
    return () => removeEventListener("hashchange", update);
  }, []);
  return value;
}
