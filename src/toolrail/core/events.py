"""The one event stream: what happens to each call, for user interfaces and records."""

import asyncio
import threading
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from toolrail.core.result import Result

if TYPE_CHECKING:
    from toolrail.core.call import Call, Handler
    from toolrail.core.runs import Run
    from toolrail.core.subscriptions import Subscription

T = TypeVar("T")

FLUSH_SECONDS = 2


@dataclass(eq=False)
class Event:
    call_id: str
    name: str
    title: str
    session_id: str | None
    at: float
    trace_id: str | None = field(default=None, kw_only=True)
    """That of its run. A call outside any run has none until it is recorded."""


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


@dataclass(eq=False)
class RunEvent(Event):
    """About a run and not one call, so `call_id`, `name` and `title` are empty."""

    caller_id: str | None


@dataclass(eq=False)
class RunStarted(RunEvent):
    request: str | None
    model: str | None


@dataclass(eq=False)
class ToolsOffered(RunEvent):
    """They stay on offer until the next such event."""

    round: int
    scores: dict[str, float | None]
    why: dict[str, str]


@dataclass(eq=False)
class ModelTurn(RunEvent):
    """The model's response has ended. `error` says why it broke off or could not be read."""

    round: int
    seconds: float
    text: str
    calls: int
    reasoning: str
    logprobs: Sequence[tuple[str, float]]
    input_tokens: int
    output_tokens: int
    model: str | None
    error: str | None


@dataclass(eq=False)
class RunEnded(RunEvent):
    answer: str | None
    outcome: str
    rounds: int
    seconds: float
    input_tokens: int
    output_tokens: int
    cost: float


class Observer(Protocol):
    """The listener behind records and metrics. It is told in place, to spare each call's events."""

    def finish(self, call: "Call", result: Result, began: float | None) -> None:
        """`began` is by the monotonic clock, and None if the call never took its route."""

    def hear(self, event: RunEvent) -> None: ...


class Tracer(Protocol):
    """Makes spans. It is told in place, since a span's parent is known only to the calling task."""

    def around(self, call: "Call", run: "Handler") -> Awaitable[Result]: ...

    def answered(self, call: "Call", result: Result) -> None:
        """The call never took its route."""

    def hear(self, event: RunEvent) -> None: ...

    def carry(self, headers: dict[str, str]) -> None:
        """Name the current span in a request to a backend."""

    def continued(self, sent: Mapping[str, Any], work: Awaitable[T]) -> Awaitable[T]:
        """Do `work` in the trace that a client has named."""


def end_runs(runs: "dict[str, Run]") -> None:
    for run in list(runs.values()):
        run.end()


class Events:
    """Hands each event to every subscription."""

    def __init__(self) -> None:
        self.subscriptions: tuple[Subscription, ...] = ()
        """Empty when nobody listens, so that publishers can skip building the event."""
        self.observer: Observer | None = None
        self.tracer: Tracer | None = None
        self.watched = False
        """There is a subscription or an observer."""
        self.declared: dict[tuple[str, str | None], Any] = {}
        """For the observer, by name and version: each tool, its parameters and its policies."""
        self.open_runs: dict[str, Run] = {}
        """By conversation, the runs that nobody has declared."""
        self._lock = threading.Lock()

    def publish(self, event: Event, conversation: str) -> None:
        for subscription in self.subscriptions:
            subscription.offer(event, conversation)

    def observe(self, observer: Observer) -> None:
        with self._lock:
            self.observer, self.watched = observer, True

    async def aclose(self) -> None:
        end_runs(self.open_runs)
        subscriptions = self.subscriptions
        for subscription in subscriptions:
            subscription.close()
        if ends := [s.finished.wait() for s in subscriptions if s.finished]:
            await asyncio.wait(ends, timeout=FLUSH_SECONDS)

    def add(self, subscription: "Subscription") -> None:
        with self._lock:
            self.subscriptions += (subscription,)
            self.watched = True

    def remove(self, subscription: "Subscription") -> None:
        with self._lock:
            self.subscriptions = tuple(s for s in self.subscriptions if s is not subscription)
            self.watched = bool(self.subscriptions) or self.observer is not None
