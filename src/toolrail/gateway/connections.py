"""Bounds on what a connection may cost before and between requests, which uvicorn lacks."""

import asyncio
import socket
from typing import cast

from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from toolrail.gateway.app import SERVED, Gateway
from toolrail.gateway.calling import IS_CONNECTED

HEADER_BYTES = 64 * 1024
PIPELINED = 1000
"""Requests that may wait behind the one that is being answered."""
CONNECTIONS = 10_000

_CALLS = (b"/v1/tools/", b"/mcp")
_REFUSAL = b"HTTP/1.1 %s\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"


class Connection(HttpToolsProtocol):
    """Drops a client that is slow to send its headers, or to read its answer."""

    _header_bytes = 0
    """Since the last byte of a body, so that trailers count too."""
    _unheard: asyncio.TimerHandle | None = None
    _unread: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._gateway: Gateway = self.app_state[SERVED]
        self.app_state = {**self.app_state, IS_CONNECTED: self._is_connected}
        if len(self.connections) > CONNECTIONS:
            self._refuse(b"503 Service Unavailable\r\nretry-after: 1")
        else:
            self._unheard = self._drop_later()

    def data_received(self, data: bytes) -> None:
        before = self.cycle
        self._header_bytes += len(data)
        super().data_received(data)
        cycle = self.cycle
        if cycle is not before:
            self._heard()
            if len(self.pipeline) > PIPELINED:
                self.transport.abort()
        elif self._header_bytes > HEADER_BYTES:
            self._refuse(b"431 Request Header Fields Too Large")
        # Any byte stops uvicorn's own timer, even one of a request that never becomes whole.
        if self._unheard is None and cycle is not None and cycle.response_complete:
            self._unheard = self._drop_later()

    def on_headers_complete(self) -> None:
        """Under overload a refusal skips ASGI, or refusing would starve the admitted calls."""
        guard = self._gateway._guard
        if guard.is_crowded() and self._is_plain_call():
            self.scope["method"] = "POST"
            self.scope["path"] = self.url.partition(b"?")[0].decode("latin-1")
            if refusal := guard.turn_away(cast(Scope, self.scope)):
                self.transport.write(refusal.reply().as_http())
                self._heard()
                return
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._unread = self._drop_later()

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._unread is not None:
            self._unread.cancel()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        del self.app_state[IS_CONNECTED]  # a cycle
        for timer in (self._unheard, self._unread):
            if timer is not None:
                timer.cancel()

    def shutdown(self) -> None:
        """The server waits for every answer to end, and that of an event stream never would."""
        self._gateway.stop()
        super().shutdown()

    def _is_plain_call(self) -> bool:
        """With the last answer complete, uvicorn passes over the body of this one."""
        parser = self.parser
        return (
            self.cycle is not None
            and self.cycle.response_complete
            and self.url.startswith(_CALLS)
            and (parser.get_method(), parser.get_http_version()) == (b"POST", "1.1")
            and parser.should_keep_alive()
            and not (self.expect_100_continue or self.flow.write_paused or self._gateway.access_log)
        )

    def _heard(self) -> None:
        self._header_bytes = 0
        if self._unheard is not None:
            self._unheard.cancel()
            self._unheard = None

    def _is_connected(self) -> bool:
        if self.transport.is_closing():
            return False
        lent = self.transport.get_extra_info("socket")
        # uvloop's stand-in for a socket cannot read.
        same = socket.socket(fileno=lent.fileno())
        try:
            same.setblocking(False)  # whatever `setdefaulttimeout` says
            return same.recv(1, socket.MSG_PEEK) != b""
        except OSError as error:
            return isinstance(error, BlockingIOError)
        finally:
            same.detach()

    def _drop_later(self) -> asyncio.TimerHandle:
        return self.loop.call_later(self._gateway.read_timeout, self.transport.abort)

    def _refuse(self, status: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(_REFUSAL % status)
            self.transport.close()
