"""What anyone may ask: whether the gateway is up, and where tokens come from."""

import asyncio
import math

from toolrail.core.errors import StoreError
from toolrail.core.result import Json
from toolrail.core.tasks import spawn
from toolrail.engine.runtime import Runtime
from toolrail.gateway import discovery
from toolrail.gateway.api import shapes
from toolrail.gateway.api.operations import Operation, Request
from toolrail.gateway.replies import not_found, unavailable
from toolrail.store.base import READING
from toolrail.store.records import SessionRecord

FRESH_SECONDS = 1.0
PATIENCE_SECONDS = 2.0


class _StoreProbe:
    """Asks the store at most once a second, since the question needs no token."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._asking: asyncio.Task[bool] | None = None
        self._asked_at = -math.inf

    async def is_up(self) -> bool:
        clock, asking = self._runtime.clock, self._asking
        is_old = clock.monotonic() - self._asked_at >= FRESH_SECONDS
        if asking is None or (is_old and asking.done()) or asking.cancelled():
            asking = self._asking = spawn(self._ask())
            self._asked_at = clock.monotonic()
        if not asking.done():
            await clock.wait(asking, self._asked_at + PATIENCE_SECONDS - clock.monotonic())
        return asking.done() and asking.result()

    async def _ask(self) -> bool:
        try:
            await self._runtime.store.run(READING, False, lambda tx: tx.get(SessionRecord, READING))
        except StoreError:
            return False
        return True


async def health(request: Request) -> Json:
    """Whether the process answers."""
    return {"ok": True}


async def readiness(request: Request) -> Json:
    """Whether it can take calls: it is not stopping, and its store answers."""
    runtime = request.engine._runtime
    if request.gateway.is_stopping:
        raise unavailable("The gateway is stopping.")
    if not await runtime.shared(_StoreProbe, lambda: _StoreProbe(runtime)).is_up():
        raise unavailable("The store is out of reach.")
    return {"ok": True}


async def resource_metadata(request: Request) -> Json:
    """Where tokens come from (RFC 9728), if an issuer is set."""
    if request.gateway.issuer is None:
        raise not_found("issuer")
    return discovery.metadata(request.gateway.issuer, request.engine, request.scope)


async def mcp_resource_metadata(request: Request) -> Json:
    """The same, where MCP clients look first."""
    return await resource_metadata(request)


OPERATIONS = (
    Operation("GET", "/healthz", health, shapes.Health, "public"),
    Operation("GET", "/readyz", readiness, shapes.Health, "public"),
    Operation("GET", discovery.METADATA, resource_metadata, Json, "public"),
    Operation("GET", f"{discovery.METADATA}/mcp", mcp_resource_metadata, Json, "public"),
)
