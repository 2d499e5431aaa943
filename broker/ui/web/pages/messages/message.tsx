// One message in full. Its body is text, hex or base64, and is never interpreted.

import { useState } from "preact/hooks";
import type { Message } from "../../api/types";
import { Modal } from "../../components/action";
import { Facts } from "../../components/layout";
import { Notice } from "../../components/status";
import { Name, Pairs } from "../../components/values";
import { bytes, dateTime, yesNo } from "../../format";

const PREVIEW_CHARACTERS = 200;
const HEX_LINE_BYTES = 16;

/** The body as far as it was fetched, as a string with one character for each byte. */
function octets({ payload, payload_encoding }: Message): string {
  if (payload_encoding === "base64") return atob(payload);
  return Array.from(new TextEncoder().encode(payload), (byte) => String.fromCharCode(byte)).join(
    "",
  );
}

function hex(octets: string): string {
  return Array.from(octets, (octet) => octet.charCodeAt(0).toString(16).padStart(2, "0")).join(" ");
}

function hexDump(octets: string): string {
  const lines = [];
  for (let offset = 0; offset < octets.length; offset += HEX_LINE_BYTES) {
    const line = octets.slice(offset, offset + HEX_LINE_BYTES);
    lines.push(`${offset.toString(16).padStart(6, "0")}  ${hex(line)}`);
  }
  return lines.join("\n");
}

const VIEWS = {
  Text: (message: Message) => message.payload,
  Hex: (message: Message) => hexDump(octets(message)),
  Base64: (message: Message) => btoa(octets(message)),
};
type View = keyof typeof VIEWS;

export function BodyPreview({ of }: { of: Message }) {
  const start = of.payload.slice(0, PREVIEW_CHARACTERS);
  if (of.payload_encoding === "string") return <code class="preview">{start}</code>;
  return <code class="preview muted">{hex(atob(start))}</code>;
}

export function MessageDialog({ message, onClose }: { message: Message; onClose: () => void }) {
  const isText = message.payload_encoding === "string";
  const views: View[] = isText ? ["Text", "Hex", "Base64"] : ["Hex", "Base64"];
  const [view, setView] = useState<View>(isText ? "Text" : "Hex");
  const { headers, ...properties } = message.properties;
  const fetchedBytes = octets(message).length;
  return (
    <Modal title="Message" onClose={onClose}>
      <form method="dialog">
        <Facts
          of={{
            Enqueued: dateTime(message.enqueued_ms),
            Exchange: <Name>{message.exchange || "(default)"}</Name>,
            "Routing key": <Name>{message.routing_key}</Name>,
            Redelivered: yesNo(message.redelivered),
            Properties: <Pairs of={properties} />,
            Headers: <Pairs of={headers} />,
          }}
        />
        <div class="toolbar">
          {views.map((name) => (
            <button
              key={name}
              type="button"
              aria-pressed={name === view}
              onClick={() => setView(name)}
            >
              {name}
            </button>
          ))}
          <span class="summary">{bytes(message.payload_bytes)}</span>
        </div>
        <pre class="body">{VIEWS[view](message)}</pre>
        {fetchedBytes < message.payload_bytes && (
          <Notice tone="warning">Only the first {bytes(fetchedBytes)} are shown.</Notice>
        )}
        <footer class="actions">
          <button type="submit">Close</button>
        </footer>
      </form>
    </Modal>
  );
}
