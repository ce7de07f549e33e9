"""The ledger's rules: when a write may run, and what is recorded of it.

Each function is one atomic step, the same on every back end. The ids and digests made here are
stored, so they must not change between releases.
"""

from collections.abc import Collection, Iterable
from copy import copy
from dataclasses import dataclass
from hashlib import blake2b
from typing import Literal, NamedTuple

from toolrail.core.result import Result
from toolrail.store import approvals
from toolrail.store.base import Transaction
from toolrail.store.records import ApprovalRecord, Entry, EntryState, TransactionRecord

HOLD_SECONDS = 600
"""How long an identical call is held where nothing but its arguments identifies it."""
UNSETTLED = "unsettled"
OPEN_STATES = ("running", "unknown")
MAY_STAND = ("succeeded", *OPEN_STATES)


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


def entry_id(conversation: str, tool: str, key: str) -> str:
    return digest(ascii((conversation, tool, key)).encode())


def same_call_key(conversation: str, tool: str, fingerprint: str) -> str:
    return f"{fingerprint}{len(tool)}:{tool}{conversation}"


def once_listing(tool: str) -> str:
    return f"once {tool}"


@dataclass(slots=True)
class Terms:
    """What a claim depends on, beside its entry."""

    now: float
    retention: float
    shared: bool
    """Other processes use the store, so any entry's holder may die."""
    keyed: bool = False
    """The entry's id may have been seen before."""
    idempotent: bool = False
    holds: bool = True
    """Earlier calls with an outcome that nobody got hold this one."""
    answered: Collection[str] = ()
    """Entries whose outcome the same turn already carries."""
    approval_life: float | None = None
    """Set if the call needs approval."""
    history: frozenset[str] | None = None
    """The entries that an approval's predicate was shown."""


class Verdict(NamedTuple):
    kind: Literal[
        "run",
        "follow",  # this entry answers the call, now or when it ends
        "blocked",  # by this entry, of the same tool with other arguments
        "once",  # this entry holds the Once key
        "key_reused",
        "pending",
        "rejected",
        "stale",  # the history has changed
        "closed",  # its transaction has ended
    ]
    entry: Entry
    approval: ApprovalRecord | None = None


def state_of(tx: Transaction, entry: Entry, now: float) -> EntryState:
    """A claim whose holder has died, or has gone quiet, is unknown. It is never free."""
    if entry.state == "running" and (now > entry.deadline or not tx.is_alive(entry.holder)):
        return "unknown"
    return entry.state


def seen(tx: Transaction, entry: Entry, now: float) -> Entry:
    """A copy, for use outside the transaction, with its state as of now."""
    view = copy(entry)
    view.state = state_of(tx, entry, now)
    view.in_flight = (entry.in_flight or entry.state == "running") and tx.is_alive(entry.holder)
    return view


def look_up(tx: Transaction, id: str, now: float) -> tuple[Entry, Entry, str] | None:
    """A call's own entry, the entry that answers it, and the arguments that bind it."""
    own = tx.get(Entry, id)
    entry = _answering(tx, own)
    if own is None or entry is None or _was_blocked(own, entry):
        return None
    approval = tx.get(ApprovalRecord, own.approval or "") if own.state == "waiting" else None
    return copy(own), seen(tx, entry, now), (approval and approval.edited) or entry.arguments


def history(tx: Transaction, conversation: str) -> list[Entry]:
    """The session's writes that took effect or may have, oldest first."""
    entries = tx.find(Entry, "session", conversation)
    counted = (copy(entry) for entry in entries if entry.state in MAY_STAND)
    return sorted(counted, key=lambda entry: entry.created_at)


def claim(tx: Transaction, new: Entry, terms: Terms) -> Verdict:
    """Record `new` as running, unless something says that it must not run."""
    own = tx.get(Entry, new.id) if terms.keyed else None
    if own and own.sent != new.sent and own.fingerprint != new.fingerprint:
        return Verdict("key_reused", copy(own))
    first = _answering(tx, own)
    if own and first and _was_blocked(own, first):
        if first.state in MAY_STAND:
            return Verdict("blocked", seen(tx, first, terms.now))
        first = None
    approval = None
    if first is not None and first.state == "waiting":
        approval = tx.get(ApprovalRecord, first.approval or "")
        first = tx.get(Entry, approval.used_by) if approval and approval.used_by else None
    unattached = first is None and approval is None
    if first is None and terms.holds:
        first = _identical(tx, new, terms)
    if first is not None and first.state != "cleared":
        return _repeat(tx, new, first, terms)
    if new.declared and new.session and (other := _blocker(tx, new, terms)):
        if unattached:
            _refer(tx, new, other, terms)
        return Verdict("blocked", seen(tx, other, terms.now))
    if new.once:
        tx.lock(new.once)
        for other in tx.find(Entry, "once", new.once):
            return Verdict("once", seen(tx, other, terms.now))
    transaction = tx.get(TransactionRecord, new.transaction) if new.transaction else None
    if new.transaction and not _takes_writes(tx, transaction):
        return Verdict("closed", new)
    if approval is not None or terms.approval_life is not None:
        if verdict := _await_approval(tx, new, approval, terms):
            return verdict
    elif terms.history is not None and terms.history != {
        entry.id for entry in history(tx, new.conversation)
    }:
        return Verdict("stale", new)
    if transaction is not None:
        transaction.steps = new.step = transaction.steps + 1
        tx.put(transaction)
    if first is not None:  # the backend may yet see the cleared attempt, so its key goes on
        new.idempotency_key = first.idempotency_key
        if first.id != new.id:
            _point(tx, first, new.id, terms)
            new.sent = new.sent or ""  # so that it is kept after delivery
    save(tx, new, terms)
    return Verdict("run", new, copy(tx.get(ApprovalRecord, new.approval)) if new.approval else None)


def _takes_writes(tx: Transaction, transaction: TransactionRecord | None) -> bool:
    return (
        transaction is not None
        and transaction.state == "open"
        and (not transaction.spans_turns or tx.is_alive(transaction.holder))
    )


def _answering(tx: Transaction, entry: Entry | None) -> Entry | None:
    while entry is not None and entry.follows is not None:
        entry = tx.get(Entry, entry.follows)
    return entry


def _was_blocked(own: Entry, answering: Entry) -> bool:
    """A blocked call points to its blocker, so that handing its turn in again cannot run it."""
    return own.fingerprint != answering.fingerprint


def _went_unheard(tx: Transaction, entry: Entry, terms: Terms) -> bool:
    """Nobody is waiting to hand this entry's outcome over."""
    return entry.id not in terms.answered and (
        entry.lost or not tx.is_alive(entry.holder) or state_of(tx, entry, terms.now) == "unknown"
    )


def _identical(tx: Transaction, new: Entry, terms: Terms) -> Entry | None:
    key = same_call_key(new.conversation, new.tool, new.fingerprint)
    if not (entries := tx.find(Entry, "same_call", key)):
        return None
    strict = new.declared and new.session
    holding = (
        entry
        for entry in entries
        if (entry.held_until is None or terms.now <= entry.held_until)
        and (entry.id not in terms.answered if strict else _went_unheard(tx, entry, terms))
    )
    return min(holding, key=lambda e: (e.state == "cleared", e.created_at), default=None)


def _blocker(tx: Transaction, new: Entry, terms: Terms) -> Entry | None:
    """A reworded refund is still the same refund, unless its Once key shows otherwise."""
    entries = tx.find(Entry, "same_tool", _same_tool_key(new))
    for entry in sorted(entries, key=lambda e: e.created_at) if entries else ():
        if _went_unheard(tx, entry, terms) and not (
            new.once and entry.once not in (None, new.once)
        ):
            return entry
    return None


def _repeat(tx: Transaction, new: Entry, first: Entry, terms: Terms) -> Verdict:
    _refer(tx, new, first, terms)
    if terms.idempotent and state_of(tx, first, terms.now) == "unknown":
        first.state, first.holder, first.deadline = "running", new.holder, new.deadline
        first.runs += 1
        first.lost = True
        save(tx, first, terms)
        return Verdict("run", copy(first))
    return Verdict("follow", seen(tx, first, terms.now))


def _refer(tx: Transaction, new: Entry, first: Entry, terms: Terms) -> None:
    if terms.keyed and new.id != first.id:
        _point(tx, copy(new), first.id, terms)
        if first.expires_at is not None:  # it must outlast what points to it
            first.expires_at = terms.now + terms.retention
            tx.put(first)


def _point(tx: Transaction, entry: Entry, target: str, terms: Terms) -> None:
    """Make `entry` a mere pointer, so that handing its turn in again finds the same answer."""
    entry.state, entry.follows = "repeat", target
    entry.once = entry.session = entry.transaction = None
    save(tx, entry, terms)


def _await_approval(
    tx: Transaction, new: Entry, approval: ApprovalRecord | None, terms: Terms
) -> Verdict | None:
    """None if the call has been approved, which uses the approval up."""
    key = same_call_key(new.conversation, new.tool, new.fingerprint)
    approval = approval or approvals.join_or_ask(tx, new, key, terms.approval_life, terms.now)
    new.approval = approval.id
    standing = approvals.collect(tx, approval, new, key, terms.now, terms.retention)
    if standing == "granted":
        return None
    if terms.keyed:
        waiting = copy(new)
        waiting.state = "waiting"
        waiting.once = waiting.session = waiting.transaction = None
        save(tx, waiting, terms, keep_until=approval.valid_until)
    return Verdict(standing, new, copy(approval))


def save(tx: Transaction, entry: Entry, terms: Terms, keep_until: float = 0) -> None:
    """Put an entry, filed under all that follows from its state."""
    state = entry.state
    unsettled = state in OPEN_STATES
    took_effect = unsettled or state == "succeeded"
    if not took_effect:
        entry.once = None
    entry.listing = UNSETTLED if unsettled else entry.once and once_listing(entry.tool)
    unheard = not entry.delivered and state not in ("waiting", "repeat")
    # In one process a call whose caller still waits concerns no other call, with one exception:
    # the same declared write in the same session.
    exposed = unheard and (entry.lost or terms.shared)
    strict = entry.declared and entry.session is not None
    entry.same_call = (
        same_call_key(entry.conversation, entry.tool, entry.fingerprint)
        if exposed or (unheard and strict)
        else None
    )
    entry.same_tool = _same_tool_key(entry) if exposed and strict and took_effect else None
    if not strict and unheard:
        entry.held_until = (
            max(terms.now, entry.deadline if state == "running" else 0) + HOLD_SECONDS
        )
    pinned = entry.once or (unsettled and entry.declared) or (took_effect and entry.step > 0)
    entry.expires_at = None if pinned else max(terms.now, keep_until) + terms.retention
    tx.put(entry)


def _same_tool_key(entry: Entry) -> str:
    return same_call_key(entry.conversation, entry.tool, "")


class Outcome(NamedTuple):
    state: EntryState
    value: str | None = None
    error: list[str] | None = None
    notes: list[str] | None = None
    degraded: bool = False

    @staticmethod
    def of(result: Result) -> "Outcome":
        error = result.error
        if error is None:
            return Outcome("succeeded", result.content, None, list(result.notes), result.degraded)
        if error.code == "outcome_unknown":
            return Outcome("unknown")
        took_effect = error.code == "invalid_result"
        return Outcome("succeeded" if took_effect else "failed", None, [error.code, error.message])


def settle(
    tx: Transaction, id: str, run: int, outcome: Outcome, in_flight: bool, terms: Terms
) -> None:
    """Record how run number `run` ended. Once an entry has been run again, only success counts."""
    entry = tx.get(Entry, id)
    if entry is None or entry.state not in (*OPEN_STATES, "cleared"):
        return
    if outcome.state != "succeeded":
        if run != entry.runs or entry.state == "cleared":
            return
        if run > 1 or outcome.state == "unknown":
            entry.state, entry.lost = "unknown", True
            entry.in_flight = in_flight
            save(tx, entry, terms)
            return
    record_outcome(tx, entry, outcome, terms)


def resolve(tx: Transaction, id: str, run: int, outcome: Outcome, by: str, terms: Terms) -> bool:
    """Settle an unknown outcome from outside. False if it has changed since run `run` was seen."""
    entry = tx.get(Entry, id)
    if entry is None or entry.runs != run or state_of(tx, entry, terms.now) != "unknown":
        return False
    entry.settled_by, entry.lost = by, True
    record_outcome(tx, entry, outcome, terms)
    return True


def record_outcome(tx: Transaction, entry: Entry, outcome: Outcome, terms: Terms) -> None:
    entry.state, entry.value, entry.error, entry.notes, entry.degraded = outcome
    entry.in_flight = False
    save(tx, entry, terms)


def release(tx: Transaction, id: str, holder: str, run: int, terms: Terms) -> None:
    """Take back the claim of a call that never started, with its key and its approval."""
    entry = tx.get(Entry, id)
    if entry is None or (entry.state, entry.holder, entry.runs) != ("running", holder, run):
        return
    if run > 1:
        settle(tx, id, run, Outcome("unknown"), entry.in_flight, terms)
    elif entry.approval is not None:
        key = same_call_key(entry.conversation, entry.tool, entry.fingerprint)
        approvals.give_back(tx, entry.approval, key)
        entry.state = "waiting"
        entry.session = entry.transaction = None
        save(tx, entry, terms)
    elif entry.idempotency_key != id:  # it stands in for a cleared write, whose key must go on
        entry.lost, entry.transaction = True, None
        record_outcome(tx, entry, Outcome("cleared"), terms)
    else:
        tx.delete(Entry, id)


def retract(tx: Transaction, claimed: Entry, terms: Terms) -> None:
    """Release a claim that may never have been committed, sparing any made since."""
    entry = tx.get(Entry, claimed.id)
    if entry is not None and entry.deadline == claimed.deadline:
        release(tx, claimed.id, claimed.holder, claimed.runs, terms)


def deliver(tx: Transaction, ids: Iterable[str], terms: Terms) -> None:
    """These outcomes have reached their caller, so the same write again is deliberate."""
    for id in ids:
        entry = tx.get(Entry, id)
        if entry is None or entry.delivered or entry.state not in ("succeeded", "failed", "undone"):
            continue
        if entry.sent is None and not (entry.session or entry.once or entry.approval or entry.lost):
            tx.delete(Entry, id)  # it has no identity, so nothing can ask for it again
        else:
            entry.delivered = True
            save(tx, entry, terms)


def lose(tx: Transaction, ids: Iterable[str], terms: Terms, deadline: float | None = None) -> None:
    """These outcomes have not reached their caller, and now will not."""
    for id in ids:
        entry = tx.get(Entry, id)
        # Losing it once more must not renew its hold.
        if entry is not None and (entry.delivered or not entry.lost or deadline):
            entry.delivered, entry.lost = False, True
            entry.deadline = min(entry.deadline, deadline or entry.deadline)
            save(tx, entry, terms)
