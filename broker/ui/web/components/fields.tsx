// Labelled form controls. They keep their own values, which a form reads when it is submitted.

import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";
import { useSession } from "../session";

interface FieldProps {
  label: string;
  name: string;
  hint?: string | undefined;
}

interface Control {
  id: string;
  name: string;
  "aria-describedby": string | undefined;
}

export function Field(props: FieldProps & { children: (control: Control) => ComponentChildren }) {
  const { label, name, hint, children } = props;
  const id = useId();
  const hintId = hint && `${id}-hint`;
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {children({ id, name, "aria-describedby": hintId })}
      {hint && <small id={hintId}>{hint}</small>}
    </div>
  );
}

interface TextProps extends FieldProps {
  initial?: string | undefined;
  required?: boolean;
  readOnly?: boolean;
  autocomplete?: string;
}

export function TextField({ initial, required, readOnly, autocomplete, ...field }: TextProps) {
  return (
    <Field {...field}>
      {(control) => (
        <input
          {...control}
          defaultValue={initial}
          required={required}
          readOnly={readOnly}
          autocomplete={autocomplete ?? "off"}
          autocapitalize="off"
          spellcheck={false}
        />
      )}
    </Field>
  );
}

export function PasswordField({ required, autocomplete, ...field }: TextProps) {
  return (
    <Field {...field}>
      {(control) => (
        <input
          {...control}
          type="password"
          required={required}
          autocomplete={autocomplete ?? "new-password"}
        />
      )}
    </Field>
  );
}

export function NumberField(props: FieldProps & { initial?: number | undefined; min?: number }) {
  const { initial, min, ...field } = props;
  return (
    <Field {...field}>
      {(control) => <input {...control} type="number" required defaultValue={initial} min={min} />}
    </Field>
  );
}

interface SelectProps extends FieldProps {
  options: readonly string[];
  initial?: string | undefined;
}

export function SelectField({ options, initial, ...field }: SelectProps) {
  return (
    <Field {...field}>
      {(control) => (
        <select {...control} required>
          {options.map((option) => (
            // Unlike `selected`, this leaves the user's choice alone when the page refreshes.
            <option key={option} value={option} {...{ defaultSelected: option === initial }}>
              {option}
            </option>
          ))}
        </select>
      )}
    </Field>
  );
}

/** Offers the virtual hosts that the user can see, or only the one given. */
export function VhostField({ only }: { only?: string | undefined }) {
  const { vhosts, vhost } = useSession();
  const options = only === undefined ? vhosts : [only];
  return <SelectField label="Virtual host" name="vhost" options={options} initial={vhost} />;
}

export function Checkbox(props: { label: string; name: string; initial?: boolean | undefined }) {
  return (
    <label class="check">
      <input type="checkbox" name={props.name} defaultChecked={props.initial} />
      {props.label}
    </label>
  );
}
