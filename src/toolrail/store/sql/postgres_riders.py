"""Jobs that are in no hurry ride along in the next synced commit, which saves them their own."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from toolrail.core import faults
from toolrail.core.errors import StoreError
from toolrail.store.sql.database import Busy, Job

RIDE_SECONDS = 0.02
"""How long a job waits for a commit to take it along."""
SEATS = 50


class Riders:
    def __init__(self, commit: Callable[[Job], None]) -> None:
        self._commit = commit
        self._waiting: deque[tuple[float, Job]] = deque()
        self._lock = threading.Lock()
        self._committing = threading.Lock()
        self._timer: threading.Timer | None = None

    def add(self, *jobs: Job) -> None:
        with self._lock:
            self._waiting += [(time.monotonic() + RIDE_SECONDS, job) for job in jobs]
            self._arm()

    def take(self) -> list[Job]:
        """Whoever takes them adds those again that it does not commit."""
        with self._lock:
            return [self._waiting.popleft()[1] for _ in range(min(len(self._waiting), SEATS))]

    def close(self) -> None:
        self._commit_overdue(RIDE_SECONDS)
        with self._lock:
            timer = self._timer
        if timer is not None:
            timer.cancel()
            timer.join()

    def _arm(self) -> None:
        if self._waiting and self._timer is None:
            timer = threading.Timer(RIDE_SECONDS, self._on_timer)
            timer.name, timer.daemon = "toolrail-store", True
            with suppress(RuntimeError):  # no thread starts at exit, where `close` takes them
                timer.start()
                self._timer = timer

    def _on_timer(self) -> None:
        self._commit_overdue(0)
        with self._lock:
            self._timer = None
            self._arm()

    def _commit_overdue(self, ahead: float) -> None:
        with self._committing:
            while job := self._next_due(time.monotonic() + ahead):
                try:
                    self._commit(job)
                except StoreError as error:
                    if isinstance(error, Busy) and time.monotonic() < job.deadline:
                        self.add(job)
                        continue
                    if not isinstance(error, Busy):  # or each would wait out its own timeout
                        with self._lock:
                            self._waiting.clear()
                    faults.report("The store could not record a change", error)

    def _next_due(self, by: float) -> Job | None:
        with self._lock:
            is_due = self._waiting and self._waiting[0][0] <= by
            return self._waiting.popleft()[1] if is_due else None
