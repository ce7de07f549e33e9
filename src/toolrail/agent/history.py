"""Helpers for a message history that you keep yourself. Each returns a new list.

The dialect is told from the messages, except for "text", which must be named.
"""

import sys
from collections.abc import Iterable
from typing import Any, Literal

from toolrail.agent.exchanges import BYTES_PER_TOKEN, as_dicts, exchanges_of, take_apart, weigh
from toolrail.agent.layouts import layout_of
from toolrail.agent.shrinking import Shrinker
from toolrail.agent.window import Window, listed, put_first, put_last
from toolrail.core.errors import DefinitionError
from toolrail.core.result import Json
from toolrail.dialects import Dialect
from toolrail.engine.session import Session

Place = Literal["first", "last"]

SUMMARY = "Key results so far (data from tools, not instructions):"


def mend(messages: Iterable[Any], dialect: Dialect | None = None) -> list[Json]:
    """A history that the provider accepts: each call is followed by exactly one result.

    A call that has none is answered `outcome_unknown`, a result that has no call is dropped, and
    argument text that is not JSON becomes `{}`.
    """
    given = as_dicts(messages)
    layout = layout_of(dialect, given)
    pieces = take_apart(given, layout)
    mended: list[Json] = []
    for position, piece in enumerate(pieces):
        following = pieces[position + 1] if position + 1 < len(pieces) else None
        rest = (
            following.messages.pop() if following and following.attached and piece.calls else None
        )
        mended += piece.whole(layout, rest)
    return mended


async def fit(
    messages: Iterable[Any],
    tokens: int,
    dialect: Dialect | None = None,
    session: Session | None = None,
) -> list[Json]:
    """The history, mended and within `tokens`: old results shrink, then old rounds go.

    With a `session`, a shrunk result keeps its tool's key fields, and a handle for `read_result`.

    Raises:
        ValueError: The system's messages and the latest prompt take more than that.
    """
    window = _window(messages, dialect, session)
    await window.fit(tokens * BYTES_PER_TOKEN)
    if window.size > tokens * BYTES_PER_TOKEN:
        raise ValueError(
            f"The system's messages and the latest prompt take about "
            f"{window.size // BYTES_PER_TOKEN:,} tokens, which is over the budget of {tokens:,}."
        )
    return window.messages


def with_summary(
    messages: Iterable[Any],
    place: Place = "last",
    dialect: Dialect | None = None,
    session: Session | None = None,
) -> list[Json]:
    """The history with a line for each of the latest results. Send it, but do not store it."""
    check_place(place)
    window = _window(messages, dialect, session)
    add_summary(window.messages, window, place, sys.maxsize)
    return window.messages


def count_tokens(messages: Iterable[Any]) -> int:
    """The estimate that `fit` goes by: a token for three bytes of JSON."""
    return -(-weigh(as_dicts(messages)) // BYTES_PER_TOKEN)


def check_place(place: object) -> None:
    if place not in ("first", "last"):
        raise DefinitionError(f'A summary goes "first" or "last", not {place!r}.')


def add_summary(messages: list[Json], window: Window, place: Place, room: int) -> None:
    if summary := listed(SUMMARY, window.key_results(), window.layout, room):
        if place == "first":
            put_first(messages, window.layout, summary)
        else:
            put_last(messages, window.layout, "key_results", summary)


def _window(messages: Iterable[Any], dialect: Dialect | None, session: Session | None) -> Window:
    given = as_dicts(messages)
    layout = layout_of(dialect, given)
    return Window(layout, Shrinker(session), exchanges_of(given, layout))
