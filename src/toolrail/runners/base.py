"""What every place that a tool can run in provides."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from toolrail.core import threads
from toolrail.core.call import Call
from toolrail.core.clock import Clock
from toolrail.core.events import Events
from toolrail.core.limits import Limits
from toolrail.core.result import Json, Result
from toolrail.core.slots import Slots
from toolrail.core.tasks import Background
from toolrail.core.tool import Tool

if TYPE_CHECKING:
    from toolrail.arguments import Parameters
    from toolrail.store.base import Store

T = TypeVar("T")

Outcome = threads.Outcome

Job = asyncio.Future[Outcome]
"""Cancelling it asks the tool to stop. It never holds an exception of its own."""

Prepare = Callable[[Call, Json], Awaitable[Clock | Result]]
"""A runner may have a `prepare`, awaited just before `start` and not on the tool's time.

It gives the clock that the timeout runs on, or the answer to a call that cannot be started.
"""


class Interrupted(Exception):
    """The tool was stopped from outside, at a point that nobody knows."""


class RunnerHost(Protocol):
    """What an engine lends to its runners."""

    clock: Clock
    events: Events
    limits: Limits
    background: Background
    """Work kept here is waited for when the engine closes."""
    stragglers: Background
    """Work kept here gets a moment more when the engine closes, and is then cancelled."""
    temporal_url: str | None
    applied: dict[Tool[..., Any], list[object]]
    """Each tool's policies, with the defaults and the engine's."""

    @property
    def store(self) -> "Store": ...

    def parameters(self, tool: Tool[..., Any]) -> "Parameters": ...

    def holds_secrets(self, tool: Tool[..., Any]) -> bool:
        """Whether it has an argument or a result field that records would leave out."""

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """The engine's one object under `key`, for state that spans tools."""

    def on_close(self, close: Callable[[], Awaitable[object]]) -> None:
        """Have `close` awaited when the engine closes, after its calls have ended."""


class Runner(Protocol):
    slots: Slots | None
    """If set, the caller of `start` holds a slot, which the runner frees when the work ends."""
    on_loop: bool
    """The tool runs on the event loop, which it can block."""
    grace: float | None
    """Seconds that a write runs on past its timeout. None if it cannot be stopped."""

    def start(self, call: Call, arguments: Json) -> Job: ...
