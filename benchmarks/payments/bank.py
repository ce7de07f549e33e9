"""The client of the payment stub."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from toolrail import ToolError


@contextmanager
def running_stub() -> Iterator[int]:
    """Gives the port of a stub that lives as long as the block."""
    command = [sys.executable, str(Path(__file__).with_name("stub.py"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stub:
        try:
            yield int(stub.stdout.readline())
        finally:
            stub.kill()


class HttpError(Exception):
    def __init__(self, status_code: int) -> None:
        self.status_code = status_code


class Bank:
    """A fresh account at the stub."""

    def __init__(self, port: int) -> None:
        self.account = os.urandom(8).hex()
        self._address = ("127.0.0.1", port)

    async def send(self, action: str, **request: Any) -> int:
        """Pay or undo. Returns the receipt's number."""
        reader, writer = await asyncio.open_connection(*self._address)
        with closing(writer):
            writer.write(self._request(action, request))
            return _body(await reader.read())

    def send_sync(self, action: str, **request: Any) -> int:
        return self._exchange(action, request)

    def will(self, *faults: str) -> None:
        """Script the next requests. Each takes effect, unless it is "decline" or "unpaid".

        "hold" answers only after `release`, "drop" closes the connection, and "error" is a 503.
        Join them with +.
        """
        self._exchange("faults", faults)

    def release(self) -> None:
        self._exchange("release")

    @property
    def requests(self) -> int:
        return self._exchange("statement")["requests"]

    @property
    def effects(self) -> list[dict[str, Any]]:
        return self._exchange("statement")["effects"]

    @property
    def paid(self) -> list[str]:
        """The order of each payment, oldest first."""
        return [effect["order"] for effect in self.effects if effect["kind"] == "pay"]

    @property
    def keys(self) -> list[str]:
        return [effect["key"] for effect in self.effects]

    def receipt(self, key: str) -> int | None:
        return next((effect["receipt"] for effect in self.effects if effect["key"] == key), None)

    def reconcile(self, args: object, ctx: Any) -> int:
        """For `Reconcile`."""
        if receipt := self.receipt(ctx.idempotency_key):
            return receipt
        raise ToolError("There is no such payment.")

    def _exchange(self, action: str, request: object = None) -> Any:
        with socket.create_connection(self._address, 60) as connection:
            connection.sendall(self._request(action, request))
            with connection.makefile("rb") as reply:
                return _body(reply.read())

    def _request(self, action: str, request: object) -> bytes:
        body = json.dumps(request)
        head = f"POST /{self.account}/{action} HTTP/1.0\r\nContent-Length: {len(body)}"
        return f"{head}\r\n\r\n{body}".encode()


def _body(reply: bytes) -> Any:
    if not reply:
        raise ConnectionResetError("The bank hung up.")
    status = int(reply.split()[1])
    if status == 402:
        raise ToolError("The bank declined it.")
    if status != 200:
        raise HttpError(status)
    return json.loads(reply.partition(b"\r\n\r\n")[2])
