"""The one event stream: what happens to each call, for user interfaces and records."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from toolrail.core.result import Result
from toolrail.core.tasks import Signal, resolve

log = logging.getLogger("toolrail")

BACKLOG = 10_000
"""Events kept for a listener that is behind. Past this, the oldest are dropped and counted."""
FLUSH_SECONDS = 2


@dataclass(frozen=True)
class Event:
    call_id: str
    name: str
    title: str
    session_id: str | None
    at: float


@dataclass(frozen=True)
class Preparing(Event):
    """The model has begun a call. Its arguments may still be arriving."""


@dataclass(frozen=True)
class Running(Event):
    attempt: int


@dataclass(frozen=True)
class Progress(Event):
    message: str | None
    done: float | None
    total: float | None


@dataclass(frozen=True)
class Notice(Event):
    """A policy or the scheduler acted on the call, such as `kind="retry"`."""

    kind: str
    details: dict[str, Any]


@dataclass(frozen=True)
class Done(Event):
    result: Result


class Subscription:
    """A bounded queue of events. Publishing to it never waits for its reader."""

    def __init__(self, events: "Events", conversation: str | None = None) -> None:
        self.dropped = 0
        self._events = events
        self._conversation = conversation
        self._queue: deque[Event] = deque(maxlen=BACKLOG)
        self._closed = False
        events.add(self)

    def offer(self, event: Event, conversation: str) -> None:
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

    def __init__(self, events: "Events", function: Callable[[Event], object]) -> None:
        self.finished = Signal()
        self._function = function
        self._ready = threading.Event()
        super().__init__(events)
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


class Events:
    """Hands each event to every subscription."""

    def __init__(self) -> None:
        self.subscriptions: tuple[Subscription, ...] = ()
        """Empty when nobody listens, so that publishers can skip building the event."""
        self._lock = threading.Lock()

    def publish(self, event: Event, conversation: str) -> None:
        for subscription in self.subscriptions:
            subscription.offer(event, conversation)

    async def aclose(self) -> None:
        subscriptions = self.subscriptions
        for subscription in subscriptions:
            subscription.close()
        if ends := [s.finished.wait() for s in subscriptions if isinstance(s, Listener)]:
            await asyncio.wait(ends, timeout=FLUSH_SECONDS)

    def add(self, subscription: Subscription) -> None:
        with self._lock:
            self.subscriptions += (subscription,)

    def remove(self, subscription: Subscription) -> None:
        with self._lock:
            self.subscriptions = tuple(s for s in self.subscriptions if s is not subscription)
