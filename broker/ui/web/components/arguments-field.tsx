// Edits a table of typed values: arguments, headers, properties or a policy's definition.

import { useId, useState } from "preact/hooks";
import type { Arguments } from "../api/types";

const TYPES = ["string", "number", "boolean", "JSON"] as const;
type ValueType = (typeof TYPES)[number];

/** Keys to suggest, each with the type that the broker expects of it. */
export type KnownKeys = Record<string, ValueType>;

interface Row {
  key: string;
  value: string;
  type: ValueType;
}

function toRow([key, value]: [string, unknown]): Row {
  const type = TYPES.find((type) => type === typeof value) ?? "JSON";
  return { key, type, value: typeof value === "string" ? value : JSON.stringify(value) };
}

function toEntry({ key, value, type }: Row): [string, unknown] {
  if (type === "string") return [key, value];
  const invalid = new Error(`The value of "${key}" is not a valid ${type} value.`);
  let parsed: unknown;
  try {
    parsed = JSON.parse(value);
  } catch {
    throw invalid;
  }
  if (type !== "JSON" && typeof parsed !== type) throw invalid;
  return [key, parsed];
}

/** The table that the `ArgumentsField` of this name holds. Throws if a value is mistyped. */
export function readArguments(form: FormData, name: string): Arguments {
  const rows: Row[] = JSON.parse(String(form.get(name)));
  return Object.fromEntries(rows.filter((row) => row.key || row.value).map(toEntry));
}

interface Props {
  label: string;
  name: string;
  known?: KnownKeys;
  initial?: Arguments | undefined;
}

export function ArgumentsField({ label, name, known = {}, initial = {} }: Props) {
  const [rows, setRows] = useState(() => Object.entries(initial).map(toRow));
  const keysId = useId();
  // There is always an empty row at the end to type the next entry into.
  const shown: Row[] = [...rows, { key: "", value: "", type: "string" }];

  const editor = (row: Row, index: number) => {
    const edit = (change: Partial<Row>) => setRows(rows.toSpliced(index, 1, { ...row, ...change }));
    const editKey = (key: string) =>
      edit({ key, type: TYPES.find((type) => type === known[key]) ?? row.type });
    return (
      <div class="argument" key={index}>
        <input
          aria-label={`${label} key ${index + 1}`}
          placeholder="key"
          list={keysId}
          required={row.value !== ""}
          value={row.key}
          onInput={(event) => editKey(event.currentTarget.value)}
        />
        <input
          aria-label={`${label} value ${index + 1}`}
          placeholder="value"
          value={row.value}
          onInput={(event) => edit({ value: event.currentTarget.value })}
        />
        <select
          aria-label={`${label} type ${index + 1}`}
          value={row.type}
          onChange={(event) => edit({ type: event.currentTarget.value as ValueType })}
        >
          {TYPES.map((type) => (
            <option key={type}>{type}</option>
          ))}
        </select>
        <button
          type="button"
          aria-label={`Remove ${row.key}`}
          disabled={index === rows.length}
          onClick={() => setRows(rows.toSpliced(index, 1))}
        >
          ×
        </button>
      </div>
    );
  };

  return (
    <fieldset>
      <legend>{label}</legend>
      {shown.map(editor)}
      <datalist id={keysId}>
        {Object.keys(known).map((key) => (
          <option key={key} value={key} />
        ))}
      </datalist>
      <input type="hidden" name={name} value={JSON.stringify(rows)} />
    </fieldset>
  );
}
