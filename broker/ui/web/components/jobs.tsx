// The progress of moves, deletes and backups, which the broker runs in the background.

import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Path, requestJson } from "../api/client";
import type { Job } from "../api/types";
import { bytes, count, plural } from "../format";
import { refreshAll, useResource } from "../hooks/use-resource";
import { Remove } from "./action";
import { Failure, Notice } from "./status";

const PROGRESS_INTERVAL_MS = 400;
const TITLES = { move: "Move", delete: "Delete", backup: "Backup" };

function achieved({ kind, affected, done }: Job): string {
  if (kind === "backup") return `${bytes(done)} copied`;
  return `${plural(affected, "message")} ${kind === "move" ? "moved" : "deleted"}`;
}

function Progress({ job }: { job: Job }) {
  const title = TITLES[job.kind];
  const amount = job.unit === "bytes" ? bytes : count;
  if (job.state !== "running") {
    const isComplete = job.state === "done" && job.kept === 0;
    return (
      <Notice tone={job.error ? "danger" : isComplete ? "good" : "warning"}>
        {title} {job.state}: {achieved(job)}. {job.error}
        {job.kept > 0 && ` The destination did not take ${plural(job.kept, "message")}.`}
      </Notice>
    );
  }
  return (
    <div class="meter">
      <div class="toolbar">
        <b>{title} running</b> {achieved(job)}
        <span class="summary">
          {amount(job.done)} of {amount(job.total)}
        </span>
        <Remove label="Stop" noun={job.kind} path={["jobs", String(job.id)]}>
          What it has done so far is not undone.
        </Remove>
      </div>
      <progress aria-label={title} value={job.done} max={job.total} />
    </div>
  );
}

/**
 * Follows the jobs that `concerns` picks: all that are running, whoever started them, and the
 * outcome of the last one started or seen running here. `onEnd` is called when that one ends.
 */
export function useJobs(concerns: (job: Job) => boolean, onEnd?: () => void) {
  const [watched, setWatched] = useState<Job>();
  const busy = watched?.state === "running";
  const list = useResource<Job[]>(["jobs"], {}, busy ? PROGRESS_INTERVAL_MS : undefined);
  const jobs = list.data?.filter(concerns) ?? [];
  const running = jobs.filter((job) => job.state === "running");

  // A running job that the broker no longer lists was ended by a restart.
  const answer = list.data;
  const [firstRunning] = running;
  useLayoutEffect(() => {
    setWatched((last) =>
      last?.state === "running" ? answer?.find(({ id }) => id === last.id) : (firstRunning ?? last),
    );
  }, [answer, firstRunning]);

  const ended = useRef(onEnd);
  ended.current = onEnd;
  const endedId = busy ? undefined : watched?.id;
  useEffect(() => {
    if (endedId === undefined) return;
    ended.current?.();
    refreshAll();
  }, [endedId]);

  const start = async (path: Path, body: object) => {
    setWatched(await requestJson<Job>("POST", path, { body }));
  };
  const progress = (
    <>
      <Failure reason={list.error} />
      {[...running.filter((job) => job.id !== watched?.id), watched].map(
        (job) => job && <Progress key={job.id} job={job} />,
      )}
    </>
  );
  return { start, progress };
}
