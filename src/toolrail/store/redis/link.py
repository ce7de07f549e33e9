"""An engine's line to Redis: one thread that batches its requests and renews its leases."""

import asyncio
import os
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakSet

from toolrail.core.faults import log

if TYPE_CHECKING:
    from toolrail.store.redis.server import Server

RENEW_SECONDS = 1.5
RECONNECT_SECONDS = 0.1
IDLE_SECONDS = 60.0
"""After this long without a call the thread ends, and the engine stops counting as a replica."""
BATCH = 250
"""The most requests in one round trip, since Redis serves nobody else meanwhile."""
LASTING = ("forget", "charge")
"""These must reach Redis even if it is down now. Doing one twice errs on the safe side."""

Op = tuple[Any, ...]
"""The name of one of the script's operations, and its arguments."""
Answers = list[Any] | None


class _Reply(asyncio.Future[Answers]):
    def cancel(self, msg: Any = None) -> bool:
        """The waiting task is then cancelled when it wakes, and can give back what was granted."""
        return False


class _Request(NamedTuple):
    ops: Sequence[Op]
    reply: _Reply | None


_links: "WeakSet[Link]" = WeakSet()


class Link:
    """Works from any thread and event loop, and after a fork. Requests keep their order.

    Only the requests in flight wait for a server that has failed. Later ones are answered None
    at once, until the thread has reached it again.
    """

    def __init__(self, server: "Server") -> None:
        self._server = server
        self.replicas = server.fewest_replicas
        """How many engines used the server when it was last heard from."""
        self._start_afresh()
        _links.add(self)

    def _start_afresh(self) -> None:
        self.is_down = False
        self._name = os.urandom(8).hex()
        self._tokens = count()
        self._changed = threading.Condition(threading.RLock())
        self._queue: deque[_Request] = deque()
        self._leases: dict[Op, asyncio.AbstractEventLoop] = {}
        self._owed: dict[Op, None] = {}
        self._thread: threading.Thread | None = None
        self._closing = False
        self._used_at = self._renewed_at = time.monotonic()

    def token(self) -> str:
        """A name that no other request of any replica has."""
        return f"{self._name}{next(self._tokens):x}"

    def share_of(self, limit: int) -> int:
        return max(1, limit // self.replicas)

    def ask(self, ops: Sequence[Op]) -> asyncio.Future[Answers]:
        """The answers, up to the first operation that stops the rest. None if Redis is down."""
        reply = _Reply()
        if not self._accept(_Request(ops, reply)):
            reply.set_result(None)
        return reply

    def tell(self, ops: Sequence[Op]) -> None:
        self._accept(_Request(ops, None))

    def hold(self, renewal: Op) -> None:
        """Send this again and again until `let_go`, while the running event loop runs."""
        self._leases[renewal] = asyncio.get_running_loop()

    def let_go(self, renewal: Op) -> None:
        self._leases.pop(renewal, None)

    async def aclose(self) -> None:
        """Send what is waiting, and disconnect. A later request connects again."""
        with self._changed:
            thread = self._thread
            self._closing = thread is not None
            self._changed.notify()
        while thread and thread.is_alive():  # not `to_thread`, which is refused at exit
            await asyncio.sleep(0.001)

    def _accept(self, request: _Request) -> bool:
        with self._changed:
            self._used_at = time.monotonic()
            if self._thread is None:
                self._start()
            if self.is_down:
                self._owe(request)
                return False
            self._queue.append(request)
            if len(self._queue) == 1:
                self._changed.notify()
            return True

    def _start(self) -> None:
        thread = threading.Thread(target=self._serve, name="toolrail-redis", daemon=True)
        thread.start()
        self._thread = thread

    def _owe(self, request: _Request) -> None:
        # Bounded by the tools, and by the calls that were running when Redis failed.
        self._owed.update((op, None) for op in request.ops if op[0] in LASTING)

    def _serve(self) -> None:
        while (batch := self._next_batch()) is not None:
            self._exchange(batch)
        if self._owed or not self.is_down:
            with suppress(Exception):
                self._server.exchange(self._name, [[*self._owed, ("leave",)]])
                self._owed.clear()
        if self._owed:
            log.error("Redis never got %d invalidations or charges.", len(self._owed))
        self._server.close()
        with self._changed:
            self._thread, self._closing, self.is_down = None, False, False
            if self._queue:
                self._start()

    def _next_batch(self) -> list[_Request] | None:
        with self._changed:
            queue = self._queue
            if not queue and not self._closing:
                due = self._renewed_at + RENEW_SECONDS - time.monotonic()
                self._changed.wait(RECONNECT_SECONDS if self.is_down else due)
            if not queue:
                is_idle = time.monotonic() > self._used_at + IDLE_SECONDS
                if self._closing or (is_idle and not self._leases and not self._owed):
                    return None
            return [queue.popleft() for _ in range(min(len(queue), BATCH))]

    def _exchange(self, batch: list[_Request]) -> None:
        owed = list(self._owed)
        first = owed + self._renewals()
        requests: list[Sequence[Op]] = [first] if first else []
        requests += [request.ops for request in batch]
        try:
            replicas, answers = self._server.exchange(self._name, requests)
        except Exception as error:
            self._fail(batch, error)
            return
        if self.is_down:
            with self._changed:
                for op in owed:
                    del self._owed[op]
                self.is_down = False
                self._queue.extend(_Request((op,), None) for op in self._owed)
                self._owed.clear()
            log.warning("Redis is back. Limits, breakers, budgets and caches are shared again.")
        elif owed:  # left over from before the engine was closed
            self._owed.clear()
        self.replicas = max(replicas, self._server.fewest_replicas)
        _announce(batch, answers[bool(first) :])

    def _renewals(self) -> list[Op]:
        now = time.monotonic()
        if now < self._renewed_at + RENEW_SECONDS and not self.is_down:
            return []
        self._renewed_at, renewals = now, []
        for renewal, loop in self._leases.copy().items():
            if loop.is_running():
                renewals.append(renewal)
            elif loop.is_closed():
                self.let_go(renewal)
        return renewals

    def _fail(self, batch: list[_Request], error: Exception) -> None:
        with self._changed:
            was_down, self.is_down = self.is_down, True
            batch += self._queue
            self._queue.clear()
            for request in batch:
                self._owe(request)
        if not was_down:
            log.warning(
                "Redis is out of reach. Until it is back, caches miss, budgets refuse, and this "
                "replica keeps to 1/%d of each limit: %s",
                self.replicas,
                str(error).partition("\n")[0],
            )
        _announce(batch, [None] * len(batch))


def _announce(batch: list[_Request], answers: Sequence[Answers]) -> None:
    """Wakes each event loop once."""
    by_loop: dict[asyncio.AbstractEventLoop, list[tuple[_Reply, Answers]]] = {}
    for (_, reply), answer in zip(batch, answers, strict=True):
        if reply is not None:
            by_loop.setdefault(reply.get_loop(), []).append((reply, answer))
    for loop, replies in by_loop.items():
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(_wake, replies)


def _wake(replies: list[tuple[_Reply, Answers]]) -> None:
    for reply, answer in replies:
        reply.set_result(answer)


def _leave_the_parents_threads() -> None:
    for link in _links:
        link._server.forget()
        link._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_the_parents_threads)
