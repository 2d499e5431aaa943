// The log that holds every message: its size, its speed and its health.

import type { Storage } from "../api/types";
import { Action } from "../components/action";
import { Meter } from "../components/bars";
import { Chart } from "../components/chart";
import { countColumn, textColumn } from "../components/columns";
import { TextField } from "../components/fields";
import { levels, NODE_SPANS, rates, useHistory } from "../components/history";
import { useJobs } from "../components/jobs";
import { Card, Columns, Facts, Figures, Page } from "../components/layout";
import { Loaded, Notice } from "../components/status";
import { WholeList } from "../components/whole-list";
import { byteRate, bytes, count, microseconds, percent, plural, rate } from "../format";
import { useResource } from "../hooks/use-resource";
import { text } from "../hooks/use-submit";
import { useAllowed } from "../session";

function Charts({ of }: { of: Storage }) {
  const { p50_us_details, p99_us_details } = of.sync_latency;
  const sizes = [levels("On disk", of.log_bytes_details), levels("Live", of.live_bytes_details)];
  const latencies = [levels("Median", p50_us_details), levels("99th percentile", p99_us_details)];
  const writes = [
    rates("Written to disk", of.written_bytes_details),
    rates("Messages appended", of.appended_bytes_details),
  ];
  return (
    <Columns>
      <Card title="Log size">
        <Chart lines={sizes} format={bytes} unit="bytes" />
      </Card>
      <Card title="Sync latency">
        <Chart lines={latencies} format={microseconds} unit="microseconds" />
      </Card>
      <Card title="Writes">
        <Chart lines={writes} format={byteRate} unit="bytes" />
      </Card>
      <Reclaiming of={of} />
    </Columns>
  );
}

function Reclaiming({ of }: { of: Storage }) {
  const liveShare = Math.min((of.live_bytes ?? 0) / (of.log_bytes || 1), 1);
  return (
    <Card title="Compaction">
      <Meter label="Live data" share={liveShare} detail={`${percent(liveShare)} of the log`} />
      <Facts
        of={{
          Compactions: count(of.compactions),
          "Segments recycled": count(of.recycled_segments),
          Checkpoints: count(of.checkpoints),
          Appended: bytes(of.appended_bytes),
          "Written in all": bytes(of.written_bytes),
        }}
      />
      <p class="muted">Counted since the broker started.</p>
    </Card>
  );
}

function Engine({ of }: { of: Storage }) {
  return (
    <Card title="Engine">
      <Facts
        of={{
          "Data directory": of.data_directory,
          "I/O": of.io,
          "Segment size": bytes(of.segment_bytes),
          "Slowest sync": microseconds(of.sync_latency.max_us),
          "Replayed at start": bytes(of.replayed_bytes),
          "Index rebuilds": count(of.rebuilds),
        }}
      />
    </Card>
  );
}

function Damage({ of }: { of: Storage }) {
  return (
    <Card title="Damage">
      {of.damaged_records > 0 && (
        <Notice tone="danger">
          {plural(of.damaged_records, "damaged part")} of the log found. The messages in them are
          not delivered.
        </Notice>
      )}
      <WholeList
        of={{ data: of.damage }}
        identify={(damage) => damage}
        empty="No damage has been found."
        columns={[
          textColumn("File", "path"),
          countColumn("Offset", "offset_bytes"),
          countColumn("Bytes", "length_bytes"),
        ]}
      />
    </Card>
  );
}

export function StoragePage() {
  const history = useHistory(["node_stats"], NODE_SPANS);
  const storage = useResource<Storage>(["storage"], history.query);
  const backups = useJobs((job) => job.kind === "backup");
  const backUp = useAllowed("administrator") && (
    <Action
      label="Back up"
      confirm="Start backup"
      tone="primary"
      submit={(form) => backups.start(["backup"], { directory: text(form, "directory") })}
    >
      <p>Copies messages and definitions as they stand, while the broker keeps running.</p>
      <TextField
        label="Directory"
        name="directory"
        hint="An absolute path on the broker's machine that holds no store."
        required
      />
    </Action>
  );
  return (
    <Page title="Storage" actions={[history.picker, backUp]}>
      {backups.progress}
      <Loaded of={storage}>
        {(storage) => (
          <>
            <Figures
              of={{
                Segments: count(storage.log_files),
                "On disk": bytes(storage.log_bytes),
                Live: bytes(storage.live_bytes),
                Cached: bytes(storage.cached_bytes),
                Syncs: rate(storage.writes_details?.rate),
                "Median sync": microseconds(storage.sync_latency.p50_us),
                "p99 sync": microseconds(storage.sync_latency.p99_us),
              }}
            />
            <Charts of={storage} />
            <Columns>
              <Engine of={storage} />
              <Damage of={storage} />
            </Columns>
          </>
        )}
      </Loaded>
    </Page>
  );
}
