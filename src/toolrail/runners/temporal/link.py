"""The connection to Temporal."""

import asyncio
import os
from datetime import timedelta
from functools import cache

from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import GrpcCompression

from toolrail.core.loops import PerLoop
from toolrail.runners.temporal.address import PORT, Address

CONNECT_SECONDS = 5


@cache
def _runtime(process: int) -> Runtime:
    """Its threads do not survive a fork, so each process has its own."""
    return Runtime(telemetry=TelemetryConfig(logging=None), worker_heartbeat_interval=None)


async def connect(address: Address) -> Client:
    """Keys and certificates come from Temporal's own variables and profile."""
    settings = ClientConfig.load_client_connect_config()
    settings["target_host"] = address.target or settings.get("target_host") or f"localhost:{PORT}"
    if address.namespace:
        settings["namespace"] = address.namespace
    if address.tls and not settings.get("tls"):
        settings["tls"] = True
    return await Client.connect(
        **settings,
        runtime=_runtime(os.getpid()),
        connect_timeout=timedelta(seconds=CONNECT_SECONDS),
        grpc_compression=GrpcCompression.NONE,
    )


class Link:
    """Connects at first use. From then on the client mends its own connection."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._clients: dict[int, Client] = {}
        self._connecting: PerLoop[list[asyncio.Task[Client]]] = PerLoop(lambda _: [])

    async def client(self) -> Client:
        if client := self._clients.get(os.getpid()):
            return client
        tries = self._connecting[asyncio.get_running_loop()]
        if not tries or tries[0].done():
            tries[:] = [asyncio.create_task(connect(self._address))]
            tries[0].add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._clients.setdefault(os.getpid(), await asyncio.shield(tries[0]))
