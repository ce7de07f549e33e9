"""A value that a call offers to its session's later calls."""

import math
import re
from typing import NamedTuple

from toolrail.core.call import Call

PREFIX = "ctx_"
NAME = r"[\w-]{1,100}"


class Remembered(NamedTuple):
    name: str
    """As a reference names it, such as "ctx_city"."""
    text: str
    """JSON."""
    ttl: float | None
    private: bool
    priority: float
    attempt: int = 0
    """The attempt of the tool that made it, or 0 if a policy did."""
    arguments: str | None = None
    """For a declared source: those of the call, which pair it with a later one."""


def entry_name(name: str) -> str:
    if not (isinstance(name, str) and re.fullmatch(NAME, name)):
        raise ValueError(f"An entry's name is letters, digits, '_' and '-', got {name!r:.80}.")
    return name if name.startswith(PREFIX) else PREFIX + name


def checked_ttl(ttl: float | None) -> float | None:
    if ttl is not None and not (isinstance(ttl, int | float) and 0 < ttl < math.inf):
        raise ValueError(f"An entry's ttl is a number of seconds above zero, got {ttl!r}.")
    return ttl


def offer(call: Call, entry: Remembered) -> None:
    """It counts only if the call succeeds and its result is kept."""
    call.remembered += (entry,)
    if call.turn is not None:
        call.turn.shared[Remembered] = True  # so that other turns need not look at their calls
