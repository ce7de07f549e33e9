"""A fair semaphore that several threads and event loops can share."""

import asyncio
import threading
from collections import OrderedDict

from toolrail.core.clock import Clock
from toolrail.core.tasks import resolve


class Slots:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0
        self._lock = threading.Lock()
        self._waiters: OrderedDict[asyncio.Future[None], None] = OrderedDict()

    @property
    def waiting(self) -> int:
        return len(self._waiters)

    def try_acquire(self) -> bool:
        with self._lock:
            if self.used >= self.limit:
                return False
            self.used += 1
            return True

    async def acquire(self, seconds: float, clock: Clock) -> bool:
        """Queue for a slot. Returns False if none came within `seconds`."""
        waiter: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        with self._lock:
            self._waiters[waiter] = None
            self._hand_out()
        try:
            await clock.wait(waiter, seconds)
        except BaseException:
            if self._leave(waiter):
                self.release()
            raise
        return self._leave(waiter)

    def release(self) -> None:
        with self._lock:
            self.used -= 1
            if self._waiters:
                self._hand_out()

    def resize(self, limit: int) -> None:
        with self._lock:
            self.limit = limit
            self._hand_out()

    def _hand_out(self) -> None:
        while self._waiters and self.used < self.limit:
            waiter, _ = self._waiters.popitem(last=False)
            self.used += resolve(waiter, None)

    def _leave(self, waiter: asyncio.Future[None]) -> bool:
        """Leave the queue. Returns whether a slot was handed over first."""
        with self._lock:
            return self._waiters.pop(waiter, True) is True
