"""Encodes, part by part, a value that holds bytes or something that may not be JSON."""

import math
from collections import deque
from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from decimal import Decimal
from enum import Enum
from typing import Any

from jiter import from_json

from toolrail.arguments.parsing import Path
from toolrail.arguments.wording import dotted
from toolrail.core.errors import Refusal
from toolrail.results.encode import serializer
from toolrail.results.media import Attachment, Binary

MAX_DEPTH = 190
"""A little under what the JSON parser reads."""
_COLLECTIONS = (list, tuple, set, frozenset, deque, KeysView, ValuesView, ItemsView)


def encode_unusual(value: Any, attachments: list[Attachment]) -> str:
    ready = _Walk(attachments).ready(value, ())
    text = serializer.to_json(ready, by_alias=True, warnings=False)
    from_json(text, allow_inf_nan=False)  # whoever reads it back must be able to
    return text.decode()


class _Walk:
    def __init__(self, attachments: list[Attachment]) -> None:
        self._attachments = attachments
        self._open: set[int] = set()

    def ready(self, value: Any, path: Path) -> Any:
        """The value as pydantic can safely write it."""
        if value is None or isinstance(value, int) or (type(value) is str and value.isascii()):
            return value
        if isinstance(value, Binary):
            self._attachments.append(Attachment(value))
            return self._attachments[-1].placeholder()
        if isinstance(value, float | Decimal):
            if not (value.is_finite() if isinstance(value, Decimal) else math.isfinite(value)):
                raise _refusal("a number that is not finite", path)
            return value
        if isinstance(value, Iterator):  # it may never end
            raise _refusal("an iterator in place of a list", path)
        if id(value) in self._open:
            raise _refusal("a value that contains itself", path)
        if len(path) > MAX_DEPTH:
            raise _refusal("a value that is nested too deeply", path)
        self._open.add(id(value))
        ready = self._opened(value, path)
        self._open.remove(id(value))
        return ready

    def _opened(self, value: Any, path: Path) -> Any:
        if isinstance(value, Mapping):
            return {self._key(k, path): self.ready(v, (*path, k)) for k, v in value.items()}
        if isinstance(value, _COLLECTIONS):
            return [self.ready(item, (*path, n)) for n, item in enumerate(value)]
        if isinstance(value, Enum):
            return self.ready(value.value, path)
        try:
            plain = serializer.to_python(value, by_alias=True, warnings=False)
            before = len(self._attachments)
            if type(plain) is not type(value):
                ready = self.ready(plain, path)
                if len(self._attachments) > before:
                    return ready
            # A model with no bytes is left to write itself, by its own JSON serialisers.
            serializer.to_json(value, warnings=False)
        except Refusal:
            raise
        except Exception as error:
            what = "text that is not valid Unicode" if isinstance(value, str) else None
            raise _refusal(what or "a value that JSON cannot hold", path) from error
        return value

    def _key(self, key: Any, path: Path) -> Any:
        if isinstance(self.ready(key, path), dict):
            raise _refusal("a key that JSON cannot hold", path)
        return key


def _refusal(what: str, path: Path) -> Refusal:
    if not path:
        return Refusal("invalid_result", what)
    where = dotted(path).encode(errors="replace").decode()
    return Refusal("invalid_result", f"{what} at {where}", (where,))
