"""Stands in for the SDK's standard input and output, for the messages that are left to it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any, cast

from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.stdio import stdio_server

from toolrail.core.result import Json
from toolrail.core.tasks import set_if_pending
from toolrail.gateway.mcp import messages

BACKLOG = 16
ANSWER_SECONDS = 5.0


class Relay:
    def __init__(self, server: Server[Any], send: Callable[[bytes], None]) -> None:
        self.shook_hands = False
        self._send = send
        self._lines: asyncio.Queue[str | None] = asyncio.Queue(BACKLOG)
        self._asked: tuple[Json, asyncio.Future[None]] | None = None
        self._running = asyncio.create_task(self._run(server))

    async def hand(self, line: bytes, message: Json) -> None:
        """Waits for a request's answer, which is quick, so that a call can follow a handshake."""
        answered = None
        if "method" in message and messages.is_id(message.get("id")):
            answered = asyncio.get_running_loop().create_future()
            self._asked = (message, answered)
        await self._lines.put(line.decode())
        if answered is not None:
            await asyncio.wait([answered], timeout=ANSWER_SECONDS)

    async def aclose(self) -> None:
        await self._lines.put(None)
        await self._running

    async def write(self, text: str) -> None:
        line = text.rstrip().encode()
        self._send(line)
        if self._asked is not None:
            (request, answered), answer = self._asked, messages.read(line)
            if answer.get("id") == request["id"]:
                self.shook_hands |= request["method"] == "initialize" and "result" in answer
                set_if_pending(answered, None)

    async def flush(self) -> None:
        """Each write is passed on at once."""

    async def _run(self, server: Server[Any]) -> None:
        options = server.create_initialization_options(NotificationOptions(tools_changed=True))
        async with stdio_server(cast(Any, self._read()), cast(Any, self)) as (reading, writing):
            await server.run(reading, writing, options)

    async def _read(self) -> AsyncIterator[str]:
        while (line := await self._lines.get()) is not None:
            yield line
