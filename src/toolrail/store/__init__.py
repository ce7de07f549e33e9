"""What outlives a call: the ledger, approvals, transactions, sessions and kept values."""

from toolrail.core.clock import Clock
from toolrail.store.base import Store, StoreError
from toolrail.store.memory import MemoryStore

__all__ = ["Store", "StoreError", "open_store"]


def open_store(url: str | None, clock: Clock) -> Store:
    return MemoryStore(clock)
