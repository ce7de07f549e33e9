"""Adding up the parts of Chat Completions deltas that are not calls."""

from typing import Any

from toolrail.core.result import Json
from toolrail.dialects.data import MAX_DEPTH, fields, items, joined, present, string

_PROSE = ("content", "refusal", "reasoning", "thinking")
_DETAIL_TEXT = {"reasoning.text": "text", "reasoning.summary": "summary"}


class Deltas:
    """Keeps each field's values as they come, and adds them up once, at the end."""

    def __init__(self) -> None:
        self._values: dict[str, list[Any]] = {}

    def add(self, key: str, value: Any) -> None:
        values = self._values.setdefault(key, [])
        if value or not values:
            values.append(value)

    def total(self) -> Json:
        return {key: _total(key, values) for key, values in self._values.items()}


def merged(values: list[Any], depth: int = 0) -> Any:
    """Objects merge and lists extend; otherwise the last value stands."""
    if isinstance(values[-1], (list, tuple)):
        return [item for value in values for item in items(value)]
    if len(values) == 1 or depth > MAX_DEPTH or not fields(values[-1]):
        return values[-1]
    by_key: dict[str, list[Any]] = {}
    for value in values:
        for key, item in present(value).items():
            by_key.setdefault(key, []).append(item)
    return {key: merged(found, depth + 1) for key, found in by_key.items()}


def _total(key: str, values: list[Any]) -> Any:
    if key == "reasoning_details":
        return _reasoning_details([present(item) for value in values for item in items(value)])
    if all(isinstance(value, str) for value in values):
        return joined(values) if str(key).startswith(_PROSE) else values[-1]
    if key == "content":
        return _content_parts(values)
    return merged(values)


def _reasoning_details(fragments: list[Json]) -> list[Json]:
    runs: list[tuple[Json, list[str]]] = []
    for fragment in fragments:
        key = _DETAIL_TEXT.get(string(fragment.get("type")))
        if key is None or not runs or not _continues(runs[-1][0], fragment, key):
            runs.append((fragment, []))
        detail, pieces = runs[-1]
        if key in fragment:
            pieces.append(string(fragment[key]))
        detail.update({name: value for name, value in fragment.items() if value})
    for detail, pieces in runs:
        if pieces:
            detail[_DETAIL_TEXT[detail["type"]]] = joined(pieces)
    return [detail for detail, _ in runs]


def _continues(detail: Json, fragment: Json, key: str) -> bool:
    if any(detail.get(name) != fragment.get(name) for name in ("type", "index")):
        return False
    if detail.get("id") and fragment.get("id") and detail["id"] != fragment["id"]:
        return False
    # A signature seals its text, so what follows one is another block.
    seal, next_seal = detail.get("signature"), fragment.get("signature")
    return not seal or next_seal == seal or not (next_seal or fragment.get(key))


def _content_parts(values: list[Any], nested: bool = False) -> list[Json]:
    """Content that mixes text with lists of parts, with neighbours of one kind joined."""
    runs: list[list[Json]] = []
    for value in values:
        parts = [{"type": "text", "text": value}] if string(value) else items(value)
        for part in filter(None, map(present, parts)):
            kind = part.get("type")
            if kind not in ("text", "thinking") or not runs or runs[-1][0].get("type") != kind:
                runs.append([])
            runs[-1].append(part)
    return [_joined_part(run, nested) for run in runs]


def _joined_part(run: list[Json], nested: bool) -> Json:
    whole = {key: value for part in run for key, value in part.items()}
    if whole.get("type") == "text":
        whole["text"] = joined([string(part.get("text")) for part in run])
    elif whole.get("type") == "thinking" and not nested:
        thoughts = [part.get("thinking", "") for part in run]
        is_text = all(isinstance(thought, str) for thought in thoughts)
        whole["thinking"] = joined(thoughts) if is_text else _content_parts(thoughts, nested=True)
    return whole
