"""A model turn that a test writes."""

import json
import os
from collections.abc import AsyncIterator, Mapping
from typing import Any

from toolrail.core.clock import Clock
from toolrail.core.result import Json
from toolrail.dialects import Dialect, Usage
from toolrail.testing.wire import WIRES, Wire, WireCall

Arguments = Mapping[str, Any] | str
ScriptedCall = tuple[str, Arguments] | tuple[str, Arguments, str]

FRAGMENT = 8
"""Characters in each piece of a stream: about two tokens."""


class ScriptedTurn:
    """What a model says and calls in one turn, in any provider's format.

    Its ids are the same each time it is rendered, so rendering it twice is the same turn twice.

    Args:
        calls: Each `(name, arguments)` or `(name, arguments, id)`. Arguments given as text
            are sent as they are, faults included.
        text: What the model says before its calls.
        reasoning: What it thinks before that.
        usage: The tokens that the provider reports.
        id: The response's id. Like a call's, it is random by default.
        cut: The token limit ends the turn halfway through the last call's arguments.
        error: The stream ends with this error from the provider, in place of its normal end.
    """

    def __init__(
        self,
        *calls: ScriptedCall,
        text: str = "",
        reasoning: str = "",
        usage: Usage | None = None,
        id: str | None = None,
        cut: bool = False,
        error: str | None = None,
    ) -> None:
        for call in calls:
            if not isinstance(call, tuple | list) or len(call) not in (2, 3):
                raise TypeError(
                    f"A call is (name, arguments) or (name, arguments, id), got {call!r:.80}."
                )
        self._calls = [
            (name, arguments if isinstance(arguments, str) else _json(arguments), given_id)
            for name, arguments, *given_id in calls
        ]
        self._text = text
        self._reasoning = reasoning
        self._usage = usage
        self._id = id
        self._cut = cut
        self._error = error
        self._random_id = os.urandom(12).hex()

    def body(self, dialect: Dialect = "openai-chat") -> Json:
        """The response to a request that does not stream."""
        if self._error:
            raise ValueError("Only a stream can end in an error. Use events() or stream().")
        return self.wire(dialect).body()

    def events(self, dialect: Dialect = "openai-chat", *, fragment: int = FRAGMENT) -> list[Json]:
        """The stream's events, with text and arguments in pieces of `fragment` characters."""
        if fragment < 1:
            raise ValueError(f"fragment must be at least 1, got {fragment!r}.")
        return list(self.wire(dialect).events(fragment))

    async def stream(
        self,
        dialect: Dialect = "openai-chat",
        *,
        fragment: int = FRAGMENT,
        delay: float = 0,
        clock: Clock | None = None,
    ) -> AsyncIterator[Json]:
        """The same events, each after `delay` seconds on `clock`."""
        # With no delay, the real clock only yields to the loop; a fake one would have to be moved.
        sleep = (clock if clock and delay else Clock()).sleep
        for event in self.events(dialect, fragment=fragment):
            await sleep(delay)
            yield event

    def wire(self, dialect: Dialect, *, fresh: bool = False) -> Wire:
        """The turn, ready to render. With `fresh`, its random ids are drawn anew."""
        if dialect not in WIRES:
            raise ValueError(f"Unknown dialect {dialect!r}. Use one of: {', '.join(WIRES)}.")
        wire, random_id = WIRES[dialect], os.urandom(12).hex() if fresh else self._random_id
        calls = []
        for position, (name, text, given_id) in enumerate(self._calls):
            id = given_id[0] if given_id else f"{wire.call_prefix}{position}{random_id}"
            cut = self._cut and position == len(self._calls) - 1
            calls.append(WireCall(id, name, text[: len(text) // 2] if cut else text, cut))
        id = wire.response_prefix + random_id if self._id is None else self._id
        return wire(id, self._text, calls, self._cut, self._error, self._reasoning, self._usage)


def _json(arguments: Mapping[str, Any]) -> str:
    return json.dumps(dict(arguments), ensure_ascii=False)
