"""The queue and the threads that take jobs off the event loop to a database."""

import asyncio
import math
import threading
import time
from collections import deque
from concurrent.futures import Future
from contextlib import suppress

from toolrail.core import faults
from toolrail.core.clock import Clock
from toolrail.core.errors import StoreError
from toolrail.core.tasks import set_if_pending
from toolrail.store.memory import PRUNE_SECONDS
from toolrail.store.sql.database import Busy, Database, Job
from toolrail.store.sql.transaction import SqlTransaction

QUEUED_JOBS = 20_000
TEND_SECONDS = 2.0
PRUNING = "toolrail pruning"


class Writer:
    """Serves one holder, from its first job until it is closed.

    Jobs wait in lanes. A lane keeps its order, because only one thread at a time has it.
    """

    exiting = False
    """The process will not wait for threads any more, so callers do their own jobs."""

    def __init__(self, database: Database, clock: Clock, after: Future[None] | None) -> None:
        self.database = database
        self.closed: Future[None] = Future()
        self.closed.set_running_or_notify_cancel()  # so that no waiter can cancel it
        self._clock = clock
        self._after = after
        self._lock = threading.RLock()  # the garbage collector may call `close` at any point
        self._changed = threading.Condition(self._lock)
        self._lanes: dict[str, deque[Job]] = {}
        self._ready: deque[str] = deque()
        self._queued = self._threads = self._idle = 0
        self._closing = False
        self._prune_at = -math.inf

    def accept(self, job: Job) -> bool:
        """Queue the job, unless this writer is closing. Raises StoreError if the queue is full."""
        with self._lock:
            if self._closing:
                return False
            if self._queued >= QUEUED_JOBS:
                raise StoreError(f"The store cannot keep up: {QUEUED_JOBS} changes are waiting.")
            if (now := self._clock.monotonic()) >= self._prune_at:
                self._prune_at = now + PRUNE_SECONDS
                self._enqueue(Job(PRUNING, False, self._prune))
            self._enqueue(job)
            if self._threads >= self.database.threads or len(self._ready) <= self._idle:
                return True
            self._threads += 1
            if not self.exiting:
                with suppress(RuntimeError):  # Python 3.12 starts no thread during shutdown
                    threading.Thread(target=self._serve, name="toolrail-store", daemon=True).start()
                    return True
        self._serve(linger=False)
        return True

    def close(self) -> Future[None]:
        """Take no more jobs. The future ends when all are done and the database is closed."""
        with self._lock:
            unattended = not self._closing and not self._threads
            self._closing = True
            self._changed.notify_all()
        if unattended and self._after:
            self._after.add_done_callback(self._release)
        elif unattended:
            self._release()
        return self.closed

    def _enqueue(self, job: Job) -> None:
        name = job.conversation if self.database.threads > 1 else ""
        if name not in self._lanes:
            self._lanes[name] = deque()
            self._ready.append(name)
            self._changed.notify()
        self._lanes[name].append(job)
        self._queued += 1

    def _serve(self, linger: bool = True) -> None:
        if self._after:
            self._after.result()  # jobs keep their order across a close
        while True:
            with self._lock:
                if linger and not self._ready and not self._closing:
                    self._idle += 1
                    self._changed.wait(TEND_SECONDS)
                    self._idle -= 1
                name = self._ready.popleft() if self._ready else None
                if name is None and (self._closing or not linger):
                    self._threads -= 1
                    last = self._closing and not self._threads
                    break
            if name is None:
                self.database.tend()
            else:
                self._advance(name)
        if last:
            self._release()

    def _advance(self, name: str) -> None:
        """Commit the jobs at the head of a lane, and give the lane back."""
        with self._lock:
            lane = self._lanes[name]
            jobs = [lane.popleft() for _ in range(min(len(lane), self.database.group_size))]
        try:
            if jobs:
                self.database.commit(jobs)
        except Busy as error:
            with self._lock:
                lane.extendleft(reversed(jobs))
                jobs = _fail(_take_overdue(lane), error)
        except Exception as error:
            with self._lock:  # or each job in the queue would wait for its own timeout in turn
                jobs += [job for other in self._lanes.values() for job in _take_overdue(other)]
            _fail(jobs, error)
        with self._lock:
            self._queued -= len(jobs)
            if lane:
                self._ready.append(name)
            else:
                del self._lanes[name]
        announce(jobs)

    def _prune(self, tx: SqlTransaction) -> None:
        if tx.prune(self._clock.now()):
            self.accept(Job(PRUNING, False, self._prune))

    def _release(self, _: object = None) -> None:
        try:
            self.database.close()
        except Exception as error:
            faults.report("The store did not close cleanly", error)
        self.closed.set_result(None)


def announce(jobs: list[Job]) -> None:
    """Tell those who wait for these jobs, waking each event loop once."""
    by_loop: dict[asyncio.AbstractEventLoop, list[Job]] = {}
    for job in jobs:
        if job.loop:
            by_loop.setdefault(job.loop, []).append(job)
        elif job.done:
            job.done.set()
        elif job.error and job.conversation == PRUNING:
            faults.log.info("The store could not drop expired records: %s", job.error)
        elif job.error:
            faults.report("The store could not record a change", job.error)
    for loop, ended in by_loop.items():
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(_wake, ended)


def _wake(jobs: list[Job]) -> None:
    for job in jobs:
        job.ended = True
        set_if_pending(job.waiter, None)


def _take_overdue(lane: deque[Job]) -> list[Job]:
    now, overdue = time.monotonic(), []
    while lane and lane[0].deadline <= now:
        overdue.append(lane.popleft())
    return overdue


def _fail(jobs: list[Job], error: Exception) -> list[Job]:
    for job in jobs:
        job.error = job.error or StoreError(str(error))  # one each, as raising changes it
    return jobs
