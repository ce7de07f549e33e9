"""A tool's value as JSON text, or a refusal that names what JSON cannot hold."""

import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from pydantic_core import SchemaSerializer, core_schema

from toolrail.core.errors import Refusal

_serializer = SchemaSerializer(core_schema.any_schema(), {"ser_json_inf_nan": "constants"})
_to_json = _serializer.to_json


def encode(value: Any) -> str:
    """Raises `Refusal`, with the exception behind it, if any, as its cause."""
    try:
        if hasattr(value, "__next__"):  # it may never end
            raise Refusal("invalid_result", "an iterator, where a list is needed")
        text = _to_json(value, by_alias=True).decode()
        # A pydantic model writes NaN as null, so null is a suspect too.
        if "null" in text or "NaN" in text or "Infinity" in text:
            _refuse_non_finite(value)
    except Refusal:
        raise
    except Exception as error:
        raise Refusal("invalid_result", "a value that JSON cannot hold") from error
    return text


def _refuse_non_finite(value: Any) -> None:
    plain = _serializer.to_python(value, by_alias=True)
    text = _to_json(plain, fallback=lambda _: None)
    if b"NaN" not in text and b"Infinity" not in text:
        return
    for path in _non_finite(plain, ()):
        where = ".".join(map(str, path))[:200]
        raise Refusal(
            "invalid_result",
            f"a number that is not finite{f' at {where}' if where else ''}",
            (where,) if where else (),
        )


def _non_finite(value: Any, path: tuple[object, ...]) -> Iterator[tuple[object, ...]]:
    if isinstance(value, float):
        if not math.isfinite(value):
            yield path
    elif isinstance(value, Decimal):
        if not value.is_finite():
            yield path
    elif isinstance(value, dict | list | tuple | set | frozenset):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _non_finite(item, (*path, key))
