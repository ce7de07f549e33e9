"""Long work on the event loop, in slices, so that calls go on meanwhile."""

import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from toolrail.core.tasks import pause

A = TypeVar("A")
B = TypeVar("B")

SLICE_SECONDS = 0.002


async def paced(make: Callable[[A], B], items: Iterable[A]) -> list[B]:
    """A thread would do worse: the loop would wait 5 ms for the interpreter at each I/O."""
    made, until = [], time.monotonic() + SLICE_SECONDS
    for item in items:
        made.append(make(item))
        if time.monotonic() >= until:
            await pause()
            until = time.monotonic() + SLICE_SECONDS
    return made
