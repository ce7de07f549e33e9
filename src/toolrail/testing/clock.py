"""A clock that moves only when a test says so."""

import asyncio
import heapq
import itertools
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from toolrail.core.callbacks import on_threads
from toolrail.core.clock import Clock
from toolrail.core.tasks import resolve

T = TypeVar("T")

SETTLE_STEPS = 50
CALLBACK_SECONDS = 0.25
"""Real time that policies' sync functions get on their threads, before fake time moves on."""


class _Timer:
    def __init__(self, callback: Callable[..., object], args: tuple[Any, ...]) -> None:
        self._loop = asyncio.get_running_loop()
        self._callback = callback
        self._args = args
        self.cancelled = False

    def cancel(self) -> None:
        self.cancelled = True

    def fire(self) -> None:
        with suppress(RuntimeError):  # its loop has closed
            self._loop.call_soon_threadsafe(self._run)

    def _run(self) -> None:
        if not self.cancelled:  # by another timer of the same instant
            self._callback(*self._args)


class FakeClock(Clock):
    """Pass as `Engine(clock=...)`. Timeouts, waits and expiry then take no real time."""

    shares_timers = False  # `run` would jump to timers that nothing waits for

    def __init__(self, start: float = 1_800_000_000.0) -> None:
        self.elapsed = 0.0
        self.sleeps: list[float] = []
        """The length of each sleep that was asked for."""
        self.now = lambda: start + self.elapsed
        self.monotonic = lambda: self.elapsed
        self._timers: list[tuple[float, int, _Timer]] = []
        self._order = itertools.count()
        self._lock = threading.Lock()

    def call_later(self, delay: float, callback: Callable[..., object], *args: Any) -> _Timer:
        timer = _Timer(callback, args)
        with self._lock:
            heapq.heappush(self._timers, (self.elapsed + max(delay, 0), next(self._order), timer))
        return timer

    async def sleep(self, seconds: float) -> None:
        self.sleeps.append(seconds)
        woken: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        timer = self.call_later(seconds, resolve, woken, None)
        try:
            await woken
        finally:
            timer.cancel()

    async def advance(self, seconds: float = 0) -> None:
        """Move time on. Each timer fires in its turn, and the tasks that it wakes get to run."""
        end = self.elapsed + seconds
        await _settle()
        while self._fire_next(end):
            await _settle()
        self.elapsed = max(self.elapsed, end)

    async def run(self, work: Awaitable[T]) -> T:
        """Await `work`, jumping to the next timer whenever the loop has nothing else to do.

        Threads and sockets look like nothing to do. Where a test has those, wait for them to
        get where they should be, then use `advance`.
        """
        task = asyncio.ensure_future(work)
        try:
            await _settle()
            while not task.done():
                if not self._fire_next(float("inf")):
                    await asyncio.wait([task], timeout=0.001)
                await _settle()
        finally:
            task.cancel()
        return task.result()

    def _fire_next(self, until: float) -> bool:
        """Fire the timers of the earliest instant that has any."""
        fired = False
        with self._lock:
            while self._timers and self._timers[0][0] <= until:
                due, _, timer = heapq.heappop(self._timers)
                if not timer.cancelled:
                    self.elapsed = max(self.elapsed, due)
                    until, fired = due, True
                    timer.fire()
        return fired


async def _settle() -> None:
    end, quiet = time.monotonic() + CALLBACK_SECONDS, 0
    while quiet < SETTLE_STEPS:
        if on_threads.busy() and time.monotonic() < end:
            quiet = 0
            await asyncio.sleep(0.001)
        else:
            quiet += 1
            await asyncio.sleep(0)
