"""Transactions: their writes stand together, or are undone in reverse order."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from toolrail.core.call import Call, Origin
from toolrail.core.errors import StoreError
from toolrail.core.events import Preparing
from toolrail.core.tasks import spawn
from toolrail.engine.runtime import Runtime
from toolrail.policies.undo import undo_name
from toolrail.store import ledger, transactions
from toolrail.store.base import Transaction
from toolrail.store.records import Entry, TransactionRecord, TransactionState

ARGUMENTS_SHOWN = 200
STEPS_LISTED = 20


class Ending(NamedTuple):
    record: TransactionRecord
    log: Sequence[Entry] = ()
    """Its writes, if it was rolled back. One whose undo is in doubt shows as unknown."""

    @property
    def note(self) -> str | None:
        """What the model must know of a rollback."""
        lists = (
            ("These writes were undone", ("undone",)),
            ("These are still in effect", ("succeeded",)),
            ("These may or may not be in effect", ledger.OPEN_STATES),
        )
        sentences = [
            f"{lead}: {_listed(entries)}."
            for lead, states in lists
            if (entries := [entry for entry in self.log if entry.state in states])
        ]
        if not sentences:
            return None
        if self.record.state == "parked":
            sentences.append("An operator must settle the rest. Tell the user; do not redo it.")
        return " ".join([f"The transaction failed, because {self.record.reason}.", *sentences])


def _listed(entries: Sequence[Entry]) -> str:
    shown = [
        f"{entry.tool}({entry.shown or entry.arguments:.{ARGUMENTS_SHOWN}})"
        for entry in entries[:STEPS_LISTED]
    ]
    more = len(entries) - len(shown)
    return ", ".join(shown) + (f" and {more} more" if more else "")


async def begin(runtime: Runtime, origin: Origin, id: str, spans_turns: bool) -> None:
    terms = runtime.terms()
    record = TransactionRecord(
        id=id,
        conversation=origin.conversation,
        created_at=terms.now,
        expires_at=None,
        state="open",
        caller_id=origin.caller.id if origin.caller else None,
        scopes=sorted(origin.scopes),
        session_id=origin.session_id,
        holder=runtime.store.holder,
        spans_turns=spans_turns,
    )
    await runtime.store.run(origin.conversation, False, transactions.begin, record, terms)


async def end(
    runtime: Runtime, origin: Origin, id: str, wanted: TransactionState, reason: str | None = None
) -> Ending:
    """Commit, pause or roll back. Once begun, this goes on even if its caller leaves."""
    task = spawn(_end(runtime, origin, id, wanted, reason))
    runtime.background.keep(task)
    return await asyncio.shield(task)


async def _end(
    runtime: Runtime, origin: Origin, id: str, wanted: TransactionState, reason: str | None
) -> Ending:
    store, conversation = runtime.store, origin.conversation
    concluding = (transactions.conclude, id, wanted, reason, store.holder, runtime.terms())
    ending = (_end_rollback, id, runtime.terms())
    try:
        await runtime.owed.pay()  # or a write that has ended would look doubtful
        record = await store.run(conversation, True, *concluding)
        if record.state in ("committed", "paused"):
            return Ending(record)
        if record.state == "undoing":
            await _undo_all(runtime, origin, id)
        return await store.run(conversation, True, *ending)
    except StoreError:
        # Once the store is back, this commits it, or parks it where an operator will see it.
        runtime.owed.add(conversation, *concluding)
        runtime.owed.add(conversation, *ending)
        raise


def id_of_undo(entry: Entry) -> str:
    """The id of the entry that records this write's undo step."""
    return ledger.entry_id(entry.conversation, undo_name(entry.tool), entry.id)


def _end_rollback(tx: Transaction, id: str, terms: ledger.Terms) -> Ending:
    record, log = transactions.end_rollback(tx, id, terms)
    for entry in log:
        undo = tx.get(Entry, id_of_undo(entry))
        if entry.state == "succeeded" and undo and undo.state in ledger.MAY_STAND:
            entry.state = "undone" if undo.state == "succeeded" else "unknown"
    return Ending(record, log)


async def _undo_all(runtime: Runtime, origin: Origin, id: str) -> None:
    async def read_log() -> list[Entry]:
        now = runtime.clock.now()
        return await runtime.store.run(origin.conversation, False, transactions.steps, id, now)

    for entry in await read_log():
        if entry.state in ledger.OPEN_STATES:
            await runtime.find_out(entry, origin)
    log = await read_log()
    if any(entry.state in ledger.OPEN_STATES for entry in log):
        return  # it may even have succeeded, so undoing the rest would be a guess
    for entry in reversed(log):
        if entry.state == "succeeded" and (undo_id := await _undo(runtime, origin, entry)):
            await runtime.owed.pay()
            marking = (transactions.mark_undone, entry.id, undo_id, runtime.terms())
            await runtime.store.run(origin.conversation, True, *marking)


async def _undo(runtime: Runtime, origin: Origin, entry: Entry) -> str | None:
    """An undo is a write in the ledger, so it too runs at most once. Its id, if it succeeded."""
    route = runtime.undo_route(entry)
    if route is None:
        return None
    call = Call(f"undo_{entry.call_id}", route.tool.name, route.tool, entry.arguments, origin)
    call.key, call.transaction_id, call.undoing = entry.id, entry.transaction, entry.value or "null"
    call.emit(Preparing)
    return call.entry_id if (await route.run(call)).ok else None
