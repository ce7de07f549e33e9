"""Changes that must reach the store even though it is down just now."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from toolrail.core import faults
from toolrail.core.clock import Clock
from toolrail.core.errors import StoreError
from toolrail.core.tasks import Background, spawn
from toolrail.store.base import Store

RETRY_SECONDS = 1.0


class Owed:
    """No claim is made while anything is owed, so the backlog is bounded by the writes in flight.

    The work may have been committed before it failed, so it must be safe to repeat.
    """

    def __init__(self, store: Store, clock: Clock, stragglers: Background) -> None:
        self.backlog: deque[tuple[Any, ...]] = deque()
        self._store = store
        self._clock = clock
        self._stragglers = stragglers

    async def ensure(
        self, conversation: str, synced: bool, work: Callable[..., object], *args: Any
    ) -> None:
        try:
            if self.backlog:  # which keeps the order
                await self.pay()
            await self._store.run(conversation, synced, work, *args)
        except StoreError as error:
            faults.report(
                "The store could not record a write's outcome, and will be retried", error
            )
            self.add(conversation, work, *args)

    def add(self, conversation: str, work: Callable[..., object], *args: Any) -> None:
        self.backlog.append((conversation, True, work, *args))
        if len(self.backlog) == 1:
            self._stragglers.keep(spawn(self._retry()))

    async def pay(self) -> None:
        """Raises StoreError if the store is still down."""
        # Always from the head: a debt that another caller has paid must not land again later.
        while debt := self._oldest():
            await self._store.run(*debt)
            with suppress(ValueError):  # another caller has paid it too
                self.backlog.remove(debt)

    def _oldest(self) -> tuple[Any, ...] | None:
        try:
            return self.backlog[0]
        except IndexError:  # not checked first, as another thread may empty it
            return None

    async def _retry(self) -> None:
        while self.backlog:
            await self._clock.sleep(RETRY_SECONDS)
            with suppress(StoreError):
                await self.pay()
