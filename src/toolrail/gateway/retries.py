"""Keeps a retry from reaching the ledger before the news that its first try was given up."""

import asyncio
import time
from typing import Self

from toolrail.core.tasks import pause
from toolrail.policies.ledger import NOTICE_SECONDS

PASSES = 6
"""Of the event loop: enough for a closed connection to cancel its request."""
PATIENCE_SECONDS = 0.1
"""No client tires of a call sooner. A twin that is younger is waited for only if it has left."""


class Tries:
    """The requests in flight that may write."""

    def __init__(self) -> None:
        self.twins: dict[tuple[str, str, int], dict[Try, None]] = {}
        """Those that are alike, oldest first."""
        self.counts: dict[str, int] = {}
        self.given_up: set[Try] = set()


class Try:
    """One such request, for as long as its block runs."""

    _ended: asyncio.Future[None] | None = None

    def __init__(self, tries: Tries, owner: str, target: str, sent: str | bytes) -> None:
        self._tries = tries
        self._owner = owner
        self._key = (owner, target, hash(sent))
        self._began = time.monotonic()

    def __enter__(self) -> Self:
        tries = self._tries
        tries.twins.setdefault(self._key, {})[self] = None
        tries.counts[self._owner] = tries.counts.get(self._owner, 0) + 1
        return self

    def __exit__(self, *_: object) -> None:
        tries = self._tries
        del tries.twins[self._key][self]
        if not tries.twins[self._key]:
            del tries.twins[self._key]
        if others := tries.counts.pop(self._owner) - 1:
            tries.counts[self._owner] = others
        tries.given_up.discard(self)
        if self._ended is not None:
            self._ended.set_result(None)

    def give_up(self) -> None:
        """Its client has left. The ledger will know that by the end of the block."""
        self._tries.given_up.add(self)

    async def let_earlier_ones_leave(self) -> None:
        """A retry can overtake the disconnection: in a busy loop, or on its way through a proxy."""
        tries = self._tries
        if tries.counts[self._owner] == 1:
            return
        first = next(iter(tries.twins[self._key]))
        if first is not self and self._began - first._began >= PATIENCE_SECONDS:
            await asyncio.wait([first._end()], timeout=NOTICE_SECONDS)
        for _ in range(PASSES):
            await pause()
        if leaving := [each._end() for each in tries.given_up if each._owner == self._owner]:
            await asyncio.wait(leaving)

    def _end(self) -> asyncio.Future[None]:
        if self._ended is None:
            self._ended = asyncio.get_running_loop().create_future()
        return self._ended
