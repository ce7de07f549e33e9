"""Rules for a plan's or a program's progress, from which it goes on without repeating a write."""

from copy import copy
from typing import Any, NamedTuple

from toolrail.store.base import Transaction
from toolrail.store.ledger import HOLD_SECONDS, Terms
from toolrail.store.records import RunRecord


class Opened(NamedTuple):
    head: RunRecord
    is_new: bool
    saved: dict[str, Any]


def begin(tx: Transaction, new: RunRecord, terms: Terms) -> Opened:
    """Start a run, or take up the same one again.

    One with no identity takes up an identical run that was left unfinished.
    """
    head = tx.get(RunRecord, new.id)
    for other in tx.find(RunRecord, "same_call", new.same_call) if new.same_call else ():
        if terms.now <= other.held_until and not (other.holder and tx.is_alive(other.holder)):
            head = other
    if head is None:
        new.held_until = terms.now + HOLD_SECONDS
        tx.put(new)
        return Opened(copy(new), True, {})
    head.holder, head.held_until = new.holder, terms.now + HOLD_SECONDS
    tx.put(head)
    parts = tx.find(RunRecord, "run", head.id)
    return Opened(copy(head), False, {k: v for part in parts for k, v in part.saved.items()})


def save(tx: Transaction, part: RunRecord, terms: Terms) -> bool:
    """False if another run of the same plan has saved something else at this point."""
    if (earlier := tx.get(RunRecord, part.id)) is not None:
        if any(earlier.saved.get(label, saved) != saved for label, saved in part.saved.items()):
            return False
        part.saved = earlier.saved | part.saved
    tx.put(part)
    head = tx.get(RunRecord, part.run or "")
    if head is not None and head.same_call:
        head.held_until = terms.now + HOLD_SECONDS
        tx.put(head)
    return True


def leave(tx: Transaction, id: str, held_until: float | None) -> None:
    """End a run that has no identity. Until `held_until`, the same call takes it up again."""
    head = tx.get(RunRecord, id)
    if head is not None and held_until is not None:
        head.holder, head.held_until = "", held_until
        tx.put(head)
    elif head is not None:
        for record in (head, *tx.find(RunRecord, "run", id)):
            tx.delete(RunRecord, record.id)
