"""Decoding server-sent events."""

import json
import re
from collections.abc import Iterable, Iterator

from toolrail.core.result import Json

_LINE_END = re.compile(r"\r\n|\r|\n")


def events(text_lines: Iterable[str]) -> Iterator[Json]:
    """The JSON object in each event's data, given lines with or without their line ends.

    Data that is not a JSON object, such as `[DONE]` or an event that was cut off, is skipped.
    Unlike a browser, this keeps a last event that lacks its blank line, as saved files often do.
    """
    data: list[str] = []
    name = ""
    for line in _lines(text_lines):
        field, _, value = line.partition(":")
        if field == "data":
            data.append(value.removeprefix(" "))
        elif field == "event":
            name = value.removeprefix(" ")
        elif not line:
            if data and (event := _decode(name, "\n".join(data))) is not None:
                yield event
            data, name = [], ""


def _lines(text_lines: Iterable[str]) -> Iterator[str]:
    for number, text in enumerate(text_lines):
        if number == 0:
            text = text.removeprefix("\ufeff")
        yield from _LINE_END.split(text.removesuffix("\n").removesuffix("\r"))
    yield ""


def _decode(name: str, data: str) -> Json | None:
    try:
        # Not jiter: it refuses half a surrogate pair, which a fragment may well end in.
        event = json.loads(data)
    except (ValueError, RecursionError):
        event = None
    if name == "error" and not (isinstance(event, dict) and {"error", "type"} & event.keys()):
        return {"error": event or data}
    return event if isinstance(event, dict) else None
