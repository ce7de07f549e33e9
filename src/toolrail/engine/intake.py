"""Takes in a model's response, in whichever form it comes, and gives back a closed reader."""

import logging
import sys
from collections.abc import AsyncIterable, Callable, Iterable
from contextlib import aclosing, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from toolrail import dialects
from toolrail.core import faults
from toolrail.core.errors import Refusal
from toolrail.core.limits import Limits
from toolrail.dialects import Dialect, ModelCall, Reader
from toolrail.engine import pump

if TYPE_CHECKING:
    from toolrail.engine.deltas import Delta, Watcher

log = logging.getLogger("toolrail")

UNTOLD_EVENTS = 1000
"""How many events may pass before one of them shows the dialect."""


class Intake:
    """`on_calls` hears of the calls so far whenever a live stream changes them."""

    _take: Callable[[Any], bool]
    """Feeds the reader, once there is one."""
    reasoning: list[str] | None = None
    """If it is set, it collects the pieces of the model's reasoning."""

    def __init__(
        self,
        dialect: Dialect | None,
        limits: Limits,
        on_calls: Callable[[list[ModelCall]], None],
        on_delta: "Callable[[Delta], object] | None" = None,
    ) -> None:
        self.too_large: str | None = None
        self._dialect = dialect
        self._limits = limits
        self._on_calls = on_calls
        self._reader: Reader | None = None
        self._held: list[Any] = []
        self._watcher: Watcher | None = None
        if on_delta is not None:
            from toolrail.engine import deltas

            self._watcher = deltas.Watcher(on_delta, limits.turn_calls)

    async def read(self, response: Any) -> Reader:
        if isinstance(response, bytes) or (isinstance(response, str) and self._dialect != "text"):
            raise TypeError("respond() takes decoded data, not text. Parse the JSON first.")
        try:
            if dialects.is_body(response):
                reader = self._read_body(response)
            else:
                await self._read_stream(response)
                reader = self._reader or self._guess()
                reader.close()
        except Refusal as refusal:
            reader = self._break_off(refusal.message)
            self.too_large = refusal.message
        except Exception as error:
            if self._reader is None or not self._reader.calls:
                raise  # there is no call whose result could carry the failure
            reference = faults.report("The model's stream broke off", error)
            reader = self._break_off(f"The stream broke off (reference {reference}).")
        if self.too_large:
            for call in reader.calls:
                call.arguments = ""  # so that it is neither stored nor sent back
        if self._watcher is not None:
            self._watcher.close(reader)
        if reader.error:
            log.warning("The model's response ended with an error: %s", reader.error)
        return reader

    def _read_body(self, body: Any) -> Reader:
        hear = self._hearer()
        try:
            return dialects.read(body, self._dialect, self._limits, hear)
        except Refusal:
            # It is in memory already, and each of its calls needs an answer.
            self._reader = dialects.read(body, self._dialect, Limits(turn_bytes=sys.maxsize))
            raise

    async def _read_stream(self, stream: Any) -> None:
        if isinstance(stream, list | tuple):
            self._feed(stream)
        elif isinstance(stream, AsyncIterable):
            feed: Callable[[Any], bool] = self._feed_first
            try:
                async for event in stream:
                    if feed(event) and self._reader is not None:
                        feed = self._take
                        self._on_calls(self._reader.calls)
            except Refusal:
                await _hang_up(stream)
                raise
        else:
            async with aclosing(pump.batches(stream)) as batches:
                async for batch in batches:
                    if self._feed(batch) and self._reader is not None:
                        self._on_calls(self._reader.calls)

    def _feed(self, events: Iterable[Any]) -> bool:
        remaining = iter(events)
        opened = self._reader is None and any(map(self._feed_first, remaining))
        return self._reader is not None and (sum(map(self._take, remaining)) > 0 or opened)

    def _feed_first(self, event: Any) -> bool:
        """Hold events until one shows the dialect. Returns whether that has happened."""
        self._held.append(event)
        reader = dialects.open_stream(event, self._dialect, self._limits)
        if reader is None:
            if len(self._held) > UNTOLD_EVENTS:
                raise _untold()
            return False
        self._begin(reader)
        return True

    def _begin(self, reader: Reader) -> None:
        self._reader, self._take = reader, reader.feed
        if self._watcher is not None:
            self._take = partial(self._watcher.feed, reader)
        reader.on_delta = self._hearer()
        self._feed(self._held)

    def _hearer(self) -> Callable[[str, str], None] | None:
        watch, reasoning = self._watcher.hear if self._watcher else None, self.reasoning
        if reasoning is None:
            return watch

        def hear(kind: str, text: str) -> None:
            if kind == "reasoning":
                reasoning.append(text)
            if watch is not None:
                watch(kind, text)

        return hear

    def _guess(self) -> Reader:
        """No event showed the dialect. That is fine for an empty stream or a bare error."""
        reader = self._any_reader()
        self._begin(reader)
        if self._held and reader.error is None:
            raise _untold()
        return reader

    def _break_off(self, why: str) -> Reader:
        reader = self._reader or self._any_reader()
        reader.error = reader.error or why
        reader.close(broken=True)
        return reader

    def _any_reader(self) -> Reader:
        return dialects.empty_reader(self._dialect or "openai-chat", self._limits)


async def _hang_up(stream: Any) -> None:
    """Close a stream that will not be read to its end, so that the model stops writing."""
    with suppress(Exception):
        await (stream.aclose() if hasattr(stream, "aclose") else stream.close())


def _untold() -> ValueError:
    return ValueError(
        "These events are not a stream of any known dialect. Pass each event as a decoded dict "
        "or an SDK object, from OpenAI Chat, OpenAI Responses, Anthropic or Gemini."
    )
