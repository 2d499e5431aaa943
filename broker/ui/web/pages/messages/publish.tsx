// The dialog that publishes one message.

import { requestJson } from "../../api/client";
import { Action } from "../../components/action";
import { ArgumentsField, readArguments } from "../../components/arguments-field";
import { Checkbox, Field, TextField } from "../../components/fields";
import { DEFAULT_EXCHANGE } from "../../components/values";
import { text } from "../../hooks/use-submit";
import { MESSAGE_PROPERTIES } from "../../known-keys";

const TRANSIENT = 1;
const PERSISTENT = 2;

/** Publishes to an exchange, or through the default exchange straight to a queue. */
export function Publish(props: { vhost: string; exchange?: string; queue?: string }) {
  const { vhost, exchange = DEFAULT_EXCHANGE, queue } = props;

  const publish = async (form: FormData) => {
    const body = {
      routing_key: queue ?? text(form, "routing_key"),
      payload: text(form, "payload"),
      payload_encoding: form.has("base64") ? "base64" : "string",
      properties: {
        delivery_mode: form.has("persistent") ? PERSISTENT : TRANSIENT,
        headers: readArguments(form, "headers"),
        ...readArguments(form, "properties"),
      },
    };
    const path = ["exchanges", vhost, exchange, "publish"];
    const { routed } = await requestJson<{ routed: boolean }>("POST", path, { body });
    return routed ? "Message published." : "Message published, but it reached no queue.";
  };

  return (
    <Action label="Publish" title="Publish a message" submit={publish}>
      {queue === undefined && <TextField label="Routing key" name="routing_key" />}
      <Field label="Body" name="payload">
        {(control) => <textarea {...control} rows={6} spellcheck={false} />}
      </Field>
      <Checkbox label="Decode from base64" name="base64" />
      <Checkbox label="Persistent" name="persistent" initial />
      <ArgumentsField label="Headers" name="headers" />
      <ArgumentsField label="Properties" name="properties" known={MESSAGE_PROPERTIES} />
    </Action>
  );
}
