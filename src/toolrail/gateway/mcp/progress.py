"""A call's `ctx.progress` as MCP notifications."""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from jiter import to_json

from toolrail.core.result import Json
from toolrail.dialects.data import sendable
from toolrail.gateway.mcp.messages import RequestId

BACKLOG = 64
"""Reports kept for a client that is behind. Past this, the oldest are dropped."""
MESSAGE_CHARACTERS = 1000


class Reports:
    """Any thread may add one. `ready` is then called on the loop, and may `take` them."""

    def __init__(self, token: RequestId, ready: Callable[["Reports"], object]) -> None:
        self._token = token
        self._ready: Callable[[Reports], object] | None = ready
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[tuple[object, object, object]] = deque(maxlen=BACKLOG)
        self._announced = False
        self._counted = False
        self._last: float | None = None

    def add(self, message: str | None, done: float | None, total: float | None) -> None:
        self._waiting.append((message, done, total))
        if self._ready is not None and not self._announced:
            self._announced = True
            with suppress(RuntimeError):  # a write may outlive the loop
                self._loop.call_soon_threadsafe(self._announce)

    def close(self) -> None:
        """Announce no more. No report may follow its call's answer."""
        self._ready = None

    def take(self) -> list[bytes]:
        self._announced = False
        return [self._notification(*self._waiting.popleft()) for _ in range(len(self._waiting))]

    def _announce(self) -> None:
        if self._ready is not None:
            self._ready(self)

    def _notification(self, message: object, done: object, total: object) -> bytes:
        params: Json = {"progressToken": self._token, "progress": self._advance(_number(done))}
        if self._counted and (whole := _number(total)) is not None:
            params["total"] = whole
        if message is not None:
            params["message"] = sendable(str(message)[:MESSAGE_CHARACTERS])
        return to_json({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})

    def _advance(self, done: float | None) -> float:
        """The protocol wants it to rise each time, even after a retry or with words alone."""
        self._counted |= done is not None
        if done is None:
            done = 0 if self._counted else (self._last or 0) + 1
        if self._last is not None and done <= self._last:
            done = math.nextafter(self._last, math.inf)
        self._last = done
        return done


def _number(value: object) -> float | None:
    with suppress(TypeError, ValueError, OverflowError):
        if value is not None and math.isfinite(number := float(value)):  # type: ignore[arg-type]
            return number
    return None
