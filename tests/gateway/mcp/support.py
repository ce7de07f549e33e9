"""Raw MCP clients, and the servers that they talk to."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path

import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware

from tests.support import until
from toolrail import Caller
from toolrail.gateway.guard import BODY, CALLER
from toolrail.gateway.mcp.app import McpApp
from toolrail.gateway.mcp.pipes import Pipes
from toolrail.gateway.mcp.stdio import serve_stdio

HERE = Path(__file__).parent
MODERN, OLDER = "2026-07-28", "2025-11-25"
TOKEN = "a-token-for-these-tests-only"
ANN, BOB = Caller("ann", {"refunds"}), Caller("bob")
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": {},
}


def request(method, params=None, id=1, version=MODERN, meta=None):
    meta = {**(ENVELOPE if version == MODERN else {}), **(meta or {})}
    params = {**(params or {}), **({"_meta": meta} if meta else {})}
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def call(name, arguments=None, **options):
    return request("tools/call", {"name": name, "arguments": arguments or {}}, **options)


def initialize(version=OLDER):
    client = {"name": "test", "version": "0"}
    params = {"protocolVersion": version, "capabilities": {}, "clientInfo": client}
    return request("initialize", params, id="hello", version=version)


def cancellation(id):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}


def headers_for(message):
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    params = message.get("params", {})
    if params.get("_meta", {}).keys() >= ENVELOPE.keys():
        headers |= {"mcp-protocol-version": MODERN, "mcp-method": message["method"]}
        if "name" in params:
            headers["mcp-name"] = params["name"]
    return headers


class Post:
    """One request to an ASGI app. Await it for the last message of the response."""

    def __init__(self, app, message, caller=ANN, headers=(), body=None, method="POST"):
        body = json.dumps(message).encode() if body is None else body
        pairs = headers if isinstance(headers, list) else None
        pairs = pairs or (headers_for(message) | dict(headers)).items()
        scope = {"type": "http", "method": method, "path": "/mcp", CALLER: caller, BODY: body}
        scope["headers"] = [(k.encode(), v.encode()) for k, v in pairs if v is not None]
        self.status, self.headers, self.body = None, {}, b""
        self._incoming = asyncio.Queue()
        self._incoming.put_nowait({"type": "http.request", "body": body})
        self.task = asyncio.create_task(app(scope, self._incoming.get, self._hear))

    def disconnect(self):
        self._incoming.put_nowait({"type": "http.disconnect"})

    @property
    def messages(self):
        if self.headers.get("content-type") == "text/event-stream":
            return [json.loads(x[5:]) for x in self.body.split(b"\n") if x.startswith(b"data:")]
        return [json.loads(self.body)] if self.body else []

    def __await__(self):
        yield from self.task.__await__()
        return self.messages[-1] if self.messages else None

    async def _hear(self, event):
        if event["type"] == "http.response.start":
            self.status = event["status"]
            self.headers = {k.decode(): v.decode() for k, v in event["headers"]}
        self.body += event.get("body", b"")


async def result_of(engine, name, arguments=None, caller=ANN, search=False, **options):
    app = McpApp(lambda: engine, search)
    return (await Post(app, call(name, arguments, **options), caller))["result"]


async def tools_of(engine, caller=ANN, search=False, version=MODERN):
    app = McpApp(lambda: engine, search)
    answer = await Post(app, request("tools/list", version=version), caller)
    return {entry["name"]: entry for entry in answer["result"]["tools"]}


def code_of(result):
    return result["_meta"]["toolrail/error"]["code"] if result["isError"] else "ok"


class Stdio:
    """The client's ends of a server that runs in this process."""

    def __init__(self, reader, writer, engine):
        self.engine = engine
        self._reader, self._writer = reader, writer

    def send(self, *messages):
        self._writer.write(b"".join(map(line, messages)))

    def close(self):
        self._writer.write_eof()

    async def read(self):
        text = await asyncio.wait_for(self._reader.readline(), 30)
        return json.loads(text) if text else None

    async def ask(self, message):
        self.send(message)
        return await self.read()

    async def rest(self):
        return [message async for message in self._until_the_end()]

    async def _until_the_end(self):
        while message := await self.read():
            yield message


def line(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n"


@asynccontextmanager
async def over_stdio(engine, caller=ANN, piped=()):
    """With `piped`, the input is whole and closed before the server starts."""
    (to_server, incoming), (from_server, outgoing) = socket.socketpair(), socket.socketpair()
    incoming.setblocking(False)  # as some parents leave them
    outgoing.setblocking(False)
    pipes = Pipes(incoming.detach(), outgoing.detach())
    if piped:
        to_server.sendall(b"".join(map(line, piped)))
        to_server.shutdown(socket.SHUT_WR)
        await until(lambda: pipes.ended)
    _, writer = await asyncio.open_connection(sock=to_server)
    reader, unused = await asyncio.open_connection(sock=from_server, limit=2**24)
    client = Stdio(reader, writer, engine)
    serving = serve_stdio(lambda: client.engine, lambda: caller, pipes)
    server = client.server = asyncio.create_task(serving)
    try:
        yield client
    finally:
        writer.close()
        unused.close()
        await asyncio.wait([server])
    assert server.cancelled() or server.result() is None


@asynccontextmanager
async def on_loopback(app):
    """Yields the port of a real server that runs on this loop."""
    config = uvicorn.Config(app, log_config=None, lifespan="off", ws="none")
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        await until(lambda: server.started)
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            await serving


def in_a_host(app, path):
    """Mounted behind middleware that runs it in a task of its own, as FastAPI's does."""

    async def pass_on(request, call_next):
        return await call_next(request)

    host = Starlette(middleware=[Middleware(BaseHTTPMiddleware, dispatch=pass_on)])
    host.mount(path, app)
    return host


def node():
    """Node 22 or later, if this folder's packages are installed. Otherwise the test is skipped."""
    program, reason = _find_node()
    if reason:
        pytest.skip(reason)
    return program


@cache
def _find_node():
    program = shutil.which(os.environ.get("TOOLRAIL_TEST_NODE", "node"))
    version = subprocess.check_output([program, "--version"], text=True) if program else "v0"
    if int(version[1:].partition(".")[0]) < 22:
        return None, "it needs Node 22 or later, on PATH or as $TOOLRAIL_TEST_NODE"
    if not (HERE / "node_modules").exists():
        return None, "run `npm ci` in tests/gateway/mcp"
    return program, None


async def output_of(*command, input=b"", **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(*map(str, command), **pipes, **options)
    try:
        out, err = await process.communicate(input)
    except BaseException:
        process.kill()
        raise
    return process.returncode, out.decode(), err.decode()
