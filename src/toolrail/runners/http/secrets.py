"""Keeps credentials out of whatever a server sends back."""

import base64
import html
import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "[redacted]"
SHORTEST = 6
"""A shorter value, such as a port or a region, would match by chance and damage results."""


def basic(user: str, password: str) -> str:
    """The value of an Authorization header."""
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


class Secrets:
    def __init__(self, values: Iterable[str]) -> None:
        self.values = frozenset(value for value in map(str.strip, values) if len(value) >= SHORTEST)

    @cached_property
    def _forms(self) -> list[bytes]:
        forms = {form for value in self.values for form in _spellings(value)}
        forms |= {json.dumps(form, ensure_ascii=False)[1:-1] for form in forms}  # JSON in JSON
        # Longest first, since one secret may hold another.
        return sorted(map(str.encode, forms), key=len, reverse=True)

    def occur_in(self, content: bytes) -> bool:
        return any(map(content.__contains__, self._forms))

    def from_bytes(self, content: bytes) -> bytes:
        for form in self._forms:
            content = content.replace(form, MASK.encode())
        return content

    def from_text(self, text: str) -> str:
        return self.from_bytes(text.encode(errors="replace")).decode()

    def from_data(self, data: Any) -> Any:
        if isinstance(data, str):
            return self.from_text(data)
        if isinstance(data, dict):
            return {self.from_text(key): self.from_data(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self.from_data(item) for item in data]
        return MASK if str(data) in self.values else data


def _spellings(secret: str) -> Iterator[str]:
    for plain in (secret, *_in_base64(secret.encode())):
        in_json = json.dumps(plain)[1:-1]
        yield from (plain, in_json, in_json.replace("/", r"\/"), html.escape(plain))
        yield json.dumps(plain, ensure_ascii=False)[1:-1]
        for in_url in (quote(plain), quote(plain, safe=""), quote_plus(plain)):
            yield from (in_url, re.sub("%..", lambda code: code[0].lower(), in_url))


def _in_base64(secret: bytes) -> Iterator[str]:
    """At each alignment, the characters that do not depend on what surrounds the secret."""
    for before in range(3):
        encoded = base64.b64encode(bytes(before) + secret).decode()
        yield encoded[(before * 4 + 2) // 3 : (before + len(secret)) * 4 // 3]
