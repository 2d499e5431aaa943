"""A real Celery worker, with events, remote control, retries and countdowns."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pytest

from conftest import PATIENCE_SECONDS, wait_until
from tasks import add, app, succeed_at_the_third_try

WORKER = "worker@test"
# With a prefetch multiplier of 1, this is the worker's prefetch too.
CONCURRENCY = 2


@pytest.fixture
def worker(broker_url: str) -> Iterator[subprocess.Popen[bytes]]:
    app.conf.broker_url = broker_url
    celery = [sys.executable, "-m", "celery", "--app=tasks", f"--broker={broker_url}"]
    options = ["--task-events", f"--concurrency={CONCURRENCY}", f"--hostname={WORKER}"]
    process = subprocess.Popen([*celery, "worker", *options], cwd=Path(__file__).parent)
    try:
        wait_until("the worker answers", lambda: app.control.ping([WORKER]))
        yield process
    finally:
        process.terminate()
        process.wait(PATIENCE_SECONDS)


def check_retries_and_events() -> None:
    kinds: list[str] = []
    with app.connection() as connection:
        handlers = {"*": lambda event: kinds.append(event["type"])}
        receiver = app.events.Receiver(connection, handlers=handlers)

        def has_succeeded() -> bool:
            with suppress(TimeoutError):
                events.drain_events(timeout=0.1)
            return "task-succeeded" in kinds

        with receiver.consumer_context(wakeup=False) as (events, _, _):
            assert succeed_at_the_third_try.delay().get(PATIENCE_SECONDS) == 2
            wait_until("the task's last event arrives", has_succeeded)
    assert kinds.count("task-retried") == 2


def check_countdowns_do_not_starve_other_tasks() -> None:
    """The worker holds countdown tasks unacked, and raises its prefetch for each."""
    count = 10 * CONCURRENCY
    for _ in range(count):
        add.apply_async((0, 0), countdown=3600)
    soon = [add.apply_async((number, 1), countdown=0.5) for number in range(count)]
    assert add.delay(2, 3).get(PATIENCE_SECONDS) == 5
    assert [result.get(PATIENCE_SECONDS) for result in soon] == [*range(1, count + 1)]
    inspector = app.control.inspect([WORKER], timeout=PATIENCE_SECONDS)
    assert len(inspector.scheduled()[WORKER]) == count


def check_remote_control() -> None:
    result = add.apply_async((4, 5), queue="later")
    app.control.add_consumer("later", destination=[WORKER])
    assert result.get(PATIENCE_SECONDS) == 9


def test_worker_runs_unchanged(worker: subprocess.Popen[bytes]) -> None:
    check_retries_and_events()
    check_countdowns_do_not_starve_other_tasks()
    check_remote_control()
    app.control.shutdown(destination=[WORKER])
    assert worker.wait(PATIENCE_SECONDS) == 0
