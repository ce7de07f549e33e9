"""Calls the functions that users give to policies: predicates, resolvers, summaries."""

import asyncio
import inspect
import os
import threading
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from typing import Any
from weakref import WeakValueDictionary

from toolrail.core import threads
from toolrail.core.clock import Clock
from toolrail.core.slots import Slots
from toolrail.core.tasks import resolve, spawn, stop
from toolrail.core.tool import is_async

MAX_THREADS = 64
"""Threads that one function may hold, stuck ones included."""


class _Threads:
    """The slots of each function that is in use, so that a stuck one starves no other."""

    def __init__(self) -> None:
        self.reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._slots: WeakValueDictionary[int, Slots] = WeakValueDictionary()

    def of(self, function: object) -> Slots:
        with self._lock:
            return self._slots.setdefault(id(function), Slots(MAX_THREADS))

    def busy(self) -> bool:
        with self._lock:
            return any(slots.used for slots in self._slots.values())


on_threads = _Threads()


async def invoke(
    function: Callable[..., Any], *args: Any, clock: Clock, seconds: float, blocks: bool = False
) -> Any:
    """Call a sync or async function with as many of `args` as it takes.

    An async one gets a task of its own. A sync one runs inline or, if it `blocks`, on a thread.

    Raises:
        TimeoutError: It gave no answer within `seconds`.
    """
    args = args[: positional_count(function)]
    threaded = blocks and not is_async(function)
    value = _on_thread(function, args, clock, seconds) if threaded else function(*args)
    if not inspect.isawaitable(value):
        return value
    task = spawn(_await(value))
    try:
        if not task.done() and not await clock.wait(task, seconds):
            raise TimeoutError(f"{function!r} gave no answer within {seconds:g} s.")
    finally:
        await stop([task])
    if task.cancelled():  # by itself, which is its failure and not the caller's
        raise RuntimeError(f"{function!r} was cancelled.")
    return task.result()


def positional_count(function: Callable[..., Any]) -> int | None:
    """How many positional arguments it needs, or None if it takes any number."""
    try:
        return _remembered_count(function)
    except TypeError:  # not hashable
        return _count(function)


def _count(function: Callable[..., Any]) -> int | None:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a built-in such as `int`
        return 1
    if any(p.kind is p.VAR_POSITIONAL for p in parameters):
        return None
    positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    # An optional one, as in `lambda args, limit=limit: ...`, is not ours to fill.
    return max(sum(p.default is p.empty for p in positional), min(len(positional), 1))


_remembered_count = lru_cache(maxsize=1024)(_count)


async def _on_thread(
    function: Callable[..., Any], args: tuple[Any, ...], clock: Clock, seconds: float
) -> Any:
    slots = on_threads.of(function)
    if not slots.try_acquire() and not await slots.acquire(seconds, clock):
        raise TimeoutError(f"{function!r} is still busy with earlier calls.")
    ended: asyncio.Future[threads.Outcome] = asyncio.get_running_loop().create_future()

    def end(outcome: threads.Outcome) -> None:
        resolve(ended, outcome)
        slots.release()

    threads.submit(partial(function, *args), {}, end)
    value, error = await ended
    if error is not None:
        raise error if isinstance(error, Exception) else RuntimeError(f"It raised {error!r}.")
    return await value if inspect.isawaitable(value) else value


async def _await(awaitable: Awaitable[Any]) -> Any:
    return await awaitable
