"""Bytes in a result, and the placeholders that stand for them in its JSON."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from toolrail.core.result import Image, Json

BINARY = "application/octet-stream"
MAX_IMAGE_BYTES = 3_750_000
"""A larger one may make a provider refuse the whole request."""
HANDLE = re.compile(r'"(res_[0-9a-f]{24})"')
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF.{4}WEBP",
}

Binary = bytes | bytearray | memoryview | Image


def new_handle() -> str:
    return f"res_{os.urandom(12).hex()}"


class Attachment(Image):
    """Bytes of any kind. They travel in `Result.images` until the result is shaped."""

    __slots__ = ("_taken", "handle", "source")

    def __init__(self, source: Binary) -> None:
        if isinstance(source, Image):
            super().__init__(source.data, source.media_type)
        else:
            super().__init__(bytes(source), _media_type(source))
        self.source = source
        self.handle = new_handle()
        self._taken = [False]

    def placeholder(self) -> Json:
        return {"handle": self.handle, "media_type": self.media_type, "bytes": len(self.data)}

    def take(self) -> "Attachment":
        """Itself the first time, so that a stored copy of the result names a live handle.

        A cached result goes on to other callers, and each needs a handle of its own.
        """
        self._taken.append(True)
        if not self._taken.pop(0):
            return self
        return Attachment(self.source).take()


def is_sendable(image: Image) -> bool:
    return image.media_type.startswith("image/") and len(image.data) <= MAX_IMAGE_BYTES


def is_file(item: Image) -> bool:
    known = item.media_type != BINARY and not item.media_type.startswith("image/")
    return known and len(item.data) <= MAX_IMAGE_BYTES


def with_bytes(data: Any, images: Iterable[Image]) -> Any:
    """JSON data with what each placeholder stands for back in its place."""
    sources = {each.handle: each.source for each in images if isinstance(each, Attachment)}

    def restored(value: Any) -> Any:
        if not isinstance(value, dict):
            return [restored(item) for item in value] if isinstance(value, list) else value
        if isinstance(handle := value.get("handle"), str) and handle in sources:
            return sources[handle]
        return {key: restored(item) for key, item in value.items()}

    return restored(data)


def rename_handles(text: str, names: Mapping[str, str | None]) -> str:
    def renamed(match: re.Match[str]) -> str:
        name = names.get(match[1], match[1])
        return f'"{name}"' if name else "null"

    return HANDLE.sub(renamed, text)


def _media_type(data: bytes | bytearray | memoryview) -> str:
    start = bytes(data[:12])
    return next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, start)), BINARY)
