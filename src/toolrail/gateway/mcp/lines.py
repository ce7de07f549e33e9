"""Splits a stream of bytes into messages, one a line. No I/O."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import NamedTuple

from toolrail.gateway.mcp import messages
from toolrail.gateway.mcp.messages import RequestId

END_BYTES = 256
_ID = rb'"id"\s*:\s*(-?\d+|"[^"\\]*")'
_ID_FIRST = re.compile(rb'\s*\{(?:\s*"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"\s*,)*\s*' + _ID)
_ID_LAST = re.compile(rb"[,{]\s*" + _ID + rb"\s*\}\s*$")


class TooLong(NamedTuple):
    id: RequestId | None


class Lines:
    def __init__(self, most_bytes: int) -> None:
        self.most_bytes = most_bytes
        self._partial = bytearray()
        self._dropped = False

    def feed(self, chunk: bytes) -> Iterator[bytes | TooLong]:
        """The lines that this chunk completes, less blank ones."""
        *whole, rest = chunk.split(b"\n")
        for line in whole:
            if self._partial:
                line = bytes(self._partial + line)
                self._partial.clear()
            if self._dropped or len(line) > self.most_bytes:
                self._dropped = False
                yield TooLong(id_of(line))
            elif line and not line.isspace():
                yield line.removeprefix(BOM_UTF8)
        self._partial += rest
        if len(self._partial) > self.most_bytes:
            self._dropped = True
            del self._partial[END_BYTES:-END_BYTES]


def id_of(line: bytes) -> RequestId | None:
    """The id of a request that cannot be read. Clients put it at one end or the other."""
    found = _ID_FIRST.match(line[:END_BYTES]) or _ID_LAST.search(line[-END_BYTES:])
    return messages.read(b'{"id":%s}' % found[1]).get("id") if found else None
