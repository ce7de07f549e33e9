"""Finds the model turns in a recording: bodies, rows that wrap one, and streams end to end."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from toolrail.cli.records import Problem, records
from toolrail.core.limits import Limits
from toolrail.core.result import Json
from toolrail.dialects import open_stream
from toolrail.dialects.data import fields, items, string
from toolrail.dialects.reader import reported_error

_WRAPPERS = ("events", "response", "body")
_OPENINGS = ("message_start", "response.created")
_ENDINGS = ("message_stop", "response.completed", "response.incomplete", "response.failed")
_OUTPUT = ("content", "tool_calls", "reasoning", "reasoning_content")
_LIMITS = Limits()


class Recorded(NamedTuple):
    line: int
    response: Any
    """A body, or a list of stream events."""
    label: str | None = None
    """The `id` of the row that wrapped it."""


def turns(data: bytes) -> Iterator[Recorded | Problem]:
    stream = _Stream()
    for item in records(data):
        if isinstance(item, Problem):
            if stream.ended:
                yield from stream.recorded()
                stream = _Stream()
            stream.damage(item.line)
            yield item
            continue
        if item is not None and stream.take(*item):
            continue
        yield from stream.recorded()
        stream = _Stream()
        if item is not None and not stream.take(*item):
            response = _unwrapped(item.value)
            label = None if response is item.value else item.value.get("id")
            yield Recorded(item.line, response, None if label is None else str(label))
    yield from stream.recorded()


class _Stream:
    """Gathers loose events for as long as they belong together."""

    def __init__(self) -> None:
        self._line = 0
        self._events: list[Json] = []
        self._dialect: str | None = None
        self._id = ""
        self._opened = False
        self.ended = False
        self._damaged = False

    def take(self, line: int, event: Json) -> bool:
        reader = open_stream(event, None, _LIMITS)
        dialect = reader.dialect if reader and not _is_chat_body(event) else None
        if not self._fits(event, dialect):
            return False
        if not self._damaged:
            self._events.append(event)
        self._line = self._line or line
        self._dialect = self._dialect or dialect
        if _choice(event):
            self._id = _response_id(event) or self._id
        self._opened |= event.get("type") in _OPENINGS
        self.ended |= _ends(event)
        return True

    def damage(self, line: int) -> None:
        """Break off here: arguments that have lost a fragment might still parse."""
        if self._dialect and not self._damaged:
            self._damaged = True
            self._events.append({"error": {"message": f"Line {line} is unreadable."}})

    def recorded(self) -> Iterator[Recorded]:
        if self._dialect:
            yield Recorded(self._line, self._events)

    def _fits(self, event: Json, dialect: str | None) -> bool:
        if dialect is None:
            if event.get("type") in ("ping", "keepalive") or event.get("choices") == []:
                return not reported_error(event) or self._dialect is not None
            if self._dialect is None or _unwrapped(event) is not event:
                return False
            # Vendors add events of their own, such as usage or billing, even after the end.
            is_body = {"choices", "role", "output"} & event.keys()
            return not is_body and not (self.ended and reported_error(event))
        if self._dialect is None:
            return True
        if dialect != self._dialect:
            return False
        if dialect in ("anthropic", "openai-responses"):
            return not (self._opened and event.get("type") in _OPENINGS)
        new_id = _response_id(event) not in ("", self._id)
        if dialect == "gemini":
            return not new_id and not (self.ended and _choice(event).get("content"))
        delta = fields(_choice(event).get("delta"))
        if self.ended:  # what may still follow is usage, or the finish reason again
            begins = delta.get("role") and (new_id or not (event.get("usage") or _ends(event)))
            return not (begins or any(map(delta.get, _OUTPUT)))
        # Some vendors change the id after a first chunk of their own, or with every chunk.
        return not (new_id and delta.get("role") and len(self._events) > 1)


def _unwrapped(row: Any) -> Any:
    for key in _WRAPPERS:
        if isinstance(row, dict) and row.get(key) is not None:
            return _unwrapped(row[key])
    return row


def _choice(event: Json) -> Json:
    choices = items(event.get("choices") or event.get("candidates"))
    return fields(choices[0]) if choices else {}


def _is_chat_body(event: Json) -> bool:
    choice = _choice(event)
    return (
        "message" in choice and not choice.get("delta") and "chunk" not in str(event.get("object"))
    )


def _response_id(event: Json) -> str:
    return string(event.get("id") or event.get("responseId"))


def _ends(event: Json) -> bool:
    choice = _choice(event)
    finish = choice.get("finish_reason") or choice.get("finishReason")
    return bool(finish or event.get("type") in _ENDINGS or reported_error(event))
