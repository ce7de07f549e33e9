"""The JSON objects in a file of JSON, JSON Lines or server-sent events, each with its line."""

import json
import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from toolrail.core.result import Json
from toolrail.dialects import sse

_FIRST_RECORD = re.compile(r"^[ \t]*(?:(data:|event:)|[{\[])", re.MULTILINE)
_TOKEN = re.compile(r"\[DONE\]|[^\s,]")
_INDENT = re.compile(r"[ \t]*")
_UNDECODED = re.compile("[\udc80-\udcff]")
_NOT_UTF8 = "the text is not UTF-8. Save the file as UTF-8."
_decode = json.JSONDecoder().raw_decode


class Record(NamedTuple):
    line: int
    value: Json


class Problem(NamedTuple):
    line: int
    cause: str


Item = Record | Problem | None
"""None is a border that no stream crosses: `[DONE]`, or either end of an array."""


def records(data: bytes) -> Iterator[Item]:
    try:
        text = data.decode(json.detect_encoding(data), "surrogateescape")
    except UnicodeDecodeError:
        return iter([Problem(1, _NOT_UTF8)])
    text = re.sub(r"\r+\n?", "\n", text)
    first = _FIRST_RECORD.search(text)
    return _sse_records(text) if first and first[1] else _json_records(text)


def _json_records(text: str) -> Iterator[Item]:
    """Arrays are opened here, not by the parser, so that one bad item spares the others."""
    line, start, end = 1, 0, 0
    while token := _TOKEN.search(text, end):
        line += text.count("\n", start, token.start())
        start, end = token.span()
        if token[0] in ("[", "]", "[DONE]"):
            yield None
            continue
        try:
            value, end = _decode(text, start)
        except (ValueError, RecursionError):
            value = None
        if isinstance(value, dict) and not _UNDECODED.search(text, start, end):
            yield Record(line, value)
        else:
            end = end if isinstance(value, dict) else _next_record(text, start)
            yield _problem(line, text[start:end].rstrip())


def _next_record(text: str, start: int) -> int:
    """Where the next line begins that is not inside the record at `start`."""
    indent = _INDENT.match(text, text.rfind("\n", 0, start) + 1)
    depth = len(indent[0]) if indent else 0
    found = re.compile(rf'\n[ \t]{{0,{depth}}}[^\s"}}\]]').search(text, start)
    return found.start() if found else len(text)


def _sse_records(text: str) -> Iterator[Item]:
    numbered = enumerate((line.lstrip(" \t") for line in text.split("\n")), 1)
    for _, group in groupby(numbered, key=lambda pair: bool(pair[1])):
        block = list(group)
        # Other lines are comments, other fields or HTTP headers, unless they look like lost data.
        data = [(n, line) for n, line in block if line.startswith("data:") or _is_stray(line)]
        lines = [line for _, line in block]
        if data and not any(map(_is_stray, lines)) and (event := _event(lines)):
            yield Record(data[0][0], event)
            continue
        for number, line in data:  # which also reads a stream that has lost its blank lines
            payload = line.removeprefix("data:").strip()
            if payload == "[DONE]":
                yield None
            elif (event := _event([line])) is not None:
                yield Record(number, event)
            elif payload:
                yield _problem(number, payload)


def _is_stray(line: str) -> bool:
    return '{"' in line and not line.startswith(("data:", ":"))


def _event(lines: list[str]) -> Json | None:
    return None if any(map(_UNDECODED.search, lines)) else next(sse.events(lines), None)


def _problem(line: int, text: str) -> Problem:
    if undecoded := _UNDECODED.search(text):
        return Problem(line + text.count("\n", 0, undecoded.start()), _NOT_UTF8)
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        near = text[error.pos :].partition("\n")[0][:30]
        place = f"at {near!r}" if near else "at its end"
        return Problem(line + error.lineno - 1, f"not valid JSON: {cause} {place}.")
    except (ValueError, RecursionError):
        return Problem(line, "the JSON is nested too deeply, or has a number that is too long.")
    expected = "a line that begins with `data:`" if isinstance(value, dict) else "a JSON object"
    return Problem(line, f"expected {expected}, got {text[:30]!r}.")
