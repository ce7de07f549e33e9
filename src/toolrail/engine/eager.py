"""Overlaps coroutines, and gives a task only to those that turn out to wait.

Python 3.12 has eager tasks. On 3.11 a task for each call costs more than all its checks, so the
first steps are taken here. That is sound only for code that never asks which task it is in, as
`asyncio.timeout` does. So it is for built-in policies alone: tools, users' policies and async
callbacks always run in a task of their own.
"""

import asyncio
import sys
from collections.abc import Coroutine, Generator
from typing import Any, TypeVar

T = TypeVar("T")

NEEDED = sys.version_info < (3, 12)


class Begun(Coroutine[Any, Any, T]):
    """A coroutine that has been stepped as far as `awaited`, ready for a task to take over."""

    def __init__(self, coroutine: Coroutine[Any, Any, T], awaited: Any) -> None:
        self._coroutine = coroutine
        self._awaited = awaited

    def send(self, value: None, /) -> Any:
        awaited, self._awaited = self._awaited, None
        if awaited is None:
            return self._coroutine.send(None)
        awaited._asyncio_future_blocking = True  # as the `await` that yielded it had set it
        return awaited

    def throw(self, *error: Any) -> Any:
        awaited, self._awaited = self._awaited, None
        if awaited is not None:
            awaited.cancel()  # as its task would have done
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, None, T]:
        raise TypeError("Hand it to a task.")


def in_task(coroutine: Coroutine[Any, Any, T], awaited: Any) -> asyncio.Task[T]:
    return asyncio.Task(Begun(coroutine, awaited))
