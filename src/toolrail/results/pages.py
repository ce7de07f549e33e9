"""One page of a value, or of the places where some text occurs in it."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from toolrail.core.errors import ToolError
from toolrail.core.result import Json
from toolrail.results.cut import KEY_CHARACTERS, LEAST_ROOM, cut, longest_start, size
from toolrail.results.data import dump, parse

AROUND_MATCH = 60
"""Characters shown on each side."""
MAX_MATCHES = 10_000


def page(value: Any, path: str, offset: int, limit: int | None, room: int) -> Json:
    """Whole items, keys or characters from `offset` on. Its JSON takes at most `room`."""
    if not isinstance(value, list | dict | str):
        return {"result": parse(cut(value, room - len('{"result":}')))}
    total = len(value)
    unit = {list: "items", dict: "keys", str: "characters"}[type(value)]
    if offset and offset >= total:
        raise ToolError(f"There are only {total} {unit}.", "Use a lower offset; the first is 0.")
    stop = total if limit is None else min(offset + limit, total)
    head: Json = {f"total_{unit}": total, "offset": offset}
    free = room - len(dump(head | _going_on(total, True) | {"result": 0}))
    if isinstance(value, str):
        text = value[offset : min(stop, offset + free)]
        shown: Any = text[: longest_start(text, free)]
    elif isinstance(value, list):
        shown = _fitting(islice(value, offset, stop), free)
    else:
        shown = dict(_fitting(islice(value.items(), offset, stop), free))
    if shown or not total:
        end = offset + len(shown)
        return head | _going_on(end, end < total) | {"result": shown}
    return _one_cut(value, path, offset, head, room)


def matches(value: Any, path: str, text: str, offset: int, limit: int | None, room: int) -> Json:
    """Where `text` occurs in keys and values, whatever its case."""
    found = list(islice(_search(value, path, re.compile(re.escape(text), re.I)), MAX_MATCHES + 1))
    total = min(len(found), MAX_MATCHES)
    head: Json = {"total_matches" if total == len(found) else "matches_over": total}
    free = room - len(dump(head | _going_on(total, True) | {"result": 0}))
    wanted = found[offset : total if limit is None else min(offset + limit, total)]
    shown = _fitting(wanted, free) or [parse(cut(match, free - 2)) for match in wanted[:1]]
    end = offset + len(shown)
    return head | _going_on(end, end < total) | {"result": shown}


def _going_on(offset: int, is_more: bool) -> Json:
    return {"next_offset": offset, "note": f"For more, use offset={offset}."} if is_more else {}


def _fitting(entries: Iterable[Any], free: int) -> list[Any]:
    shown = []
    free -= 1
    for entry in entries:
        free -= size(list(entry) if isinstance(entry, tuple) else entry, free) + 1
        if free < 0:
            break
        shown.append(entry)
    return shown


def _one_cut(value: Any, path: str, offset: int, head: Json, room: int) -> Json:
    """An entry that is larger than a page is cut, and its own path is given."""
    one: object
    if isinstance(value, list):
        inner, one = f"{path}[{offset}]", value[offset : offset + 1]
    else:
        key = next(islice(value, offset, None))
        inner, one = _key_path(path, key, offset), {key: value[key]}
    if offset + 1 < len(value):
        head["next_offset"] = offset + 1
    free = room - len(dump(head | {"note": 0, "result": 0}))
    note = cut(f"Cut. For all of it, use path={inner}", free - LEAST_ROOM)
    return head | {"note": parse(note), "result": parse(cut(one, free - len(note)))}


def _key_path(path: str, key: str, position: int) -> str:
    if not key or len(key) > KEY_CHARACTERS:
        return f"values({path or '@'})[{position}]"
    name = key if key.isascii() and key.isidentifier() else dump(key)
    return f"{path}.{name}" if path else name


def _search(value: Any, path: str, pattern: re.Pattern[str]) -> Iterator[Json]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _search(item, f"{path}[{index}]", pattern)
    elif isinstance(value, dict):
        for position, (key, item) in enumerate(value.items()):
            inner = _key_path(path, key, position)
            if pattern.search(key):
                yield {"path": inner, "value": parse(cut(item, 2 * AROUND_MATCH))}
            yield from _search(item, inner, pattern)
    else:
        text, end = value if isinstance(value, str) else dump(value), 0
        while match := pattern.search(text, end):
            start, end = max(match.start() - AROUND_MATCH, 0), match.end() + AROUND_MATCH
            if start == 0 and end >= len(text):
                yield {"path": path, "value": value}
            else:
                yield {"path": path, "offset": start, "text": text[start:end]}
            # The next is the first that this one does not show whole.
            end -= len(match[0]) - 1
