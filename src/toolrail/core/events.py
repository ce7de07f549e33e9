"""The one event stream: what happens to each call, for user interfaces and records."""

import asyncio
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from toolrail.core.result import Result

if TYPE_CHECKING:
    from toolrail.core.subscriptions import Subscription

FLUSH_SECONDS = 2


@dataclass(eq=False)
class Event:
    call_id: str
    name: str
    title: str
    session_id: str | None
    at: float


@dataclass(eq=False)
class Preparing(Event):
    """The model has begun a call. Its arguments may still be arriving."""


@dataclass(eq=False)
class Running(Event):
    attempt: int


@dataclass(eq=False)
class Progress(Event):
    message: str | None
    done: float | None
    total: float | None


@dataclass(eq=False)
class Notice(Event):
    """A policy or the scheduler acted on the call, such as `kind="retry"`."""

    kind: str
    details: dict[str, Any]


@dataclass(eq=False)
class Done(Event):
    result: Result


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
        if ends := [s.finished.wait() for s in subscriptions if s.finished]:
            await asyncio.wait(ends, timeout=FLUSH_SECONDS)

    def add(self, subscription: "Subscription") -> None:
        with self._lock:
            self.subscriptions += (subscription,)

    def remove(self, subscription: "Subscription") -> None:
        with self._lock:
            self.subscriptions = tuple(s for s in self.subscriptions if s is not subscription)
