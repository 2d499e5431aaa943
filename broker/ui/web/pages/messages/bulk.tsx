// The dialogs that move or delete the ticked messages, or all that match the search.

import type { MessageFilter } from "../../api/types";
import { Action } from "../../components/action";
import { TextField } from "../../components/fields";
import { Name } from "../../components/values";
import { plural } from "../../format";
import { text } from "../../hooks/use-submit";

interface Props {
  queue: string;
  ids: string[];
  filter: MessageFilter;
  start: (kind: "move" | "delete", body: object) => Promise<void>;
}

function selectionOf({ ids, filter }: Props) {
  if (ids.length > 0) {
    return { body: { ids }, label: "selected", described: plural(ids.length, "selected message") };
  }
  if (Object.keys(filter).length > 0) {
    const described = "every message that matches the search, on all pages,";
    return { body: { filter }, label: "all matches", described };
  }
  return { body: {}, label: "all", described: "every ready message" };
}

export function BulkActions(props: Props) {
  const { queue, start } = props;
  const { body, label, described } = selectionOf(props);
  return (
    <>
      <Action
        label={`Move ${label}`}
        confirm="Move"
        submit={(form) => start("move", { ...body, to_queue: text(form, "to_queue") })}
      >
        <p>
          Moves {described} out of <Name>{queue}</Name>.
        </p>
        <TextField label="To queue" name="to_queue" hint="In the same virtual host." required />
      </Action>
      <Action
        label={`Delete ${label}`}
        confirm="Delete"
        tone="danger"
        submit={() => start("delete", body)}
      >
        <p>
          Deletes {described} from <Name>{queue}</Name> for good.
        </p>
      </Action>
    </>
  );
}
