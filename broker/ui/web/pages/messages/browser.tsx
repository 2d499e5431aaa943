// Reads a queue's ready messages without consuming them.

import { useEffect, useState } from "preact/hooks";
import { reasonOf, requestJson } from "../../api/client";
import type { Message, MessageFilter, Scoped } from "../../api/types";
import { useJobs } from "../../components/jobs";
import { Page } from "../../components/layout";
import { Loaded } from "../../components/status";
import { Link, Within } from "../../components/values";
import { count } from "../../format";
import type { Resource } from "../../hooks/use-resource";
import { BulkActions } from "./bulk";
import { MessageList } from "./list";
import { Search } from "./search";

const PAGE_MESSAGES = 20;
const BODY_BYTES_MAX = 64 * 1024;

interface Position {
  filter: MessageFilter;
  offset: number;
}

interface Found {
  messages: Message[];
  more: boolean;
}

/** Reads once for each new `position`: a search may read the whole queue, so it is not repeated. */
function useMessages(vhost: string, name: string, position: Position): Resource<Found> {
  const [answer, setAnswer] = useState<Resource<Found> & { position: Position }>();
  useEffect(() => {
    const pending = new AbortController();
    const { signal } = pending;
    const body = { ...position, count: PAGE_MESSAGES, truncate: BODY_BYTES_MAX };
    requestJson<Found>("POST", ["queues", vhost, name, "browse"], { body, signal }).then(
      (data) => setAnswer({ position, data }),
      (error) => signal.aborted || setAnswer({ position, error: reasonOf(error) }),
    );
    return () => pending.abort();
  }, [vhost, name, position]);
  return answer?.position === position ? answer : {};
}

export function MessagesPage({ vhost, name }: Scoped) {
  const [position, setPosition] = useState<Position>({ filter: {}, offset: 0 });
  const [ticked, setTicked] = useState<string[]>([]);
  const { filter, offset } = position;
  const found = useMessages(vhost, name, position);
  const messages = found.data?.messages ?? [];
  const allTicked = messages.length > 0 && ticked.length === messages.length;

  const show = (change: Partial<Position>) => {
    setTicked([]);
    setPosition({ ...position, ...change });
  };
  const jobs = useJobs(
    (job) => job.vhost === vhost && job.queue === name,
    () => show({ offset: 0 }),
  );
  const turn = (label: string, to: number, possible: boolean | undefined) => (
    <button
      type="button"
      aria-disabled={!possible}
      onClick={() => possible && show({ offset: to })}
    >
      {label}
    </button>
  );

  const above = (
    <>
      <Within list="queues" title="Queues" vhost={vhost} /> › <Link to={["queues", vhost, name]} />
    </>
  );
  return (
    <Page title="Messages" above={above}>
      <Search onSearch={(filter) => show({ filter, offset: 0 })} />
      {jobs.progress}
      <section class="card">
        <div class="toolbar">
          {messages.length > 0 && (
            <>
              <label class="check">
                <input
                  type="checkbox"
                  checked={allTicked}
                  onChange={() => setTicked(allTicked ? [] : messages.map(({ id }) => id))}
                />
                Select page
              </label>
              <BulkActions
                queue={name}
                ids={ticked}
                filter={filter}
                start={(kind, body) => jobs.start(["queues", vhost, name, kind], body)}
              />
            </>
          )}
          <span class="summary">
            {messages.length > 0 && `${count(offset + 1)} to ${count(offset + messages.length)}`}
          </span>
          {turn("Previous", offset - PAGE_MESSAGES, offset > 0)}
          {turn("Next", offset + PAGE_MESSAGES, found.data?.more)}
        </div>
        <Loaded of={found}>
          {() => <MessageList messages={messages} ticked={ticked} onTick={setTicked} />}
        </Loaded>
      </section>
    </Page>
  );
}
