"""Calls the functions that users give to policies: predicates, resolvers, summaries."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from functools import lru_cache, partial
from typing import Any

from toolrail.core import threads
from toolrail.core.clock import Clock
from toolrail.core.tasks import resolve, spawn, stop
from toolrail.core.tool import is_async


async def invoke(
    function: Callable[..., Any], *args: Any, clock: Clock, seconds: float, blocks: bool = False
) -> Any:
    """Call a sync or async function with as many of `args` as it takes.

    An async one gets a task of its own. A sync one runs inline or, if it `blocks`, on a thread.

    Raises:
        TimeoutError: It gave no answer within `seconds`.
    """
    args = args[: positional_count(function)]
    value = _on_thread(function, args) if blocks and not is_async(function) else function(*args)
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


async def _on_thread(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    ended: asyncio.Future[threads.Outcome] = asyncio.get_running_loop().create_future()
    work = partial(copy_context().run, threads.outcome_of, partial(function, *args), {})
    threads.submit(work, partial(resolve, ended))
    value, error = await ended
    if error is not None:
        raise error if isinstance(error, Exception) else RuntimeError(f"It raised {error!r}.")
    return await value if inspect.isawaitable(value) else value


async def _await(awaitable: Awaitable[Any]) -> Any:
    return await awaitable
