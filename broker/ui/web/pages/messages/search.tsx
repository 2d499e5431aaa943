// The form that says which messages to look for.

import type { MessageFilter } from "../../api/types";
import { ArgumentsField, readArguments } from "../../components/arguments-field";
import { Field, TextField } from "../../components/fields";
import { Failure } from "../../components/status";
import { text, useSubmit } from "../../hooks/use-submit";

function readFilter(form: FormData): MessageFilter {
  const [body, routing_key] = [text(form, "body"), text(form, "routing_key")];
  const [from, until] = [text(form, "from"), text(form, "until")];
  const headers = readArguments(form, "headers");
  return {
    ...(body && { body }),
    ...(routing_key && { routing_key }),
    ...(from && { from_ms: Date.parse(from) }),
    ...(until && { until_ms: Date.parse(until) }),
    ...(Object.keys(headers).length > 0 && { headers }),
  };
}

function TimeField({ label, name }: { label: string; name: string }) {
  return (
    <Field label={label} name={name}>
      {(control) => <input {...control} type="datetime-local" step={1} />}
    </Field>
  );
}

export function Search({ onSearch }: { onSearch: (filter: MessageFilter) => void }) {
  const { error, onSubmit } = useSubmit(async (form) => onSearch(readFilter(form)));
  return (
    <form class="card" aria-label="Search" onSubmit={onSubmit}>
      <div class="field-row">
        <TextField label="Body contains" name="body" />
        <TextField label="Routing key is" name="routing_key" />
        <TimeField label="Enqueued from" name="from" />
        <TimeField label="Enqueued before" name="until" />
      </div>
      <div class="field-row">
        <ArgumentsField label="Headers" name="headers" />
        <button type="submit" class="solid">
          Search
        </button>
      </div>
      <Failure reason={error} />
    </form>
  );
}
