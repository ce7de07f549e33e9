"""A shop's tools, and a gateway for them on a real socket."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from functools import cache

import httpx2
import uvicorn

from tests.support import until
from toolrail import Context, Engine, ToolError, tool
from toolrail.gateway import OPERATOR, Gateway, server
from toolrail.gateway.config import Config
from toolrail.policies import Approval, Once, Shape
from toolrail.store import keys
from toolrail.store.records import KeyRecord

TOKEN = "the-token"


class Shop:
    """`pay` and `wait` are held while `open` is clear."""

    def __init__(self):
        self.paid = []
        self.started = self.stopped = 0
        self.open = asyncio.Event()
        self.open.set()

    def tools(self):
        return [self.add, self.wait, self.pay, self.refund, self.ship, self.card, self.log]

    @tool(effect="pure")
    async def add(self, a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @tool(effect="read", timeout=100)
    async def wait(self, ctx: Context) -> str:
        """Stand by."""
        self.started += 1
        ctx.progress("Waiting")
        try:
            await self.open.wait()
        finally:
            self.stopped += 1
        return ctx.caller.id

    @tool(effect="write", scopes={"money"}, timeout=100)
    async def pay(self, amount: int) -> dict:
        """Pay an invoice."""
        self.started += 1
        await self.open.wait()
        self.paid.append(amount)
        return {"receipt": len(self.paid)}

    @tool(scopes={"money"}, policies=[Approval()])
    async def refund(self, amount: int) -> str:
        """Give money back."""
        self.paid.append(-amount)
        return "refunded"

    @tool(policies=[Once("{order}")])
    async def ship(self, order: str) -> str:
        """Send a parcel."""
        if order == "lost":
            raise ConnectionError("secret detail")
        if order == "unknown":
            raise ToolError("There is no such order.")
        return "shipped"

    @tool(effect="read", policies=[Shape(hidden=["number"])])
    async def card(self) -> dict:
        """Show the card on file."""
        return {"brand": "visa", "number": "4111-1111"}

    @tool(effect="read")
    async def log(self) -> list[int]:
        """Show a long list."""
        return list(range(20_000))


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


async def make_key(engine, name, *scopes, expires_at=None):
    secret = keys.new_secret()
    id, now = keys.digest(secret.encode()), engine._runtime.clock.now()
    record = KeyRecord(id, "keys", now, expires_at, "keys", name, name, list(scopes))
    await engine._runtime.store.run(keys.CONVERSATION, True, keys.add, record)
    return bearer(secret)


def operator_key(engine, name="olga", *scopes):
    return make_key(engine, name, OPERATOR, *scopes)


@cache
def _no_tls():
    """A client would otherwise load every certificate of the machine."""
    return httpx2.create_ssl_context(verify=False)


def client_for(url, **options):
    options = {"headers": bearer(TOKEN), "verify": _no_tls(), **options}
    return httpx2.AsyncClient(base_url=url, timeout=60, trust_env=False, **options)


@asynccontextmanager
async def serving(engine, **options):
    """A client with the token. It has the gateway as `.gateway`, and its port as `.port`."""
    engine = Engine(engine) if isinstance(engine, list) else engine
    gateway = Gateway(engine, **{"token": TOKEN, **options})
    config = Config(port=0)
    running = uvicorn.Server(server._settings(gateway, config))
    running.config.load()
    running.lifespan = running.config.lifespan_class(running.config)
    listener = server.listen(config)
    await running.startup([listener])
    try:
        async with client_for(server.url_of(listener)) as client:
            client.gateway, client.engine = gateway, gateway.engine
            client.port, client.connections = client.base_url.port, running.server_state.connections
            yield client
    finally:  # as uvicorn does, less its pauses
        running.servers[0].close()
        for connection in list(running.server_state.connections):
            connection.transport.abort()
        await until(lambda: not (running.server_state.tasks or running.server_state.connections))
        await running.lifespan.shutdown()


def raw(path, body=b"", *headers, length=None):
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {TOKEN}", *headers]
    lines.append(f"Content-Length: {len(body) if length is None else length}")
    return "\r\n".join([*lines, "", ""]).encode() + body


@asynccontextmanager
async def connected(client, sending=b""):
    reader, writer = await asyncio.open_connection("127.0.0.1", client.port)
    try:
        writer.write(sending)
        yield reader, writer
    finally:
        writer.transport.abort()


class Command:
    """`toolrail serve` in a process of its own, with its standard error in a file."""

    def __init__(self, process, log):
        self.process = process
        self._log = log

    @property
    def stderr(self):
        return self._log.read_text()

    def logged(self, message):
        lines = [json.loads(line) for line in self.stderr.split("\n")[:-1] if line[:1] == "{"]
        return [line for line in lines if line["message"].startswith(message)]

    async def url(self):
        await until(lambda: self.logged("listening") or self.process.poll() is not None)
        assert self.logged("listening"), self.stderr
        return self.logged("listening")[0]["url"]

    async def ended(self):
        await until(lambda: self.process.poll() is not None)
        return self.process.returncode


@contextmanager
def command(folder, *arguments, token=TOKEN):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TOOLRAIL_")}
    with (folder / "stderr").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "toolrail.cli", "serve", "--port", "0", *arguments],
            cwd=folder,
            env=environment | ({"TOOLRAIL_TOKEN": token} if token else {}),
            stderr=log,
            start_new_session=True,
        )
    try:
        yield Command(process, folder / "stderr")
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
