// A page of messages, each of which can be ticked or opened.

import { useState } from "preact/hooks";
import type { Message } from "../../api/types";
import { textColumn } from "../../components/columns";
import { type Column, Table } from "../../components/table";
import { bytes, dateTime } from "../../format";
import { BodyPreview, MessageDialog } from "./message";

interface Props {
  messages: Message[];
  ticked: string[];
  onTick: (ids: string[]) => void;
}

export function MessageList({ messages, ticked, onTick }: Props) {
  const [opened, setOpened] = useState<Message>();
  const toggle = (id: string) =>
    onTick(ticked.includes(id) ? ticked.filter((other) => other !== id) : [...ticked, id]);

  const columns: Column<Message>[] = [
    {
      title: "Selected",
      kind: "control",
      cell: ({ id }) => (
        <input
          type="checkbox"
          aria-label={`Select message ${id}`}
          checked={ticked.includes(id)}
          onChange={() => toggle(id)}
        />
      ),
    },
    { title: "Enqueued", cell: (message) => dateTime(message.enqueued_ms) },
    textColumn("Routing key", "routing_key"),
    { title: "Body", cell: (message) => <BodyPreview of={message} /> },
    { title: "Size", kind: "number", cell: (message) => bytes(message.payload_bytes) },
    {
      title: "Actions",
      kind: "control",
      cell: (message) => (
        <button type="button" onClick={() => setOpened(message)}>
          Open
        </button>
      ),
    },
  ];

  return (
    <>
      <Table rows={messages} columns={columns} identify={({ id }) => id} empty="No messages." />
      {opened && <MessageDialog message={opened} onClose={() => setOpened(undefined)} />}
    </>
  );
}
