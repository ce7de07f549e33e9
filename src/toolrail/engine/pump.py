"""Reads a blocking iterator on a thread, so that tools can run while it waits."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncGenerator, Iterable
from contextlib import suppress
from typing import Any

from toolrail.core import threads
from toolrail.core.tasks import pause, resolve

READ_AHEAD = 1024


class _Pump:
    def __init__(self) -> None:
        self.items: deque[Any] = deque()
        self.room = threading.Event()
        self.waiter: asyncio.Future[None] | None = None
        self.abandoned = False
        self.ended = False
        self.error: BaseException | None = None

    def read(self, source: Iterable[Any]) -> None:
        items = self.items
        for item in source:
            items.append(item)
            if self.waiter is not None:
                self._wake()
            while len(items) >= READ_AHEAD and not self.abandoned:
                self.room.wait()
                self.room.clear()
            if self.abandoned:
                with suppress(AttributeError):
                    source.close()  # type: ignore[attr-defined]
                break

    def end(self, outcome: threads.Outcome) -> None:
        self.error, self.ended = outcome[1], True
        self._wake()

    def _wake(self) -> None:
        waiter, self.waiter = self.waiter, None
        if waiter is not None:
            resolve(waiter, None)


async def batches(source: Iterable[Any]) -> AsyncGenerator[list[Any], None]:
    """Yield whatever has arrived since the last batch."""
    pump, loop = _Pump(), asyncio.get_running_loop()
    threads.submit(pump.read, {"source": source}, pump.end)
    try:
        while not pump.ended or pump.items:
            if pump.items:
                batch = [pump.items.popleft() for _ in range(len(pump.items))]
                pump.room.set()
                yield batch
                if pump.items:  # a source that never waits must not keep the loop to itself
                    await pause()
                continue
            waiter = pump.waiter = loop.create_future()
            # The thread may have moved on before it could see the waiter.
            if not pump.items and not pump.ended:
                await waiter
        if pump.error is not None:
            raise pump.error
    finally:
        pump.abandoned = True
        pump.room.set()
