"""Calls the functions that users give to policies: predicates, resolvers, summaries."""

import inspect
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any

from toolrail.core.clock import Clock
from toolrail.core.tasks import spawn, stop


async def invoke(function: Callable[..., Any], *args: Any, clock: Clock, seconds: float) -> Any:
    """Call a sync or async function with as many of `args` as it takes.

    A sync one runs inline, so it must be quick. An async one gets a task of its own.

    Raises:
        TimeoutError: It gave no answer within `seconds`.
    """
    value = function(*args[: positional_count(function)])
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


async def _await(awaitable: Awaitable[Any]) -> Any:
    return await awaitable
