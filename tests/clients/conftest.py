"""Starts a broker for each test, on a free port."""

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

PATIENCE_SECONDS = 60


def wait_until(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)


@pytest.fixture
def broker_url(tmp_path: Path) -> Iterator[str]:
    config, log = tmp_path / "warren.conf", tmp_path / "warren.log"
    config.write_text("listeners.tcp.default = 127.0.0.1:0\nmanagement.tcp.port = 0\n")
    command = [os.environ["WARREN_BINARY"], "serve", "--config", str(config)]
    with log.open("w") as output:
        broker = subprocess.Popen(
            [*command, "--data-dir", str(tmp_path / "data")], stderr=output
        )

    def addresses() -> list[str]:
        assert broker.poll() is None, "the broker did not start"
        return re.findall(r"listening for AMQP on (\S+)\n", log.read_text())

    try:
        wait_until("the broker listens", addresses)
        yield f"amqp://guest:guest@{addresses()[0]}/%2f"
        broker.terminate()
        assert broker.wait(PATIENCE_SECONDS) == 0
    finally:
        broker.kill()
        print(log.read_text())
