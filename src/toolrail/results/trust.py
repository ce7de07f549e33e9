"""Finds what is wrong with a result's JSON data. No fault quotes a value, which may be hidden."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from toolrail.arguments.parsing import Path
from toolrail.arguments.wording import Problem
from toolrail.results.paths import MISSING, find, split

if TYPE_CHECKING:
    from jsonschema_rs import Validator

_QUOTES_KEYS = ("additionalProperties", "unevaluatedProperties", "propertyNames")
_QUOTES_ITEMS = ("additionalItems", "unevaluatedItems")


def present(data: Any, path: str) -> Iterator[tuple[Path, Any]]:
    return (found for found in find(data, split(path)) if not _is_absent(found[1]))


def missing(data: Any, paths: Sequence[str]) -> Iterator[Problem]:
    for path in paths:
        for at, value in find(data, split(path)):
            if _is_absent(value):
                yield Problem(at, "is missing")


def empty(data: Any, paths: Sequence[str]) -> Iterator[Problem]:
    for path in paths:
        for at, value in present(data, path):
            if (value.strip() if isinstance(value, str) else value) in ("", [], {}):
                yield Problem(at, "is empty")


def out_of_range(data: Any, ranges: Mapping[str, Sequence[float | None]]) -> Iterator[Problem]:
    for path, (least, most) in ranges.items():
        for at, number in numbers(data, path):
            if number is None:
                yield Problem(at, "is not a number")
            elif least is not None and number < least:
                yield Problem(at, f"is below {least}")
            elif most is not None and number > most:
                yield Problem(at, f"is above {most}")


def numbers(data: Any, path: str) -> Iterator[tuple[Path, float | None]]:
    """Each value at the path, or in a list there. A Decimal is text in JSON, so text counts."""
    for at, value in present(data, path):
        if isinstance(value, list):
            yield from (((*at, n), _number(item)) for n, item in enumerate(value))
        else:
            yield at, _number(value)


def against_schema(data: Any, validator: "Validator") -> Iterator[Problem]:
    if validator.is_valid(data):
        return
    for error in validator.iter_errors(data):
        at, keyword = tuple(error.instance_path), error.kind.name
        if keyword == "required":
            yield Problem((*at, str(error.kind.value)), "is missing")
        elif keyword in _QUOTES_KEYS or keyword in _QUOTES_ITEMS:
            yield Problem(at, f"breaks the schema's {keyword}")
        else:
            yield Problem(at, error.message.removeprefix("the value "))


def _is_absent(value: Any) -> bool:
    return value is None or value is MISSING


def _number(value: Any) -> float | None:
    if isinstance(value, str):
        try:
            value = float(value)
        except ValueError:
            return None
        return value if math.isfinite(value) else None
    return value if type(value) in (int, float) else None
