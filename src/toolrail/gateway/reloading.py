"""The engine that is served, and its replacement when a contract is edited."""

import asyncio
import logging
from typing import TYPE_CHECKING, Self

from toolrail.core import faults
from toolrail.core.errors import DefinitionError
from toolrail.engine.engine import Engine
from toolrail.gateway import logs

if TYPE_CHECKING:
    from toolrail.sources.watched import Documents

LOOK_SECONDS = 0.5
SHARE = 0.01
"""Of a core, the most that looking at the files may take."""


class Served:
    """Calls in flight end on the engine that they began on."""

    def __init__(self, engine: Engine, documents: "Documents | None" = None) -> None:
        self.engine = engine
        self._documents = documents
        self._watching: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        await self.engine.__aenter__()
        if self._documents is not None:
            self._watching = asyncio.create_task(self._watch(self._documents))
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._watching is not None:
            self._watching.cancel()
            await asyncio.wait([self._watching])
        await self.engine.aclose()

    async def _watch(self, documents: "Documents") -> None:
        while True:
            await self.engine._runtime.clock.sleep(max(LOOK_SECONDS, documents.effort / SHARE))
            try:
                if engine := await asyncio.to_thread(self._reloaded, documents):
                    self.engine = engine
                    logs.event("reloaded", tools=len(engine.tools))
            except DefinitionError as error:
                logs.event("reload failed; the old tools stay", logging.ERROR, error=str(error))
            except (Exception, SystemExit) as error:  # from a handler's module
                faults.report("reload failed; the old tools stay", error)

    def _reloaded(self, documents: "Documents") -> Engine | None:
        from toolrail.engine.succession import successor

        tools = documents.edited_tools()
        return None if tools is None else successor(self.engine, tools)
