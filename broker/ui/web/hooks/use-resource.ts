// Keeps a copy of an API resource current.

import { useEffect, useState } from "preact/hooks";
import { ApiError, type Path, type Query, reasonOf, requestJson } from "../api/client";

const REFRESH_INTERVAL_MS = 5000;
const REFRESH_EVENT = "warren:refresh";

export interface Resource<T> {
  /** The last answer. It outlasts a failure, unless the broker refused the request. */
  data?: T | undefined;
  error?: string;
  status?: number | undefined;
}

/** Has every resource on the page fetched again, after something was changed. */
export function refreshAll(): void {
  dispatchEvent(new Event(REFRESH_EVENT));
}

/** Fetches now and then at intervals, one request at a time. A null path fetches nothing. */
export function useResource<T>(
  path: Path | null,
  query?: Query,
  intervalMs = REFRESH_INTERVAL_MS,
): Resource<T> {
  const [resource, setResource] = useState<Resource<T>>({});
  const target = JSON.stringify([path, query ?? {}]);

  useEffect(() => {
    const [path, query]: [Path | null, Query] = JSON.parse(target);
    if (!path) return;
    let pending: AbortController | undefined;
    let timer: number | undefined;

    const stop = () => {
      pending?.abort();
      clearTimeout(timer);
    };
    const load = async () => {
      stop();
      pending = new AbortController();
      const { signal } = pending;
      try {
        const data = await requestJson<T>("GET", path, { query, signal });
        if (!signal.aborted) setResource({ data });
      } catch (error) {
        if (signal.aborted) return;
        const status = error instanceof ApiError ? error.status : undefined;
        const refused = status !== undefined && status < 500;
        setResource((last) => ({
          data: refused ? undefined : last.data,
          error: reasonOf(error),
          status,
        }));
      }
      if (!signal.aborted && !document.hidden) timer = setTimeout(load, intervalMs);
    };

    load();
    addEventListener(REFRESH_EVENT, load);
    return () => {
      stop();
      removeEventListener(REFRESH_EVENT, load);
    };
  }, [target, intervalMs]);

  return resource;
}
