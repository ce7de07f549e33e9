"""A server's one connection, shared by all its tools and made again when it is lost."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar
from weakref import WeakSet

from mcp import Client, types

from toolrail.core.errors import DefinitionError
from toolrail.runners.base import RunnerHost
from toolrail.runners.mcp.endpoint import Endpoint
from toolrail.runners.mcp.link import STOP_SECONDS, Link, describe, never_left
from toolrail.runners.mcp.listing import list_tools

log = logging.getLogger("toolrail")

T = TypeVar("T")


class Connection:
    def __init__(self, endpoint: Endpoint, connect_seconds: float) -> None:
        self.endpoint = endpoint
        self._connect_seconds = connect_seconds
        self._lock = threading.Lock()
        self._link: Link | None = None
        self._engines: WeakSet[RunnerHost] = WeakSet()

    def _current(self) -> Link:
        """The current link, which may still be connecting."""
        with self._lock:
            if self._link is None or not self._link.usable:
                self._link = Link(self.endpoint, self._connect_seconds)
            return self._link

    async def list_tools(self) -> list[types.Tool]:
        """Raises DefinitionError, since no call is there to carry a failure."""
        link = self._current()
        await link.tried.wait()
        try:
            listed = await asyncio.wait_for(link.request(list_tools), self._connect_seconds)
        except Exception as error:
            reason = link.failure or self.endpoint.scrub(describe(error))
            raise DefinitionError(
                f"The tools of the MCP server {self.endpoint.name} could not be listed: {reason}"
            ) from None
        scrubbed = self.endpoint.scrub([tool.model_dump(by_alias=True) for tool in listed])
        return [types.Tool.model_validate(entry) for entry in scrubbed]

    async def request(self, send: Callable[[Client], Awaitable[T]], patience: float | None) -> T:
        """Wait up to `patience` seconds for a link, then send once."""
        link = self._current()
        try:
            async with asyncio.timeout(patience):
                await link.tried.wait()
        except TimeoutError:
            raise never_left() from None
        if link.failure:
            log.warning("The MCP server %s is out of reach: %s", self.endpoint.name, link.failure)
        return await link.request(send)

    def close_with(self, engine: RunnerHost) -> None:
        """It stays open until the last of its engines has closed."""
        with self._lock:
            if engine not in self._engines:
                self._engines.add(engine)
                engine.on_close(partial(self._release, engine))

    async def _release(self, engine: RunnerHost) -> None:
        self._engines.discard(engine)
        if not self._engines:
            await self.aclose()

    async def aclose(self) -> None:
        """A later request connects again."""
        if (link := self._link) is not None and link.alive:
            link.retire()
            with suppress(TimeoutError):
                await asyncio.wait_for(link.ended.wait(), STOP_SECONDS)
