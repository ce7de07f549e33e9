"""An engine's HTTP state. Connections belong to one event loop, so each loop has its own."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import suppress

from toolrail.core.loops import Loop, PerLoop
from toolrail.runners.base import RunnerHost
from toolrail.runners.http.client import Client
from toolrail.runners.http.tokens import ClientCredentials, TokenCache

# Keeps a dropped engine's sockets from the collector until its loop has closed them.
_open: PerLoop[set[Client]] = PerLoop(lambda _: set())


class Pool:
    def __init__(self, loop: Loop) -> None:
        self.client = Client()
        self.tokens: dict[ClientCredentials, TokenCache] = defaultdict(TokenCache)
        # A loop closes a suspended generator when it shuts down, or when that is dropped.
        self._life = _live(self.client, _open[loop])
        with suppress(StopIteration):
            self._life.asend(None).send(None)

    async def aclose(self) -> None:
        await self._life.aclose()


async def _live(client: Client, clients: set[Client]) -> AsyncGenerator[None, None]:
    clients.add(client)
    try:
        yield
    finally:
        await client.aclose()
        clients.discard(client)


def current(host: RunnerHost) -> Pool:
    return host.shared(Pool, lambda: _closed_with(host))[asyncio.get_running_loop()]


def _closed_with(host: RunnerHost) -> PerLoop[Pool]:
    pools = PerLoop(Pool)

    async def close() -> None:
        while pools:
            loop, pool = pools.popitem()
            if loop is asyncio.get_running_loop():
                await pool.aclose()
            elif loop.is_running():
                closing = asyncio.run_coroutine_threadsafe(pool.aclose(), loop)
                await asyncio.wait([asyncio.wrap_future(closing)], timeout=1)

    host.on_close(close)
    return pools
