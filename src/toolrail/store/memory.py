"""A store in bounded memory. It lasts as long as its engine."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable
from operator import attrgetter
from typing import Any, TypeVar

from toolrail.core import faults
from toolrail.core.clock import Clock
from toolrail.core.errors import StoreError
from toolrail.store.base import Store
from toolrail.store.records import KINDS, Record

T = TypeVar("T")
R = TypeVar("R", bound=Record)

RECORDS = 20_000
CHARACTERS = 128 * 1024 * 1024
"""Past either bound, each table drops its least recently changed records that can expire."""
PINNED_RECORDS = 200_000
"""Past this many records that never expire, a table is full."""
PRUNE_SECONDS = 60


class _Table:
    def __init__(self, kind: type[Record]) -> None:
        self.records: dict[str, Any] = {}
        self.indexes: dict[str, dict[str, dict[str, None]]] = {name: {} for name in kind.INDEXES}
        self.expiring: OrderedDict[str, int] = OrderedDict()
        self._characters = 0
        self._filed: dict[str, tuple[Any, ...]] = {}
        self._index_list = list(self.indexes.values())
        # The two extra fields make it a tuple however few indexes there are.
        self._keys: Callable[[Record], tuple[Any, ...]] = attrgetter(*kind.INDEXES, "id", "id")
        self._unfiled = (None,) * len(kind.INDEXES)

    def put(self, record: Record) -> None:
        id, expiring = record.id, self.expiring
        self._characters -= expiring.pop(id, 0)
        if record.expires_at is not None:
            size = expiring[id] = record.size()
            self._characters += size
            while len(expiring) > RECORDS or (self._characters > CHARACTERS and len(expiring) > 1):
                self.delete(next(iter(expiring)))
        elif len(self.records) - len(expiring) >= PINNED_RECORDS and id not in self.records:
            raise StoreError(f"The memory store is full of {record.TABLE} that it must keep.")
        self.records[id] = record
        if self._unfiled:
            keys = self._keys(record)
            self._refile(id, self._filed.get(id, self._unfiled), keys)
            self._filed[id] = keys

    def delete(self, id: str) -> None:
        if self.records.pop(id, None) is not None:
            self._characters -= self.expiring.pop(id, 0)
            self._refile(id, self._filed.pop(id, self._unfiled), self._unfiled)

    def _refile(self, id: str, before: tuple[Any, ...], after: tuple[Any, ...]) -> None:
        position = 0
        for index in self._index_list:
            old, new = before[position], after[position]
            position += 1
            if old == new:
                continue
            if old is not None:
                del index[old][id]
                if not index[old]:
                    del index[old]
            if new is not None:
                index.setdefault(new, {})[id] = None


class MemoryStore(Store):
    """It is its own transaction, under one lock."""

    shared = False

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._tables = {kind: _Table(kind) for kind in KINDS}
        self._lock = threading.RLock()
        self._holder = os.urandom(8).hex()
        self._prune_at = clock.monotonic() + PRUNE_SECONDS

    @property
    def holder(self) -> str:
        return self._holder

    async def run(self, conversation: str, synced: bool, work: Callable[..., T], *args: Any) -> T:
        with self._lock:
            if self._clock.monotonic() > self._prune_at:
                self._prune()
            return work(self, *args)

    def submit(
        self, conversation: str, synced: bool, work: Callable[..., object], *args: Any
    ) -> None:
        try:
            with self._lock:
                if self._clock.monotonic() > self._prune_at:
                    self._prune()
                work(self, *args)
        except Exception as error:
            faults.report("The store could not record a change", error)

    async def aclose(self) -> None:
        """There is nothing to flush."""

    def get(self, kind: type[R], id: str) -> R | None:
        return self._tables[kind].records.get(id)

    def find(self, kind: type[R], index: str, value: str) -> list[R]:
        table = self._tables[kind]
        ids = table.indexes[index].get(value)
        return list(map(table.records.__getitem__, ids)) if ids else []

    def put(self, record: Record) -> None:
        self._tables[type(record)].put(record)

    def delete(self, kind: type[Record], id: str) -> None:
        self._tables[kind].delete(id)

    def lock(self, name: str) -> None:
        """The one lock covers everything."""

    def is_alive(self, holder: str) -> bool:
        return holder == self._holder

    def _prune(self) -> None:
        self._prune_at, now = self._clock.monotonic() + PRUNE_SECONDS, self._clock.now()
        for table in self._tables.values():
            for id in [id for id in table.expiring if table.records[id].expires_at <= now]:
                table.delete(id)
