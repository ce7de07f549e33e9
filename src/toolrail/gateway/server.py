"""Runs a gateway on uvicorn, in this process or in several."""

import asyncio
import logging
import os
import signal
import socket
import time
from collections.abc import Awaitable, Callable
from typing import Any

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.supervisors.multiprocess import Multiprocess, Process

from toolrail.core.errors import DefinitionError
from toolrail.gateway import logs
from toolrail.gateway.config import Config
from toolrail.gateway.connections import Connection
from toolrail.gateway.replies import unavailable

WORKER_START_SECONDS = 60
RETRY_SECONDS = 5.0
"""Between tries to start a worker whose sources do not load."""
KEEP_ALIVE_SECONDS = 75
"""Longer than most clients and proxies keep a connection, so no request meets a closing one."""
CUT_SHORT = (
    "The gateway stopped before this request had ended. A write that had started runs on, and the "
    "same request again gets its outcome."
)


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
    server = uvicorn.Server(_settings(_answering_at_the_end(app), config))
    for number in (signal.SIGINT, signal.SIGTERM):
        # uvicorn raises the signal again once it has stopped, which would spoil a clean exit.
        signal.signal(number, server.handle_exit)
    server.run([listener])
    return server.started


def run_workers(make_app: Callable[[], ASGIApp], config: Config, listener: socket.socket) -> bool:
    """Each worker calls `make_app`, which must pickle. One that dies is replaced."""
    supervisor = _Supervisor(_settings(_MadeInWorker(make_app), config), [listener])
    supervisor.run()
    return supervisor.started


class _Supervisor(Multiprocess):
    started = False
    _retry_at = 0.0

    def init_processes(self) -> None:
        super().init_processes()
        self.started = all(each.wait_until_ready(WORKER_START_SECONDS) for each in self.processes)
        if self.started:
            logs.event("workers started")
        else:
            self.should_exit.set()

    def keep_subprocess_alive(self) -> None:
        """uvicorn would stop them all if one replacement failed, as it does after a bad edit."""
        now = time.monotonic()
        is_due = now >= self._retry_at
        for place, worker in enumerate(self.processes):
            if worker.exitcode is not None and is_due and not self.should_exit.is_set():
                if worker.exitcode == uvicorn.config.STARTUP_FAILURE:
                    self._retry_at = now + RETRY_SECONDS
                logs.event("replacing a worker", logging.WARNING, status=worker.exitcode)
                self.processes[place] = Process(self.config, self.sockets)
                self.processes[place].start()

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
        return _answering_at_the_end(make_app())
    except Exception as error:
        faults.report("A worker could not start", error)
        raise SystemExit(uvicorn.config.STARTUP_FAILURE) from None


def _answering_at_the_end(app: ASGIApp) -> ASGIApp:
    """uvicorn cancels what outlasts `stop_timeout`, and would call that an internal error."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        has_begun = False

        def send_noted(message: Message) -> Awaitable[None]:
            nonlocal has_begun
            has_begun = True
            return send(message)

        try:
            await app(scope, receive, send_noted)
        except asyncio.CancelledError:
            if has_begun or scope["type"] != "http":
                raise
            await unavailable(CUT_SHORT).reply()(scope, receive, send)

    return serve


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
    )
