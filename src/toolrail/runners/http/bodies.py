"""Request bodies: JSON, forms, multipart, and text sent as it is."""

import base64
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from toolrail.core.errors import Refusal
from toolrail.core.result import Json
from toolrail.runners.http import styles
from toolrail.runners.http.styles import Parameter

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
BINARY = "application/octet-stream"

_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)?(?:;[\w-]+=[\w-]+)*;base64,", re.ASCII)


def essence(media_type: str) -> str:
    """A media type without its parameters."""
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return essence(media_type).endswith(("/json", "+json"))


@dataclass(frozen=True)
class Body:
    """How the arguments that are not parameters become a request's body."""

    media_type: str = JSON
    argument: str | None = None
    """The argument that is the whole body. If None, each argument is one of its fields."""
    required: bool = True
    """If not, a call with nothing for the body sends none."""
    names: Mapping[str, str] = field(default_factory=dict)
    """The field of each argument that is called something else. The rest is by field."""
    styles: Mapping[str, Parameter] = field(default_factory=dict)
    """For the fields of a form that are not written in the default style."""
    media_types: Mapping[str, str] = field(default_factory=dict)
    """Of the parts of a multipart body."""
    files: Collection[str] = ()
    """The fields that are files. "" is the whole body."""

    def encode(self, arguments: Json) -> tuple[str, bytes] | None:
        """The Content-Type and the content."""
        if not arguments and (self.argument or not self.required):
            return None
        if self.names:
            arguments = {self.names.get(name, name): value for name, value in arguments.items()}
        value = arguments[self.argument] if self.argument else arguments
        kind = essence(self.media_type)
        if is_json(kind):
            return self.media_type, styles.json_bytes(value)
        if kind == FORM:
            return self.media_type, self._form(value or {})
        if kind == MULTIPART:
            return self._multipart(value or {})
        if self.files:
            return self.media_type, _file(self.argument or "", styles.text(value))[1]
        return self.media_type, styles.text(value).encode()

    def _form(self, fields: Json) -> bytes:
        pairs = [
            pair
            for name, value in fields.items()
            for pair in styles.pairs(self.styles.get(name) or unstyled(name, value), value)
        ]
        return "&".join(map("=".join, pairs)).encode()

    def _multipart(self, fields: Json) -> tuple[str, bytes] | None:
        import httpx2

        parts = [
            (name, self._part(name, item))
            for name, value in fields.items()
            for item in ([value] if name in self.styles else styles.as_list(value))
            if item is not None
        ]
        if not parts:
            return None
        encoded = httpx2.Request("POST", "/", files=parts)
        return encoded.headers["content-type"], encoded.read()

    def _part(self, name: str, value: Any) -> tuple[str | None, bytes, str | None]:
        declared = self.media_types.get(name)
        if name not in self.files or not isinstance(value, str):
            usual = JSON if isinstance(value, dict | list) else None
            return None, styles.text(value).encode(), declared or usual
        from mimetypes import guess_extension

        stated, content = _file(name, value)
        media_type = stated or declared or BINARY
        # Many servers tell a file's kind by its name.
        return name + (guess_extension(media_type) or ""), content, media_type


def unstyled(name: str, value: Any) -> Parameter:
    """An object goes as JSON, so that its keys cannot pass for other fields."""
    return Parameter(name, style="json" if isinstance(value, dict) else "form")


def _file(name: str, value: str) -> tuple[str | None, bytes]:
    """A file comes as its text, or as a data URL."""
    prefix = _DATA_URL.match(value)
    if prefix is None:
        return None, value.encode()
    try:
        return prefix[1], base64.b64decode(value[prefix.end() :], validate=True)
    except ValueError:
        problem = f"{name!r} is a data URL whose base64 is broken. Send it whole."
        raise Refusal("invalid_arguments", problem, (name,)) from None
