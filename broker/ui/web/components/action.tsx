// A button that opens a dialog. Every change to the broker is asked for in one.

import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Path, request } from "../api/client";
import { type Submit, useSubmit } from "../hooks/use-submit";
import { navigate } from "../location";
import { Failure, Notice } from "./status";

interface ActionProps {
  label: string;
  /** The dialog's heading and its confirming button, where they differ from the label. */
  title?: string;
  confirm?: string;
  tone?: "primary" | "danger";
  disabled?: boolean;
  /** The dialog closes when this succeeds, unless it has an outcome to show. */
  submit: Submit;
  children: ComponentChildren;
}

export function Modal(props: { title: string; onClose: () => void; children: ComponentChildren }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    // Closing, unlike removal, gives the focus back to the button that opened it.
    return () => element?.close();
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby={titleId} onClose={props.onClose}>
      <h2 id={titleId}>{props.title}</h2>
      {props.children}
    </dialog>
  );
}

function ActionForm(props: ActionProps & { onClose: () => void }) {
  const { busy, error, outcome, onSubmit } = useSubmit(props.submit, props.onClose);
  return (
    <form onSubmit={onSubmit}>
      {props.children}
      <Failure reason={error} />
      {outcome && <Notice tone="neutral">{outcome}</Notice>}
      <footer class="actions">
        <button type="button" onClick={props.onClose}>
          {outcome ? "Close" : "Cancel"}
        </button>
        <button type="submit" class={`solid ${props.tone ?? ""}`} aria-disabled={busy}>
          {props.confirm ?? props.label}
        </button>
      </footer>
    </form>
  );
}

export function Action(props: ActionProps) {
  const [open, setOpen] = useState(false);
  const close = () => setOpen(false);
  return (
    <>
      <button
        type="button"
        class={props.tone === "primary" ? "solid" : props.tone}
        disabled={props.disabled}
        onClick={() => setOpen(true)}
      >
        {props.label}
      </button>
      {open && (
        <Modal title={props.title ?? props.label} onClose={close}>
          <ActionForm {...props} onClose={close} />
        </Modal>
      )}
    </>
  );
}

interface RemoveProps {
  /** The verb, if not "Delete". */
  label?: string;
  noun: string;
  path: Path;
  /** The list to go to, when the page shown is the object's own. */
  leaveFor?: string | undefined;
  /** Says what will be lost. */
  children: ComponentChildren;
}

/** Asks, then sends a DELETE. */
export function Remove({ label = "Delete", noun, path, leaveFor, children }: RemoveProps) {
  const title = `${label} ${noun}`;
  const submit = async () => {
    await request("DELETE", path);
    if (leaveFor) navigate([leaveFor]);
  };
  return (
    <Action label={label} title={`${title}?`} confirm={title} tone="danger" submit={submit}>
      <p>{children}</p>
    </Action>
  );
}
