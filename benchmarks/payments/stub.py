"""A payment service that does all it is asked, and ignores idempotency keys.

It prints its loopback port, and serves until its standard input closes.
"""

import asyncio
import json
import sys
from collections import defaultdict, deque
from contextlib import closing, suppress
from typing import Any


class Account:
    def __init__(self) -> None:
        self.effects: list[dict[str, Any]] = []
        self.faults: deque[str] = deque()
        self.released = asyncio.Event()
        self.requests = 0

    async def act(self, kind: str, request: dict[str, Any]) -> tuple[int, Any] | None:
        """The status and body, or None to drop the connection. A fault is words joined by +."""
        fault = self.faults.popleft().split("+") if self.faults else []
        self.requests += 1
        receipt = None
        if "decline" not in fault and "unpaid" not in fault:
            receipt = len(self.effects) + 1
            self.effects.append({**request, "kind": kind, "receipt": receipt})
        if "hold" in fault:
            await self.released.wait()
        if "drop" in fault:
            return None
        return (402 if "decline" in fault else 503 if "error" in fault else 200), receipt

    async def answer(self, action: str, request: Any) -> tuple[int, Any] | None:
        if action in ("pay", "undo"):
            return await self.act(action, request)
        if action == "faults":
            self.faults += request
        elif action == "release":
            self.released.set()
            self.released = asyncio.Event()
        return 200, {"effects": self.effects, "requests": self.requests}


async def serve() -> None:
    accounts: dict[str, Account] = defaultdict(Account)

    async def handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(ConnectionError, EOFError, asyncio.CancelledError):
            head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
            length = int(head.partition("content-length:")[2].split()[0])
            request = json.loads(await reader.readexactly(length))
            _, account, action = head.split()[1].split("/")
            if answer := await accounts[account].answer(action, request):
                body = json.dumps(answer[1])
                reply = f"HTTP/1.0 {answer[0]} -\r\nContent-Length: {len(body)}\r\n\r\n{body}"
                writer.write(reply.encode())

    server = await asyncio.start_server(handle, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(serve())
