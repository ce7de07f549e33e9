"""Reports a response as it is being written: its text, its reasoning and its calls' arguments."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from toolrail.core import faults
from toolrail.core.result import Json
from toolrail.dialects import ModelCall, Reader
from toolrail.dialects.calls import StreamedCall, as_text
from toolrail.engine.growing import GrowingArguments


@dataclass(slots=True)
class TextDelta:
    text: str


@dataclass(slots=True)
class ReasoningDelta:
    text: str


class _Fragments:
    """A call's argument text, which is parsed only as far as somebody has looked."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self._parsed = 0
        self._growing = GrowingArguments()

    def up_to(self, count: int) -> Json:
        while self._parsed < count:
            self._growing.add(self.texts[self._parsed])
            self._parsed += 1
        return self._growing.value


@dataclass(slots=True)
class ArgumentsDelta:
    """More of a call's arguments. They are unchecked, and the call may never run."""

    call_id: str
    name: str
    text: str
    _fragments: _Fragments = field(repr=False)
    _count: int = field(repr=False)

    @property
    def arguments(self) -> Json:
        """All so far. It is one dict that the call's later deltas fill, so copy it to keep it."""
        return self._fragments.up_to(self._count)


Delta = TextDelta | ReasoningDelta | ArgumentsDelta


class Watcher:
    def __init__(self, on_delta: Callable[[Delta], object], most_calls: int) -> None:
        self._most_calls = most_calls
        """Later calls never run, and following them would take time for each pair of calls."""
        self._on_delta: Callable[[Delta], object] | None = on_delta
        self._fragments: dict[ModelCall, _Fragments] = {}
        self._latest: ModelCall | None = None

    def hear(self, kind: str, text: str) -> None:
        """For `Reader.on_delta`."""
        self._tell(TextDelta(text) if kind == "text" else ReasoningDelta(text))

    def feed(self, reader: Reader, event: Any) -> bool:
        """Like `Reader.feed`."""
        changed = reader.feed(event)
        if self._latest is None or not self._report_growth(self._latest) or changed:
            for call in reader.calls[: self._most_calls]:
                self._report_growth(call)
        return changed

    def close(self, reader: Reader) -> None:
        """Report the arguments that did not come in pieces."""
        for call in reader.calls[: self._most_calls]:
            if not self._report_growth(call) and call not in self._fragments and not call.blank:
                self._report(call, as_text(call.arguments))

    def _report_growth(self, call: ModelCall) -> bool:
        if not isinstance(call, StreamedCall):
            return False
        known = self._fragments.get(call)
        fresh = call.pieces[len(known.texts) if known else 0 :]
        for text in fresh:
            self._report(call, text)
        return bool(fresh)

    def _report(self, call: ModelCall, text: str) -> None:
        fragments = self._fragments.get(call) or self._fragments.setdefault(call, _Fragments())
        fragments.texts.append(text)
        self._latest = call
        self._tell(ArgumentsDelta(call.id, call.name, text, fragments, len(fragments.texts)))

    def _tell(self, delta: Delta) -> None:
        try:
            if self._on_delta is not None:
                self._on_delta(delta)
        except Exception as error:  # a display must not cost the turn
            self._on_delta = None
            faults.report("on_delta raised, and hears no more of this turn", error)
