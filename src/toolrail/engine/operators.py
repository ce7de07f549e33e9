"""What an operator can see of the ledger, and decide."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from jiter import from_json

from toolrail.core.errors import OperatorError, Refusal
from toolrail.core.result import Json
from toolrail.engine import rollback
from toolrail.engine.bridge import sync_version
from toolrail.engine.runtime import Runtime
from toolrail.policies.base import when_settled
from toolrail.results.encode import encode
from toolrail.store import operators, transactions, turns
from toolrail.store.base import READING
from toolrail.store.ledger import Outcome
from toolrail.store.records import Entry, TransactionRecord, TransactionState

T = TypeVar("T")


@dataclass(frozen=True)
class Write:
    """An entry of the ledger."""

    id: str
    name: str
    arguments: Json
    state: str
    """One of running, unknown, succeeded, failed, cleared and undone."""
    caller_id: str | None
    session_id: str | None
    idempotency_key: str
    transaction_id: str | None
    started_at: float
    settled_by: str | None

    @staticmethod
    def of(entry: Entry) -> "Write":
        return Write(
            id=entry.id,
            name=entry.tool,
            arguments=from_json(entry.arguments.encode()),
            state=entry.state,
            caller_id=entry.caller_id,
            session_id=entry.session_id,
            idempotency_key=entry.idempotency_key,
            transaction_id=entry.transaction,
            started_at=entry.created_at,
            settled_by=entry.settled_by,
        )


@dataclass(frozen=True)
class TransactionLog:
    id: str
    state: str
    """One of open, paused, undoing, committed, undone and parked."""
    reason: str | None
    caller_id: str | None
    session_id: str | None
    started_at: float
    writes: list[Write]


class LedgerDesk:
    """`Engine.ledger`. A decision that cannot be carried out raises `OperatorError`."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def unknown(self) -> list[Write]:
        """The writes that may or may not have taken effect, oldest first."""
        return list(map(Write.of, await self._unknown_entries()))

    async def settle(self, id: str, *, took_effect: bool, by: str, value: Any = None) -> Write:
        """Say what became of an unknown write. A repeat of it then gets `value`, or runs."""
        entry = await self._read(operators.entry, id, self._runtime.clock.now())
        try:
            outcome = Outcome("succeeded", encode(value)) if took_effect else Outcome("cleared")
        except Refusal as refusal:
            raise OperatorError(f"The value is {refusal.message}.") from refusal
        settled = await self._decide(entry, operators.settle, id, outcome, by)
        for react in when_settled(entry.tool, self._runtime):
            react()
        return Write.of(settled)

    async def once_keys(self, tool: str) -> list[Write]:
        """The writes that hold a `Once` key of this tool."""
        now = self._runtime.clock.now()
        return list(map(Write.of, await self._read(operators.once_holders, tool, now)))

    async def release(self, id: str, *, by: str) -> Write:
        """Free the `Once` key that a write holds."""
        entry = await self._read(operators.entry, id, self._runtime.clock.now())
        return Write.of(await self._decide(entry, operators.release, id, by))

    async def transaction(self, id: str) -> TransactionLog:
        return await self._log(await self._read(transactions.get, id))

    async def parked(self) -> list[TransactionLog]:
        """The transactions that are half applied and cannot go on by themselves."""
        return [
            await self._log(record, "parked") for record in await self._read(transactions.stuck)
        ]

    async def roll_back(self, id: str, *, by: str) -> TransactionLog:
        """Undo what is left of a parked transaction, trying failed undo steps again."""
        record = await self._read(transactions.get, id)
        log = await self._read(transactions.steps, id, self._runtime.clock.now())
        for entry in log:
            if entry.state == "succeeded" and not self._runtime.undo_route(entry):
                raise OperatorError(f"This engine has no Undo for {entry.tool}. Load its tools.")
        await self._reopen(record, "undoing", by)
        for entry in log:
            await self._runtime.store.run(
                record.conversation, False, transactions.forget_failure, rollback.id_of_undo(entry)
            )
        await self._finish_rollback(record)
        return await self.transaction(id)

    async def keep(self, id: str, *, by: str) -> TransactionLog:
        """Close a parked transaction as it stands."""
        await self._reopen(await self._read(transactions.get, id), "committed", by)
        return await self.transaction(id)

    async def recover(self) -> None:
        """After a crash: reconcile what can be, and finish the rollbacks that were cut short."""
        for entry in await self._unknown_entries():
            await self._runtime.find_out(entry, None)
        for record in await self._read(transactions.stuck):
            if record.state == "undoing":
                await self._finish_rollback(record)

    unknown_sync = sync_version(unknown)
    settle_sync = sync_version(settle)
    once_keys_sync = sync_version(once_keys)
    release_sync = sync_version(release)
    transaction_sync = sync_version(transaction)
    parked_sync = sync_version(parked)
    roll_back_sync = sync_version(roll_back)
    keep_sync = sync_version(keep)
    recover_sync = sync_version(recover)

    async def _unknown_entries(self) -> list[Entry]:
        await self._runtime.owed.pay()
        return await self._read(operators.unknown, self._runtime.clock.now())

    async def _reopen(self, record: TransactionRecord, wanted: TransactionState, by: str) -> None:
        holder = self._runtime.store.holder
        await self._decide(record, transactions.reopen, record.id, wanted, by, holder)

    async def _finish_rollback(self, record: TransactionRecord) -> None:
        runtime = self._runtime
        origin = runtime.origin(record.caller_id, record.scopes, record.session_id)
        ending = await rollback.end(runtime, origin, record.id, "undoing")
        if ending.note:
            await self._decide(record, turns.add_notes, record.conversation, [ending.note])

    async def _log(self, record: TransactionRecord, state: str | None = None) -> TransactionLog:
        log = await self._read(transactions.steps, record.id, self._runtime.clock.now())
        return TransactionLog(
            id=record.id,
            state=state or record.state,
            reason=record.reason or (transactions.INTERRUPTED if state else None),
            caller_id=record.caller_id,
            session_id=record.session_id,
            started_at=record.created_at,
            writes=list(map(Write.of, log)),
        )

    async def _read(self, work: Callable[..., T], *args: Any) -> T:
        return await self._runtime.store.run(READING, False, work, *args)

    async def _decide(
        self, about: Entry | TransactionRecord, work: Callable[..., T], *args: Any
    ) -> T:
        runtime = self._runtime
        return await runtime.store.run(about.conversation, True, work, *args, runtime.terms())
