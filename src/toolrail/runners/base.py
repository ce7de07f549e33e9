"""What every place that a tool can run in provides."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, Protocol, TypeVar

from toolrail.core.call import Call
from toolrail.core.clock import Clock
from toolrail.core.limits import Limits
from toolrail.core.result import Json
from toolrail.core.slots import Slots

T = TypeVar("T")

Outcome = tuple[Any, BaseException | None]
"""What the tool returned, or what it raised."""

Job = asyncio.Future[Outcome]
"""Cancelling it asks the tool to stop. It never holds an exception of its own."""


class RunnerHost(Protocol):
    """What an engine lends to its runners."""

    clock: Clock
    limits: Limits

    def shared(self, key: Hashable, make: Callable[[], T]) -> T:
        """The engine's one object under `key`, for state that spans tools."""

    def on_close(self, close: Callable[[], Awaitable[object]]) -> None:
        """Have `close` awaited when the engine closes, after its calls have ended."""


class Runner(Protocol):
    slots: Slots | None
    """If set, the caller of `start` holds a slot, which the runner frees when the work ends."""
    on_loop: bool
    """The tool runs on the event loop, which it can block."""

    def start(self, call: Call, arguments: Json) -> Job: ...
