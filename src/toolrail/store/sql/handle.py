"""The handle on a SQL store, and what becomes of it at close, collection, fork and exit."""

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar
from weakref import WeakSet

from toolrail.core.clock import Clock
from toolrail.core.errors import StoreError
from toolrail.core.exits import at_exit
from toolrail.store.base import Store
from toolrail.store.sql.database import Database, Job
from toolrail.store.sql.writer import Writer, announce

T = TypeVar("T")

EXIT_SECONDS = 30

_stores: "WeakSet[SqlStore]" = WeakSet()
_writers: WeakSet[Writer] = WeakSet()
"""These include the writers that are still flushing for a closed or collected store."""


class SqlStore(Store):
    """Its writer's threads never refer to it, so it can be collected while they run."""

    shared = True

    def __init__(self, new_database: Callable[[], Database], clock: Clock) -> None:
        self._new_database = new_database
        self._clock = clock
        self._start_afresh()
        _stores.add(self)
        self._writer.database.prepare()

    def __del__(self) -> None:
        if hasattr(self, "_writer"):
            self._writer.close()

    @property
    def holder(self) -> str:
        return self._writer.database.holder

    async def run(self, conversation: str, synced: bool, work: Callable[..., T], *args: Any) -> T:
        loop = asyncio.get_running_loop()
        job = Job(conversation, synced, work, args, loop)
        self._hand_in(job)
        cancellation = None
        while not job.ended:
            job.waiter = loop.create_future()
            try:
                await job.waiter
            except asyncio.CancelledError as error:
                cancellation = error
        if failure := cancellation or job.error:
            raise failure
        value: T = job.value
        return value

    def submit(
        self, conversation: str, synced: bool, work: Callable[..., object], *args: Any
    ) -> None:
        job = Job(conversation, synced, work, args)
        try:
            self._hand_in(job)
        except StoreError as error:
            job.error = error
            announce([job])

    def run_blocking(self, conversation: str, work: Callable[..., T], *args: Any) -> T:
        """Like `run` without a sync, for a background thread."""
        job = Job(conversation, False, work, args)
        done = job.done = threading.Event()
        self._hand_in(job)
        done.wait()
        if job.error:
            raise job.error
        value: T = job.value
        return value

    async def aclose(self) -> None:
        await asyncio.wrap_future(self._retire())

    def _hand_in(self, job: Job) -> None:
        while not self._writer.accept(job):
            pass  # a writer is replaced before it is closed, so the next try finds the new one

    def _retire(self) -> Future[None]:
        with self._lock:
            old = self._writer
            self._replace_writer(after=old.closed)
        return old.close()

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._replace_writer(after=None)

    def _replace_writer(self, after: Future[None] | None) -> None:
        self._writer = Writer(self._new_database(), self._clock, after)
        _writers.add(self._writer)


def _flush_at_exit() -> None:
    Writer.exiting = True
    ends = [writer.closed for writer in _writers]
    for store in list(_stores):
        store._retire()
    wait(ends, EXIT_SECONDS)


def _leave_the_parents_writers() -> None:
    _writers.clear()
    for store in _stores:
        store._start_afresh()


at_exit(_flush_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_the_parents_writers)
