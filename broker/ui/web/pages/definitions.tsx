// Exports and imports definitions, of the whole broker or of the chosen virtual host.

import { request } from "../api/client";
import { Action } from "../components/action";
import { Field } from "../components/fields";
import { Card, Columns, Page } from "../components/layout";
import { Failure } from "../components/status";
import { Name } from "../components/values";
import { useSubmit } from "../hooks/use-submit";
import { useScopedPath, useSession } from "../session";

function save(content: Blob, fileName: string): void {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(content);
  link.download = fileName;
  link.click();
  URL.revokeObjectURL(link.href);
}

export function DefinitionsPage() {
  const { vhost } = useSession();
  const path = useScopedPath("definitions");
  const scope = vhost ? (
    <>
      the virtual host <Name>{vhost}</Name>
    </>
  ) : (
    "the whole broker"
  );

  const download = useSubmit(async () => {
    const response = await request("GET", path);
    save(await response.blob(), `definitions-${new Date().toISOString().slice(0, 10)}.json`);
  });
  const upload = async (form: FormData) => {
    await request("POST", path, { body: form.get("file") as File });
    return "Definitions imported.";
  };

  return (
    <Page title="Definitions">
      <Columns>
        <Card title="Export">
          <form onSubmit={download.onSubmit}>
            <p>
              Saves the definitions of {scope} as JSON that RabbitMQ also reads. The file holds no
              messages.{!vhost && " It does hold password hashes."}
            </p>
            <Failure reason={download.error} />
            <div class="actions">
              <button type="submit" aria-disabled={download.busy}>
                Download
              </button>
            </div>
          </form>
        </Card>
        <Card title="Import">
          <p>
            Adds the definitions in a file from Warren or RabbitMQ to {scope}. If one entry is bad,
            none is applied.
          </p>
          <div class="actions">
            <Action
              label="Choose a file"
              title="Import definitions"
              confirm="Import"
              submit={upload}
            >
              <p>Imports into {scope}. Entries replace users and policies of the same name.</p>
              <Field label="Definitions file" name="file">
                {(control) => <input {...control} type="file" required />}
              </Field>
            </Action>
          </div>
        </Card>
      </Columns>
    </Page>
  );
}
