// Runs a form's action, and keeps what the form should show meanwhile and afterwards.

import { useState } from "preact/hooks";
import { reasonOf } from "../api/client";
import { refreshAll } from "./use-resource";

interface Submission {
  busy?: boolean;
  error?: string;
  outcome?: string | undefined;
}

/** What a form does with its fields. A string that it resolves to is shown as the outcome. */
export type Submit = (form: FormData) => Promise<unknown>;

export function useSubmit(submit: Submit, onDone?: () => void) {
  const [submission, setSubmission] = useState<Submission>({});

  const onSubmit = async (event: Event & { currentTarget: HTMLFormElement }) => {
    event.preventDefault();
    if (submission.busy) return;
    const form = new FormData(event.currentTarget);
    setSubmission({ busy: true });
    try {
      const result = await submit(form);
      const outcome = typeof result === "string" ? result : undefined;
      setSubmission({ outcome });
      if (!outcome) onDone?.();
    } catch (error) {
      setSubmission({ error: reasonOf(error) });
    }
    refreshAll();
  };

  return { ...submission, onSubmit };
}

export function text(form: FormData, name: string): string {
  return String(form.get(name) ?? "");
}
