"""The dashboard on its own, for one person on the machine where it runs."""

import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from toolrail.core.caller import Caller
from toolrail.engine.engine import Engine
from toolrail.gateway.callers import OPERATOR
from toolrail.gateway.credentials import Credentials
from toolrail.gateway.dashboard.app import Dashboard
from toolrail.gateway.guard import PUBLIC_BODY_BYTES, Guard
from toolrail.gateway.sites import Sites

READ_SECONDS = 30.0


class Standalone:
    """An ASGI app that `token` alone opens. Its decisions are recorded as made `by` that name."""

    def __init__(self, engine: Engine, token: str, by: str) -> None:
        self._engine = engine
        self._token = token.encode()
        self._operator = Caller(by, {OPERATOR})
        dashboard = Dashboard(lambda: engine, self._identify, standalone=True)
        self._guard = Guard(
            Sites((), ()),
            Credentials(lambda: engine, None, None),
            challenge=lambda scope: "Bearer",
            abandoned=lambda: 0,
            max_calls=1,  # of callers, and to the guard there are none
            max_body_bytes=PUBLIC_BODY_BYTES,
            read_timeout=READ_SECONDS,
        )
        route = Route("/{page:path}", dashboard, methods=["GET", "POST"])
        self._router = Router([route], lifespan=self._lifespan)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._guard.run(self._router, "public", scope, receive, send)
        else:
            await self._router(scope, receive, send)

    async def _identify(self, token: bytes) -> Caller | None:
        return self._operator if hmac.compare_digest(token, self._token) else None

    @asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[None]:
        yield
        await self._engine.aclose()
