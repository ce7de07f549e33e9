"""Runs a gateway on uvicorn, in this process or in several."""

import os
import signal
import socket
from collections.abc import Callable
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from toolrail.core.errors import DefinitionError
from toolrail.gateway.config import Config
from toolrail.gateway.connections import Connection

WORKER_START_SECONDS = 60
KEEP_ALIVE_SECONDS = 75
"""Longer than most clients and proxies keep a connection, so no request meets a closing one."""


def listen(config: Config) -> socket.socket:
    host = config.host.strip("[]")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, config.port), family=family, backlog=2048)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise DefinitionError(
            f"Cannot listen on {host}:{config.port}: {reason}. Choose another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # asyncio would not
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: ASGIApp, config: Config, listener: socket.socket) -> bool:
    """Serve until SIGTERM or SIGINT. Returns whether it started."""
    server = uvicorn.Server(_settings(app, config))
    for number in (signal.SIGINT, signal.SIGTERM):
        # uvicorn raises the signal again once it has stopped, which would spoil a clean exit.
        signal.signal(number, server.handle_exit)
    server.run([listener])
    return server.started


def run_workers(make_app: Callable[[], ASGIApp], config: Config, listener: socket.socket) -> bool:
    """Each worker calls `make_app`, which must pickle. One that dies is replaced."""
    supervisor = _Supervisor(_settings(_MadeInWorker(make_app), config), [listener])
    supervisor.run()
    return all(worker.exitcode != uvicorn.config.STARTUP_FAILURE for worker in supervisor.processes)


class _Supervisor(Multiprocess):
    def terminate_all(self) -> None:
        for listener in self.sockets:  # or the kernel would go on accepting while workers finish
            listener.close()
        super().terminate_all()


class _MadeInWorker:
    """Unpickles as the app. uvicorn calls a factory on its loop, where a source cannot load."""

    def __init__(self, make_app: Callable[[], ASGIApp]) -> None:
        self._make_app = make_app

    def __reduce__(self) -> tuple[Any, ...]:
        return _make_or_give_up, (self._make_app,)


def _make_or_give_up(make_app: Callable[[], ASGIApp]) -> ASGIApp:
    from toolrail.core import faults

    try:
        return make_app()
    except Exception as error:
        faults.report("A worker could not start", error)
        raise SystemExit(uvicorn.config.STARTUP_FAILURE) from None


def _settings(app: Any, config: Config) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=Connection,
        ws="none",
        lifespan="on",
        interface="asgi3",
        workers=config.workers,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=config.stop_timeout,
        timeout_worker_healthcheck=WORKER_START_SECONDS,
    )
