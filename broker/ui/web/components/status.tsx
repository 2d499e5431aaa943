// Notices, badges and the state of a resource that has not arrived.

import type { ComponentChildren } from "preact";
import type { Resource } from "../hooks/use-resource";

export type Tone = "neutral" | "good" | "warning" | "danger";

const STATE_TONES: Record<string, Tone> = {
  running: "good",
  flow: "warning",
  blocking: "warning",
  blocked: "danger",
  stalled: "warning",
  terminated: "danger",
  error: "danger",
};

export function Notice({ tone, children }: { tone: Tone; children: ComponentChildren }) {
  return (
    <p class={`notice ${tone}`} role={tone === "danger" ? "alert" : "status"}>
      {children}
    </p>
  );
}

export function Failure({ reason }: { reason: string | undefined }) {
  return reason ? <Notice tone="danger">{reason}</Notice> : null;
}

export function Badges({ labels }: { labels: (string | false | null | undefined)[] }) {
  return (
    <span class="badges">
      {labels.filter(Boolean).map((label) => (
        <span class="badge" key={label}>
          {label}
        </span>
      ))}
    </span>
  );
}

export function State({ state }: { state: string | undefined }) {
  return state ? <span class={`state ${STATE_TONES[state] ?? "neutral"}`}>{state}</span> : null;
}

/** Shows a resource once it has arrived, below the reason for any failure. */
export function Loaded<T>(props: { of: Resource<T>; children: (data: T) => ComponentChildren }) {
  const { data, error } = props.of;
  return (
    <>
      <Failure reason={error} />
      {data !== undefined ? props.children(data) : !error && <p class="empty loading">Loading…</p>}
    </>
  );
}
