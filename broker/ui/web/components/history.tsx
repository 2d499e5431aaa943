// Asks the API for history, and draws what it gives.

import type { Query } from "../api/client";
import type { Details, Lengths, MessageStats } from "../api/types";
import { count, rate } from "../format";
import { updateQuery, useLocation } from "../location";
import { Chart, type Line } from "./chart";
import { Card } from "./layout";

interface Span {
  label: string;
  ageSeconds: number;
  stepSeconds: number;
}

type Spans = readonly [Span, ...Span[]];

const MINUTE = { label: "Last minute", ageSeconds: 60, stepSeconds: 5 };
const TEN_MINUTES = { label: "Last ten minutes", ageSeconds: 600, stepSeconds: 5 };
const HOUR = { label: "Last hour", ageSeconds: 3600, stepSeconds: 60 };
const DAY = { label: "Last day", ageSeconds: 86_400, stepSeconds: 1800 };

/** The spans that the broker keeps for the node, and for every other object. */
export const NODE_SPANS: Spans = [MINUTE, TEN_MINUTES, HOUR, DAY];
const OBJECT_SPANS: Spans = [MINUTE, HOUR];

type Kind = "lengths" | "msg_rates" | "data_rates" | "node_stats";

/** The query for these kinds of history over the chosen span, and the control that chooses it. */
export function useHistory(kinds: Kind[], spans = OBJECT_SPANS) {
  const chosen = Number(useLocation().query.span);
  const span = spans.find((span) => span.ageSeconds === chosen) ?? spans[0];
  const query: Query = Object.fromEntries(
    kinds.flatMap((kind) => [
      [`${kind}_age`, span.ageSeconds],
      [`${kind}_incr`, span.stepSeconds],
    ]),
  );
  const picker = (
    <select
      aria-label="Time span"
      value={span.ageSeconds}
      onChange={(event) => updateQuery({ span: event.currentTarget.value })}
    >
      {spans.map(({ label, ageSeconds }) => (
        <option key={label} value={ageSeconds}>
          {label}
        </option>
      ))}
    </select>
  );
  return { query, picker };
}

export function levels(label: string, details: Details | undefined): Line {
  const samples = details?.samples ?? [];
  return { label, points: new Map(samples.map(({ timestamp, sample }) => [timestamp, sample])) };
}

/** A counter's growth per second between one sample and the next. */
export function rates(label: string, details: Details | undefined): Line {
  const points = new Map<number, number>();
  details?.samples?.forEach((newer, index, samples) => {
    const older = samples[index + 1];
    if (!older) return;
    const seconds = (newer.timestamp - older.timestamp) / 1000;
    points.set(newer.timestamp, Math.max(0, newer.sample - older.sample) / seconds);
  });
  return { label, points };
}

export function LengthsCard({ of }: { of: Lengths }) {
  const lines = [
    levels("Ready", of.messages_ready_details),
    levels("Unacked", of.messages_unacknowledged_details),
  ];
  return (
    <Card title="Queued messages">
      <Chart lines={lines} format={count} />
    </Card>
  );
}

export function RatesCard({ of }: { of: MessageStats | undefined }) {
  const lines = [
    rates("Publish", of?.publish_details),
    rates("Deliver", of?.deliver_get_details),
    rates("Ack", of?.ack_details),
    rates("Redeliver", of?.redeliver_details),
  ];
  return (
    <Card title="Message rates">
      <Chart lines={lines} format={rate} />
    </Card>
  );
}
