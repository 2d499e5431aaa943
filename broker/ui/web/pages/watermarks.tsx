// Memory and disk against the limits at which publishers are blocked.

import { request } from "../api/client";
import type { Watermarks } from "../api/types";
import { Action } from "../components/action";
import { Meter } from "../components/bars";
import { TextField } from "../components/fields";
import { Card } from "../components/layout";
import { bytes } from "../format";
import { text } from "../hooks/use-submit";
import { useAllowed } from "../session";

const WARNING_SHARE = 0.8;

function Watermark(props: { label: string; share: number; alarm: boolean; detail: string }) {
  const { label, share, alarm, detail } = props;
  const tone = alarm ? "danger" : share > WARNING_SHARE ? "warning" : "good";
  return <Meter label={alarm ? `${label} alarm` : label} {...{ share, tone, detail }} />;
}

function change(form: FormData) {
  const limit = (name: string) => {
    const value = text(form, name).trim();
    if (value === "") return undefined;
    return /^0?\.\d+$/.test(value) ? { relative: Number(value) } : { absolute: value };
  };
  const body = { vm_memory_high_watermark: limit("memory"), disk_free_limit: limit("disk") };
  return request("PUT", ["watermarks"], { body });
}

export function WatermarksCard({ of }: { of: Watermarks }) {
  const hint = "A size such as 2GB, or a fraction of the memory such as 0.5. Empty keeps it.";
  const actions = useAllowed("administrator") && (
    <Action label="Change" title="Change watermarks" confirm="Save" submit={change}>
      <TextField label="Memory high watermark" name="memory" hint={hint} />
      <TextField label="Disk free limit" name="disk" hint={hint} />
      <p class="muted">The change lasts until the broker restarts.</p>
    </Action>
  );
  return (
    <Card title="Watermarks" actions={actions}>
      <Watermark
        label="Memory"
        share={of.mem_used / of.mem_limit}
        alarm={of.mem_alarm}
        detail={`${bytes(of.mem_used)} used, alarm above ${bytes(of.mem_limit)}`}
      />
      <Watermark
        label="Disk"
        share={of.disk_free_limit / of.disk_free}
        alarm={of.disk_free_alarm}
        detail={`${bytes(of.disk_free)} free, alarm below ${bytes(of.disk_free_limit)}`}
      />
    </Card>
  );
}
