"""Stops a response that goes on well past a run's limit on time or tokens."""

import asyncio
import math
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from toolrail.agent.conversation import Limit
from toolrail.agent.exchanges import BYTES_PER_TOKEN
from toolrail.core.clock import Clock
from toolrail.core.result import Json
from toolrail.dialects.data import utf8
from toolrail.engine.deltas import Delta

GRACE = 0.25
"""Of the limit. It lets a response that is under way finish, and is what the last answer gets."""
LEAST_SECONDS, LEAST_TOKENS = 10, 2000
CUT = {"type": "error", "error": {"message": "It was stopped at the run's limit."}}
"""Every dialect reads this as a response that broke off, so none of its writes runs."""


def allowance(limit: float | None, spent: float, least_grace: float) -> float:
    return math.inf if limit is None else max(limit - spent, 0) + max(limit * GRACE, least_grace)


class Cutoff:
    """For one response. Read `watch(stream)` in its place, and pass its deltas to `hear`."""

    def __init__(
        self,
        seconds: float,
        tokens: float,
        clock: Clock,
        on_delta: Callable[[Delta], object] | None,
    ) -> None:
        self.reached: Limit | None = None
        """The limit at which the response was stopped, if it was."""
        self._seconds, self._bytes = seconds, tokens * BYTES_PER_TOKEN
        self._clock = clock
        self._on_delta = on_delta
        self._passed: Limit | None = None
        self._waiting: asyncio.Timeout | None = None

    def hear(self, delta: Delta) -> None:
        if self._bytes < 0:  # only now, so that a response that came in one piece is kept
            self._passed = "max_tokens"
        self._bytes -= len(utf8(delta.text))
        if self._on_delta is not None:
            self._on_delta(delta)

    async def watch(self, stream: AsyncGenerator[Json, None]) -> AsyncGenerator[Json, None]:
        is_timed = self._seconds < math.inf
        timer = self._clock.call_later(self._seconds, self._expire) if is_timed else None
        try:
            async with aclosing(stream):
                while self._passed is None:
                    async with asyncio.timeout(None) as self._waiting:
                        event = await anext(stream, None)
                    self._waiting = None
                    if event is None:
                        return
                    yield event
        except TimeoutError:
            if self._passed is None:
                raise
        finally:
            self._waiting = None
            if timer is not None:
                timer.cancel()
        self.reached = self._passed
        yield CUT

    def _expire(self) -> None:
        self._passed = "max_seconds"
        if self._waiting is not None and not self._waiting.expired():
            self._waiting.reschedule(0)
