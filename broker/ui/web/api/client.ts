// Requests to the HTTP API. Credentials travel in a header that only this page can add.

const AUTHORIZATION_KEY = "warren.authorization";

/** A request that the broker refused, with the reason it gave. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    reason: string,
  ) {
    super(reason);
  }
}

/** A path under `/api/`. Names are escaped only when it is requested. */
export type Path = readonly string[];
export type Query = Record<string, string | number | boolean | undefined>;

interface Options {
  query?: Query | undefined;
  /** Sent as JSON. A file is sent as it is, because parsing it would round large integers. */
  body?: object;
  signal?: AbortSignal;
}

export function rememberCredentials(username: string, password: string): void {
  const bytes = new TextEncoder().encode(`${username}:${password}`);
  sessionStorage.setItem(AUTHORIZATION_KEY, `Basic ${btoa(String.fromCharCode(...bytes))}`);
}

export function forgetCredentials(): void {
  sessionStorage.removeItem(AUTHORIZATION_KEY);
}

export function hasCredentials(): boolean {
  return sessionStorage.getItem(AUTHORIZATION_KEY) !== null;
}

export function queryString(query: Query = {}): string {
  const pairs = Object.entries(query).flatMap(([key, value]) =>
    value === undefined || value === "" ? [] : [`${key}=${encodeURIComponent(value)}`],
  );
  return pairs.length > 0 ? `?${pairs.join("&")}` : "";
}

function escapeSegment(segment: string): string {
  // Browsers resolve these two even when escaped, so the request would reach another object.
  if (segment === "." || segment === "..") {
    throw new Error(`A browser cannot address the name "${segment}". Use warren ctl.`);
  }
  return encodeURIComponent(segment);
}

async function refusal(response: Response): Promise<ApiError> {
  const body: { reason?: string } = await response.json().catch(() => ({}));
  return new ApiError(response.status, body.reason ?? `${response.status} ${response.statusText}`);
}

export async function request(method: string, path: Path, options: Options = {}) {
  const { query, body, signal } = options;
  const url = `api/${path.map(escapeSegment).join("/")}${queryString(query)}`;
  const response = await fetch(url, {
    method,
    // With this the browser neither asks for a password nor keeps one to send for other sites.
    credentials: "omit",
    cache: "no-store",
    headers: {
      authorization: sessionStorage.getItem(AUTHORIZATION_KEY) ?? "",
      "content-type": "application/json",
      "x-requested-with": "warren-ui",
    },
    body: body instanceof Blob ? body : body ? JSON.stringify(body) : null,
    signal: signal ?? null,
  }).catch((cause: unknown) => {
    throw new Error("The broker cannot be reached.", { cause });
  });
  if (!response.ok) throw await refusal(response);
  return response;
}

export async function requestJson<T>(method: string, path: Path, options?: Options): Promise<T> {
  return (await request(method, path, options)).json();
}

export function reasonOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** A PUT that refuses to replace, for objects where replacing would silently lose something. */
export async function create(path: Path, body: object): Promise<Response> {
  try {
    await request("GET", path);
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return request("PUT", path, { body });
    throw error;
  }
  throw new Error(`"${path.at(-1)}" already exists.`);
}
