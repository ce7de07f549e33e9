"""Forked processes that report to their parent line by line, so that a kill loses no report."""

import asyncio
import json
import os
import signal
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

Report = Callable[..., None]

LIFE_SECONDS = 60


class Child:
    """Runs `work(report)`, where `report(kind, detail)` may be called from any thread."""

    def __init__(self, work: Callable[[Report], Awaitable[object]]) -> None:
        reading, writing = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            _live(work, writing)
        os.close(writing)
        self._lines = os.fdopen(reading)
        self.killed = False

    def next_report(self) -> list[Any]:
        return json.loads(self._lines.readline())

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)

    def finish(self) -> list[list[Any]]:
        """Wait for it to end or be killed. Returns the reports not yet read."""
        with self._lines:
            reports = [json.loads(line) for line in self._lines]
        code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        self.killed = code == -signal.SIGKILL
        if code and not self.killed:
            raise RuntimeError(f"A child ended with {code}, after reporting {reports}")
        return reports


def _live(work: Callable[[Report], Awaitable[object]], pipe: int) -> None:
    def report(kind: str, detail: object = None) -> None:
        os.write(pipe, json.dumps([kind, detail]).encode() + b"\n")

    try:
        signal.alarm(LIFE_SECONDS)  # so that one which hangs fails the run
        asyncio.run(work(report))
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
