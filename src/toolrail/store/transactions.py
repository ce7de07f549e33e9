"""Rules for transactions: writes that stand or are undone together.

open ─┬─ committed
      ├─ paused (an approval) ── open
      └─ undoing ─┬─ undone
                  └─ parked ── an operator: undoing or committed
"""

from copy import copy

from toolrail.core.errors import OperatorError
from toolrail.store import ledger
from toolrail.store.base import Transaction
from toolrail.store.ledger import Outcome, Terms
from toolrail.store.records import Entry, TransactionRecord, TransactionState
from toolrail.store.sessions import touch

ENDED = ("committed", "undone")
INTERRUPTED = "its process stopped before it ended"


def get(tx: Transaction, id: str) -> TransactionRecord:
    record = tx.get(TransactionRecord, id)
    if record is None:
        raise OperatorError(f"There is no transaction {id!r:.80}.")
    return copy(record)


def steps(tx: Transaction, id: str, now: float) -> list[Entry]:
    """Its log, oldest first."""
    entries = sorted(tx.find(Entry, "transaction", id), key=lambda entry: abs(entry.step))
    return [ledger.seen(tx, entry, now) for entry in entries]


def begin(tx: Transaction, new: TransactionRecord, terms: Terms) -> None:
    """Open a transaction, or take over the one that an earlier run of the same turn left open."""
    record = tx.get(TransactionRecord, new.id)
    if record is None or (record.state == "undone" and not steps(tx, new.id, terms.now)):
        record = new
    elif record.state not in ("open", "paused"):
        return
    record.holder = new.holder
    _move(tx, record, "open", terms)


def conclude(
    tx: Transaction,
    id: str,
    wanted: TransactionState,
    reason: str | None,
    holder: str,
    terms: Terms,
) -> TransactionRecord:
    """Commit, pause or start to undo it, unless another run of it has decided first."""
    record = get(tx, id)
    if record.state in ("open", "paused"):
        if wanted == "committed" and _doubts(tx, id, terms):
            wanted, reason = "undoing", "the outcome of one of its writes is unknown"
        record.holder, record.reason = holder, reason
        _move(tx, record, wanted, terms)
    return copy(record)


def reopen(
    tx: Transaction, id: str, wanted: TransactionState, by: str, holder: str, terms: Terms
) -> TransactionRecord:
    """An operator's word on a transaction that is stuck."""
    record = get(tx, id)
    if not _is_stuck(tx, record) and record.state != "paused":
        raise OperatorError(f"Transaction {id} is {record.state}, not parked.")
    if doubts := _doubts(tx, id, terms):
        raise OperatorError(f"Settle the unknown write first: {', '.join(doubts)}.")
    record.holder, record.settled_by = holder, by
    record.reason = record.reason or INTERRUPTED
    _move(tx, record, wanted, terms)
    return copy(record)


def mark_undone(tx: Transaction, id: str, undo_id: str, terms: Terms) -> None:
    if undo := tx.get(Entry, undo_id):
        undo.step = 0  # until now, only it showed that the write had been undone
        ledger.save(tx, undo, terms)
    entry = tx.get(Entry, id)
    if entry is not None and entry.state == "succeeded":
        ledger.record_outcome(tx, entry, Outcome("undone", entry.value), terms)


def forget_failure(tx: Transaction, id: str) -> None:
    """Let an undo that failed be tried again."""
    entry = tx.get(Entry, id)
    if entry is not None and entry.state == "failed":
        tx.delete(Entry, id)


def end_rollback(tx: Transaction, id: str, terms: Terms) -> tuple[TransactionRecord, list[Entry]]:
    record, log = get(tx, id), steps(tx, id, terms.now)
    standing = any(entry.state in ledger.MAY_STAND for entry in log)
    if record.state in ("undoing", "parked"):
        _move(tx, record, "parked" if standing else "undone", terms)
    return copy(record), log


def stuck(tx: Transaction) -> list[TransactionRecord]:
    """Those that are parked, and those whose process has died."""
    found = [
        copy(record)
        for state in ("parked", "open", "undoing")
        for record in tx.find(TransactionRecord, "state", state)
        if _is_stuck(tx, record)
    ]
    return sorted(found, key=lambda record: record.created_at)


def _is_stuck(tx: Transaction, record: TransactionRecord) -> bool:
    if record.state in ("open", "undoing"):
        return record.steps > 0 and not tx.is_alive(record.holder)
    return record.state == "parked"


def _doubts(tx: Transaction, id: str, terms: Terms) -> list[str]:
    return [entry.id for entry in steps(tx, id, terms.now) if entry.state in ledger.OPEN_STATES]


def _move(
    tx: Transaction, record: TransactionRecord, state: TransactionState, terms: Terms
) -> None:
    ended = state in ENDED
    record.state = state
    record.expires_at = terms.now + terms.retention if ended or not record.steps else None
    tx.put(record)
    session = touch(tx, record.conversation, terms.now, terms.retention)
    if state == "open" or session.transaction == record.id:
        session.transaction = None if ended or state == "parked" else record.id
        tx.put(session)
    if ended:
        for entry in tx.find(Entry, "transaction", record.id):
            entry.step = -entry.step  # which lets it expire, and keeps its place
            ledger.save(tx, entry, terms)
