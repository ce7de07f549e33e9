"""What process workers run in the tests, and ways to watch them. It is quick to import."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import lru_cache
from types import SimpleNamespace

from toolrail import Context, Engine, Limits, Tool, ToolError, tool
from toolrail.core.events import Progress
from toolrail.testing import FakeClock

in_process = tool(effect="pure", run="process")


@dataclass
class Point:
    x: int


@in_process
def pid() -> int:
    print("noise", sys.stdin.read())
    return os.getpid()


@in_process
async def double(point: Point) -> Point:
    await asyncio.sleep(0)
    return Point(point.x * 2)


@in_process
@lru_cache
def repeat(text: str, times: int) -> str:
    return text * times


class Counter:
    def __init__(self, start):
        self.count = start

    @in_process
    def bump(self) -> int:
        self.count += 1
        return self.count


@in_process
def introspect(ask: str, ctx: Context) -> object:
    ctx.progress("half", 1, 2)
    ctx.charge(0.25)
    ctx.confidence(0.5)
    return ctx.resource("db") if ask == "resource" else getattr(ctx, ask)


class Busy(Exception):
    def __init__(self, first, second):
        self.response = SimpleNamespace(status_code=503, headers={"Retry-After": "7"})
        self.unpicklable = lambda: None


def misbehave(how: str) -> object:
    if how == "refuse":
        raise ToolError("No.", "Ask later.", retryable=True, retry_after=3)
    if how == "busy":
        raise Busy(1, 2)
    if how == "segfault":
        os.kill(os.getpid(), signal.SIGKILL if sys.platform == "darwin" else signal.SIGSEGV)
    if how == "exit":
        if not os.fork():
            signal.pause()
        os._exit(3)
    if how == "lambda":
        return lambda: None
    raise KeyError("secret")


def hold(gate: str, ctx: Context) -> str:
    """Connect to the test, share the connection with a child, and wait to be let go."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(gate)
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[connection.fileno()]):
            ctx.progress(str(os.getpid()))
            return connection.recv(10).decode()


def variant(function, effect="pure", **options):
    return Tool(function, effect=effect, run="process", **options)


class Held:
    """A call of `hold` that is running."""

    def __init__(self, task, pid, reader, writer):
        self.task, self.pid, self._reader, self._writer = task, pid, reader, writer

    async def finish(self):
        self._writer.write(b"done")
        return await self.task

    async def died(self):
        """The connection ends only once the worker and its child are both gone."""
        return await self._reader.read() == b""


@asynccontextmanager
async def gate():
    """Gives an address for `hold`, and a queue of the connections to it."""
    connections, writers = asyncio.Queue(), []

    def accept(reader, writer):
        writers.append(writer)
        connections.put_nowait((reader, writer))

    address = f"/tmp/toolrail-{os.urandom(6).hex()}"  # pytest's folders are too long for a socket
    server = await asyncio.start_unix_server(accept, address)
    try:
        yield address, connections
    finally:
        os.unlink(address)
        server.close()
        for writer in writers:
            writer.close()


@asynccontextmanager
async def rig(*tools, **limits):
    clock = FakeClock()
    engine = Engine([pid, *tools], limits=Limits(**limits), clock=clock)
    async with gate() as (address, connections), engine:
        events = engine.events()

        async def next_event(kind):
            async for event in events:
                if isinstance(event, kind):
                    return event
            raise AssertionError("the engine has closed")

        async def start():
            task = asyncio.create_task(engine.call("hold", {"gate": address}))
            worker = int((await next_event(Progress)).message)
            return Held(task, worker, *await connections.get())

        yield SimpleNamespace(call=engine.call, clock=clock, start=start, next_event=next_event)
