"""An engine's workers, shared by its process tools on every thread and loop."""

import asyncio
import os
import threading
import weakref
from functools import partial

from toolrail.core import threads
from toolrail.core.slots import Slots
from toolrail.runners.base import RunnerHost
from toolrail.runners.process.preemption import Preemption
from toolrail.runners.process.worker import Worker

REAP_SECONDS = 5


class Pool:
    def __init__(self, host: RunnerHost) -> None:
        self._clock = host.clock
        self._limits = host.limits
        self._workers: set[Worker] = set()
        self._reset()
        host.on_close(self._aclose)
        _pools.add(self)
        # For an engine that is dropped unclosed. At exit, running writes get to finish first.
        weakref.finalize(self, _reap_all, self._workers).atexit = False

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Worker] = []
        self._slots = Slots(self._limits.processes or _cpu_count())
        self.preemption = Preemption(self._slots, self._limits)

    async def acquire(self) -> bool:
        """Wait for the right to use a worker. Returns False if it did not come in time."""
        if self._slots.try_acquire():
            return True
        asyncio.get_running_loop().call_soon(self.preemption.rebalance)  # once this is queued
        try:
            return await self._slots.acquire(self._limits.process_wait, self._clock)
        finally:
            self.preemption.rebalance()

    def take(self) -> Worker:
        """A warm worker, else a new one. It blocks."""
        with self._lock:
            if self._idle:
                return self._idle.pop()
            worker = Worker()
            self._workers.add(worker)
        return worker

    def give_back(self, worker: Worker) -> None:
        if worker.killed:
            threads.submit(worker.reap, {}, partial(self._forget, worker))
        else:
            self._idle.append(worker)

    def release(self) -> None:
        self._slots.release()
        self.preemption.rebalance()

    def _forget(self, worker: Worker, _: object) -> None:
        self._workers.discard(worker)

    async def _aclose(self) -> None:
        with self._lock:
            workers, self._idle = list(self._workers), []
        for worker in workers:
            worker.kill()
            self.give_back(worker)
        if workers:
            await asyncio.wait([worker.reaped.wait() for worker in workers], timeout=REAP_SECONDS)

    def after_fork(self) -> None:
        while self._workers:
            self._workers.pop().disown()
        self._reset()


def _cpu_count() -> int:
    usable = getattr(os, "sched_getaffinity", None)
    return len(usable(0)) if usable else os.cpu_count() or 1


def _reap_all(workers: set[Worker]) -> None:
    for worker in list(workers):
        worker.reap()


def _after_fork() -> None:
    for pool in _pools:
        pool.after_fork()


_pools: weakref.WeakSet[Pool] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
