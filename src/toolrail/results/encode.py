"""A tool's value as JSON text, or a refusal that names what JSON cannot hold."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import jiter
from pydantic_core import SchemaSerializer, core_schema

from toolrail.core.errors import Refusal
from toolrail.core.result import Image

if TYPE_CHECKING:
    from toolrail.results.media import Attachment

_UNUSUAL = (bytes, bytearray, Image, Iterator)
serializer = SchemaSerializer(core_schema.any_schema(), {"ser_json_inf_nan": "constants"})
_to_json, _to_python, _scan = serializer.to_json, serializer.to_python, jiter.to_json


def encode(value: Any, attachments: "list[Attachment] | None" = None) -> str:
    """Bytes and images go into `attachments`, and leave placeholders in the text.

    Raises:
        Refusal: With the exception behind it, if any, as its cause.
    """
    try:
        # Pydantic would write NaN as null, read bytes as text, and follow an iterator for ever.
        # jiter stops at each of those, and is quick enough to go first.
        _scan(value, allow_inf_nan=False, fallback=_opened)
        return _to_json(value, by_alias=True, warnings=False).decode()
    except Exception:
        from toolrail.results.unusual import encode_unusual

    try:
        return encode_unusual(value, [] if attachments is None else attachments)
    except Refusal:
        raise
    except Exception as error:
        raise Refusal("invalid_result", "a value that JSON cannot hold") from error


def _opened(value: Any) -> Any:
    """What is inside an object that jiter does not know."""
    if isinstance(value, _UNUSUAL):
        raise TypeError("It needs a closer look.")
    plain = _to_python(value, warnings=False)
    if type(plain) is dict:
        return plain
    if isinstance(plain, set | frozenset):
        return list(plain)
    if type(plain) is type(value):  # a date, say; but an enum may hold anything
        return getattr(value, "_value_", None)
    return plain
