"""A store in bounded memory. It lasts as long as its engine."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable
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
    """Indexes are brought up to date only when searched. Most records change again before that."""

    def __init__(self, kind: type[Record]) -> None:
        self.records: dict[str, Any] = {}
        self.expiring: OrderedDict[str, int] = OrderedDict()
        self._characters = 0
        self._indexes = {name: _Index(name) for name in kind.INDEXES}
        self._changed: dict[str, None] = {}
        self._filed: set[str] = set()

    def put(self, record: Record) -> None:
        id, expiring = record.id, self.expiring
        if id in expiring:
            self._characters -= expiring.pop(id)
        if record.expires_at is not None:
            size = expiring[id] = record.size()
            self._characters += size
            while len(expiring) > RECORDS or (self._characters > CHARACTERS and len(expiring) > 1):
                self.delete(next(iter(expiring)))
        elif len(self.records) - len(expiring) >= PINNED_RECORDS and id not in self.records:
            raise StoreError(f"The memory store is full of {record.TABLE} that it must keep.")
        self.records[id] = record
        self._changed[id] = None

    def delete(self, id: str) -> None:
        if self.records.pop(id, None) is not None:
            if id in self.expiring:
                self._characters -= self.expiring.pop(id)
            self._changed.pop(id, None)
            if id in self._filed:
                self._filed.remove(id)
                for index in self._indexes.values():
                    index.file(id, None)

    def find(self, name: str, value: str) -> list[Any]:
        if self._changed:
            for id in self._changed:
                record = self.records[id]
                for index in self._indexes.values():
                    key = getattr(record, index.name)
                    if key is not None or id in index.keys:
                        index.file(id, key)
            self._filed.update(self._changed)
            self._changed.clear()
        ids = self._indexes[name].ids.get(value)
        return list(map(self.records.__getitem__, ids)) if ids else []


class _Index:
    def __init__(self, name: str) -> None:
        self.name = name
        self.ids: dict[str, dict[str, None]] = {}
        self.keys: dict[str, str] = {}

    def file(self, id: str, key: str | None) -> None:
        old = self.keys.pop(id, None)
        if old is not None:
            del self.ids[old][id]
            if not self.ids[old]:
                del self.ids[old]
        if key is not None:
            self.keys[id] = key
            self.ids.setdefault(key, {})[id] = None


class MemoryStore(Store):
    """It is its own transaction, under one lock."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._monotonic = clock.monotonic
        self.shared = False
        self._tables = {kind: _Table(kind) for kind in KINDS}
        self._lock = threading.RLock()
        self._holder = os.urandom(8).hex()
        self._prune_at = clock.monotonic() + PRUNE_SECONDS

    @property
    def holder(self) -> str:
        return self._holder

    async def run(self, conversation: str, synced: bool, work: Callable[..., T], *args: Any) -> T:
        with self._lock:
            if self._monotonic() > self._prune_at:
                self._prune()
            return work(self, *args)

    def submit(
        self, conversation: str, synced: bool, work: Callable[..., object], *args: Any
    ) -> None:
        try:
            with self._lock:
                if self._monotonic() > self._prune_at:
                    self._prune()
                work(self, *args)
        except Exception as error:
            faults.report("The store could not record a change", error)

    async def aclose(self) -> None:
        """There is nothing to flush."""

    def get(self, kind: type[R], id: str) -> R | None:
        return self._tables[kind].records.get(id)

    def find(self, kind: type[R], index: str, value: str) -> list[R]:
        return self._tables[kind].find(index, value)

    def put(self, record: Record) -> None:
        self._tables[type(record)].put(record)

    def delete(self, kind: type[Record], id: str) -> None:
        self._tables[kind].delete(id)

    def lock(self, name: str) -> None:
        """The one lock covers everything."""

    def is_alive(self, holder: str) -> bool:
        return holder == self._holder

    def is_stalled(self, holder: str) -> bool:
        return False

    def _prune(self) -> None:
        self._prune_at, now = self._clock.monotonic() + PRUNE_SECONDS, self._clock.now()
        for table in self._tables.values():
            for id in [id for id in table.expiring if table.records[id].expires_at <= now]:
                table.delete(id)
