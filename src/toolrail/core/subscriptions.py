"""Ways to listen to the event stream. None of them can make a publisher wait."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Callable
from typing import Self

from toolrail.core.events import Event, Events, RunEvent
from toolrail.core.tasks import Signal, resolve

log = logging.getLogger("toolrail")

BACKLOG = 10_000
"""Events kept for a listener that is behind. Past this, the oldest are dropped and counted."""


class Subscription:
    """A bounded queue of events. Publishing to it never waits for its reader."""

    finished: Signal | None = None
    """If it has one, closing the engine waits a moment for this."""

    def __init__(self, events: Events, conversation: str | None = None, runs: bool = False) -> None:
        self.dropped = 0
        self._events = events
        self._conversation = conversation
        self._runs = runs
        self._queue: deque[Event] = deque(maxlen=BACKLOG)
        self._closed = False
        events.add(self)

    def offer(self, event: Event, conversation: str) -> None:
        if not self._runs and isinstance(event, RunEvent):
            return
        if self._conversation is None or self._conversation == conversation:
            self.dropped += len(self._queue) == BACKLOG
            self._queue.append(event)
            self._wake()

    def close(self) -> None:
        """Stop listening. Events that are already queued are still delivered."""
        self._events.remove(self)
        self._closed = True
        self._wake()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wake(self) -> None:
        raise NotImplementedError


class EventStream(Subscription):
    """Read with `async for`. It ends once it, or its engine, is closed."""

    _waiter: asyncio.Future[None] | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not self._queue:
            if self._closed:
                raise StopAsyncIteration
            waiter = self._waiter = asyncio.get_running_loop().create_future()
            # Another thread may have published before it could see the waiter.
            if not self._queue and not self._closed:
                await waiter
        return self._queue.popleft()

    def _wake(self) -> None:
        waiter = self._waiter
        if waiter is not None and not waiter.done():
            resolve(waiter, None)


class Listener(Subscription):
    """Calls a function with each event, on a thread of its own."""

    finished: Signal

    def __init__(
        self, events: Events, function: Callable[[Event], object], runs: bool = False
    ) -> None:
        self.finished = Signal()
        self._function = function
        self._ready = threading.Event()
        super().__init__(events, runs=runs)
        threading.Thread(target=self._deliver, name="toolrail-listener", daemon=True).start()

    def _wake(self) -> None:
        if not self._ready.is_set():
            self._ready.set()

    def _deliver(self) -> None:
        while self._queue or not self._closed:
            if not self._queue:
                self._ready.wait()
                self._ready.clear()
                continue
            try:
                self._function(self._queue.popleft())
            except Exception:
                log.exception("The event listener %r failed.", self._function)
        self.finished.set()
