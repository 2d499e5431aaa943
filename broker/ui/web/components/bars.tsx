// Bars that show a share of a whole.

import type { Paging } from "../api/types";
import { count } from "../format";
import type { Tone } from "./status";

const PAGING_STATES = [
  ["alpha", "body and index entry in memory"],
  ["beta", "body on disk, entry in memory"],
  ["gamma", "body on disk, entry in both"],
  ["delta", "body and entry on disk"],
] as const;

export function PagingBar({ of }: { of: Paging | undefined }) {
  if (!of) return null;
  const label = PAGING_STATES.map(([state]) => `${state} ${count(of[state])}`).join(", ");
  return (
    <div class="bar" role="img" aria-label={label} title={label}>
      {PAGING_STATES.filter(([state]) => of[state] > 0).map(([state]) => (
        <i key={state} class={state} style={{ flexGrow: of[state] }} />
      ))}
    </div>
  );
}

export function PagingLegend({ of }: { of?: Paging | undefined }) {
  return (
    <p class="legend">
      {PAGING_STATES.map(([state, meaning]) => (
        <span key={state}>
          <i class={state} />
          <b>
            {state} {of && count(of[state])}
          </b>{" "}
          {meaning}
        </span>
      ))}
    </p>
  );
}

export function Meter(props: { label: string; share: number; tone?: Tone; detail: string }) {
  const { label, share, tone, detail } = props;
  return (
    <div class="meter">
      <p>
        <b>{label}</b> <span class="muted">{detail}</span>
      </p>
      <div class="bar">
        <i class={tone} style={{ width: `${Math.min(share || 0, 1) * 100}%` }} />
      </div>
    </div>
  );
}
