"""Suspends long jobs so that newer ones need not wait for them.

A suspended job keeps its slot, and the pool has one more for as long as that lasts.
"""

import signal
import threading
from contextlib import suppress
from dataclasses import dataclass

from toolrail.core.call import Call
from toolrail.core.clock import Timer
from toolrail.core.limits import Limits
from toolrail.core.slots import Slots
from toolrail.runners.base import Job
from toolrail.runners.process.stopwatch import Stopwatch
from toolrail.runners.process.worker import Worker


@dataclass(eq=False)
class Watched:
    call: Call
    job: Job
    worker: Worker
    watch: Stopwatch
    may_suspend: bool = False
    timer: Timer | None = None

    def cancel_timer(self) -> None:
        if self.timer:
            self.timer.cancel()


class Preemption:
    def __init__(self, slots: Slots, limits: Limits) -> None:
        self._slots = slots
        self._most_jobs = 2 * slots.limit
        self._limits = limits
        self._lock = threading.RLock()
        self._jobs: dict[Job, Watched] = {}

    def add(self, watched: Watched) -> None:
        if not self._limits.preempt:
            return
        with self._lock:
            self._jobs[watched.job] = watched
        self._set_timer(watched, self._limits.preempt_after, may_suspend=True)
        watched.job.add_done_callback(lambda _: watched.cancel_timer())

    def remove(self, job: Job) -> None:
        with self._lock:
            watched = self._jobs.pop(job, None)
            if watched and watched.watch.paused:
                self._resume(watched)

    def rebalance(self) -> None:
        slots = self._slots
        with self._lock:
            for watched in self._jobs.values():  # oldest first
                if watched.watch.paused:
                    if slots.used < slots.limit or not watched.may_suspend:
                        self._resume(watched)
                elif watched.may_suspend and self._would_make_room():
                    self._suspend(watched)

    def _would_make_room(self) -> bool:
        slots = self._slots
        return slots.waiting > 0 and slots.used == slots.limit < self._most_jobs

    def _suspend(self, watched: Watched) -> None:
        watched.worker.signal(signal.SIGSTOP)
        watched.watch.pause()
        watched.call.notice("suspended")
        self._slots.resize(self._slots.limit + 1)
        self._on_its_loop(watched)

    def _resume(self, watched: Watched) -> None:
        watched.watch.resume()
        if not watched.worker.killed:
            watched.worker.signal(signal.SIGCONT)
            watched.call.notice("resumed", total_suspended=watched.watch.lost)
        self._slots.resize(self._slots.limit - 1)
        self._on_its_loop(watched)

    def _on_its_loop(self, watched: Watched) -> None:
        with suppress(RuntimeError):  # it has closed
            watched.job.get_loop().call_soon_threadsafe(self._limit_suspension, watched)

    def _limit_suspension(self, watched: Watched) -> None:
        """So that no job starves, it is suspended for at most its own timeout in all."""
        watched.cancel_timer()
        if watched.watch.paused and not watched.job.done():
            left = watched.call.tool.timeout - watched.watch.lost
            self._set_timer(watched, left, may_suspend=False)

    def _set_timer(self, watched: Watched, delay: float, may_suspend: bool) -> None:
        def ring() -> None:
            watched.may_suspend = may_suspend
            self.rebalance()

        watched.timer = watched.watch.clock.call_later(delay, ring)
