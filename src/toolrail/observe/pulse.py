"""Event-loop lag and garbage-collection pauses, measured while calls are being made."""

import asyncio
import gc
from collections import deque
from contextlib import suppress
from time import perf_counter
from weakref import WeakSet

BACKLOG = 10_000


class Pulse:
    def __init__(self) -> None:
        self.lags: deque[float] = deque(maxlen=BACKLOG)
        self.pauses: deque[float] = deque(maxlen=BACKLOG)
        self._loops: WeakSet[asyncio.AbstractEventLoop] = WeakSet()
        self._probed: WeakSet[asyncio.AbstractEventLoop] = WeakSet()
        self._collecting_since: float | None = None

    def start(self) -> None:
        """Watch the running loop, if any, and the collector."""
        if loop := asyncio._get_running_loop():
            self._loops.add(loop)
        if self._on_collection not in gc.callbacks:
            gc.callbacks.append(self._on_collection)

    def stop(self) -> None:
        with suppress(ValueError):
            gc.callbacks.remove(self._on_collection)

    def probe(self) -> None:
        """From another thread: the lag is how long a loop takes to get to a new callback."""
        with suppress(RuntimeError):  # a loop has closed, or one was added meanwhile
            for loop in list(self._loops):
                if loop.is_running() and loop not in self._probed:
                    self._probed.add(loop)
                    loop.call_soon_threadsafe(self._arrive, perf_counter())

    def _arrive(self, sent_at: float) -> None:
        self.lags.append(perf_counter() - sent_at)
        self._probed.discard(asyncio.get_running_loop())

    def _on_collection(self, phase: str, _: object) -> None:
        since, self._collecting_since = self._collecting_since, None
        if phase == "start":
            self._collecting_since = perf_counter()
        elif since is not None:
            self.pauses.append(perf_counter() - since)
