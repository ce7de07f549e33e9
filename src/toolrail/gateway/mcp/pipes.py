"""Takes standard input and output for the protocol, out of reach of all other code.

Threads do the reading and writing, since an event loop cannot wait on a file or a Windows pipe.
"""

import asyncio
import os
import sys
import threading
from collections import deque
from contextlib import suppress
from queue import SimpleQueue

from toolrail.core.tasks import resolve

CHUNK_BYTES = 256 * 1024
CHUNKS_AHEAD = 64
BACKLOG_BYTES = 8 * 1024 * 1024
"""With this much unread by the client, no more requests are taken up."""


def claim_stdio() -> "Pipes":
    """From now on, whatever is printed goes to standard error, and standard input is empty.

    That holds for C code and child processes too. Call it before any tool's source is imported.
    """
    pipes = Pipes(os.dup(0), os.dup(1))  # which no child program inherits
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return pipes


class Pipes:
    """The two ends of a connection. One task reads; any may write."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self.ended = False
        """The client has closed one of its ends. Some of its input may still be unread."""
        self._chunks: deque[bytes] = deque()
        self._room = threading.Semaphore(CHUNKS_AHEAD)
        self._unwritten: SimpleQueue[bytes | None] = SimpleQueue()
        self._queued = self._written = 0
        self._waiter: asyncio.Future[None] | None = None
        self._draining = False
        for job, descriptor in ((self._read_all, incoming), (self._write_all, outgoing)):
            if os.name == "posix":  # where a parent's non-blocking mode is inherited
                os.set_blocking(descriptor, True)
            threading.Thread(
                target=job, args=(descriptor,), name="toolrail-stdio", daemon=True
            ).start()

    async def read(self) -> bytes:
        """Some input, or nothing at its end."""
        while not self._chunks:
            self._waiter = asyncio.get_running_loop().create_future()
            if not self._chunks:  # a thread may have added one before it could see the waiter
                await self._waiter
        self._room.release()
        return self._chunks.popleft()

    def write(self, data: bytes) -> None:
        self._queued += len(data)
        self._unwritten.put(data)

    @property
    def is_behind(self) -> bool:
        return self._queued - self._written > BACKLOG_BYTES

    async def drain(self) -> None:
        """Wait until all is written, or cannot be."""
        self._draining = True
        while self._written < self._queued:
            self._waiter = asyncio.get_running_loop().create_future()
            if self._written < self._queued:
                await self._waiter
        self._draining = False

    def close(self) -> None:
        """Close the outgoing end, after what has been written."""
        self._unwritten.put(None)

    def _read_all(self, descriptor: int) -> None:
        with suppress(OSError), open(descriptor, "rb", buffering=0) as source:
            while self._room.acquire() and (chunk := source.read(CHUNK_BYTES)):
                self._chunks.append(chunk)
                self._wake()
        self._end()

    def _write_all(self, descriptor: int) -> None:
        with open(descriptor, "wb", buffering=0) as sink:
            while (data := self._unwritten.get()) is not None:
                rest = memoryview(data)
                try:
                    while rest:
                        rest = rest[sink.write(rest) :]
                except OSError:
                    self._end()
                self._written += len(data)
                if self._draining:
                    self._wake()

    def _end(self) -> None:
        if not self.ended:
            self.ended = True
            self._chunks.append(b"")
            self._wake()

    def _wake(self) -> None:
        if (waiter := self._waiter) is not None and not waiter.done():
            resolve(waiter, None)
