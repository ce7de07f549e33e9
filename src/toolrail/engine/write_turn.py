"""A turn with writes: on record before they run, able to pause, and atomic on request."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from toolrail import dialects
from toolrail.core import faults
from toolrail.core.call import Call, Origin
from toolrail.core.errors import Code, StoreError
from toolrail.core.result import Json, Result
from toolrail.dialects import Reader
from toolrail.engine import rollback
from toolrail.engine.approvals import ApprovalRequest
from toolrail.engine.journal import Journal, PastCall
from toolrail.engine.route import CUT_OFF
from toolrail.engine.runtime import Runtime
from toolrail.engine.scheduler import Step
from toolrail.engine.steps import Steps
from toolrail.engine.turn import Turn, with_notes
from toolrail.policies import ledger_answers
from toolrail.policies.turn_writes import TurnWrites, sent_digest
from toolrail.results.return_type import ReturnType
from toolrail.store.records import TransactionState, TurnRecord

if TYPE_CHECKING:
    from toolrail.engine.block import Transaction

UNFINISHED = ("pending_approval", "outcome_unknown")
"""On resuming, calls with these results are tried again."""
NOT_STARTED = ("denied", "skipped", "over_budget", "rate_limited", "unavailable")
"""So are writes with these, if it was an earlier resume that could not start them."""


class WriteTurn:
    declined: Collection[str] = ()
    """The ids of waiting calls that a person has refused."""

    def __init__(
        self,
        runtime: Runtime,
        origin: Origin,
        reader: Reader,
        builder: Steps,
        steps: list[Step],
        id: str | None,
        atomic: bool,
        block: "Transaction | None",
    ) -> None:
        self._runtime = runtime
        self._origin = origin
        self._reader = reader
        self._builder = builder
        self._steps = steps
        self._block = block
        self._id = id or os.urandom(16).hex()
        self._atomic = atomic
        self._transaction_id = self._id if atomic else block.id if block else None
        self._journal = Journal(runtime, origin, reader.dialect, self._id)
        self._writes = TurnWrites.of(builder.state)
        self._past: dict[int, PastCall] = {}
        self._resumed_from: int | None = None
        self._store_down: str | None = None
        self._halt: Result | None = None
        self._checked = 0
        self._no_undo: Call | None = None

    @classmethod
    def resumed(
        cls, runtime: Runtime, origin: Origin, record: TurnRecord, block: "Transaction | None"
    ) -> "WriteTurn":
        saved = cast(Json, record.resumable)
        reader = dialects.read(saved["assistant"], saved["dialect"], runtime.limits)
        reader.error = saved["error"]
        for sent, fields in zip(reader.calls, saved["calls"], strict=True):
            sent.id, sent.sent_id, sent.name, sent.arguments, sent.cut = fields
        builder = Steps(runtime, origin, saved["transaction"])
        builder.too_large, builder.max_calls = saved["too_large"], saved.get("max_calls")
        steps = builder.final(reader.calls)
        turn = cls(runtime, origin, reader, builder, steps, record.id, saved["atomic"], block)
        turn._transaction_id = saved["transaction"]
        turn._recall([PastCall(*step) for step in record.steps], saved.get("resumed_from"))
        return turn

    def _recall(self, past: Sequence[PastCall], resumed_from: int | None) -> None:
        """Keep the answers that stand. A read that follows a write tried again does not."""
        if resumed_from is None:
            waiting = (n for n, step in enumerate(past) if step.code == "pending_approval")
            resumed_from = next(waiting, len(past))
        self._resumed_from, is_stale = resumed_from, False
        for position, ((route, _), step) in enumerate(zip(self._steps, past, strict=False)):
            gets_another_try = position >= resumed_from and step.code in NOT_STARTED
            if step.code in UNFINISHED or (route.ordered and gets_another_try):
                is_stale = True
            elif route.ordered or not is_stale:
                self._past[position] = step

    async def run(self, outage: StoreError | None, needs_confirming: bool) -> Turn:
        """`outage` is one that the turn has already met, and that keeps its writes from running."""
        runtime, reader, writes = self._runtime, self._reader, self._writes
        resumable = self._resumable()
        try:
            try:
                if outage is not None:
                    raise outage
                earlier = await self._journal.enter(resumable, self._transaction_id)
                writes.is_new = earlier is None
                if earlier and earlier.resumable and earlier.resumable["transaction"]:
                    # However it is handed in again, it stays in the transaction that it was in.
                    for field in ("atomic", "transaction"):
                        resumable[field] = earlier.resumable[field]
                    self._atomic, self._transaction_id = (
                        resumable["atomic"],
                        resumable["transaction"],
                    )
                if self._atomic:
                    await rollback.begin(runtime, self._origin, self._id, spans_turns=False)
            except StoreError as error:
                self._store_down = faults.report("The ledger is out of reach", error)
            self._identify()
            results = await self._builder.scheduler.run(self._steps, self._gate)
            delivered, lost = self._entry_ids(results)
            if needs_confirming:
                resumable["unconfirmed"], delivered, lost = delivered, [], delivered + lost
            notes = await self._conclude(results)
            notes += self._builder.repeats.review(reader, self._steps, results)
            if not self._store_down:
                awaited = [writes.pending.id] if writes.pending else []
                notes += await self._journal.leave(results, delivered, lost, awaited)
        except BaseException:
            await self._break_off()
            raise
        now = runtime.clock.now()
        pending = [ApprovalRequest.of(writes.pending, now)] if writes.pending else []
        messages = with_notes(reader, results, notes)
        return Turn(results, messages, reader.text, pending, notes, reader.error)

    def _identify(self) -> None:
        runtime = self._runtime
        for (route, call), sent in zip(self._steps, self._reader.calls, strict=True):
            call.transaction_id = self._transaction_id
            if route.ordered and call.position < runtime.limits.turn_calls:
                call.sent_id = sent.sent_id
                call.key = f"{self._id}/{call.position}/{sent_digest(call.sent, runtime.limits)}"
                if self._atomic and self._lacks_undo(call):
                    self._no_undo = self._no_undo or call

    def _resumable(self) -> Json:
        reader = self._reader
        blank = [call.answer(None, "null") for _, call in self._steps]
        calls = [[c.id, c.sent_id, c.name, c.arguments, c.cut] for c in reader.calls]
        return {
            "dialect": reader.dialect,
            "assistant": reader.assistant_turn(blank),
            "calls": calls,
            "error": reader.error,
            "too_large": self._builder.too_large,
            "max_calls": self._builder.max_calls,
            "atomic": self._atomic,
            "transaction": self._transaction_id,
            "characters": reader.size,
            "resumed_from": self._resumed_from,
        }

    def _lacks_undo(self, call: Call) -> bool:
        return call.tool.writes and call.tool not in self._runtime.undoable

    def _gate(self, step: Step, earlier: Sequence[Result]) -> Result | None:
        call = step[1]
        past = self._past.get(call.position)
        answer = _as_before(call, past) if past else self._refusal(step, earlier)
        if call.key is None or self._store_down:
            return answer
        if not call.tool.scopes <= call.origin.scopes:
            return answer or (None if self._writes.is_new else ledger_answers.denied_again(call))
        if answer is not None:  # a replica may have run it, or a rollback undone it
            self._writes.refusals[call] = answer
        return None

    def _refusal(self, step: Step, earlier: Sequence[Result]) -> Result | None:
        route, call = step
        if refusal := self._builder.over_limit(step, earlier):
            return refusal
        if call.id in self.declined:
            return call.refuse("rejected", "a person rejected it. Do not try it another way.")
        if self._writes.pending is not None:
            return call.fail(
                "pending_approval",
                f"{call.name} has not run: it comes after a call that is waiting for approval.",
            )
        if not route.ordered:
            return None
        if self._reader.error and call.cut:
            return call.refuse("truncated", CUT_OFF)
        if self._reader.error:
            return call.refuse("skipped", "the response broke off. Call it again if it is needed.")
        if self._store_down:
            return ledger_answers.store_down(call, self._store_down)
        if self._transaction_id and self._lacks_undo(call):
            return call.refuse("denied", "it cannot be undone, so it cannot be in a transaction.")
        if self._no_undo is not None:
            return call.refuse("skipped", f"its transaction cannot hold {self._no_undo.name}.")
        if call.tool.writes and (halt := self._first_halt(earlier)) and halt.error:
            return call.refuse(
                "skipped", f"{halt.name} ({halt.call_id}) before it ended as {halt.error.code}."
            )
        return None

    def _first_halt(self, earlier: Sequence[Result]) -> Result | None:
        """The first result after which no write of this turn may run."""
        for result in earlier[self._checked :] if self._halt is None else ():
            if _code(result) == "outcome_unknown" or (self._atomic and _has_failed(result)):
                self._halt = result
                break
        self._checked = len(earlier)
        return self._halt

    def _entry_ids(self, results: Sequence[Result]) -> tuple[list[str], list[str]]:
        """The entries whose outcome these results tell, and those whose outcome they do not."""
        delivered: list[str] = []
        lost: list[str] = []
        for (_, call), result in zip(self._steps, results, strict=True):
            if call.entry_id is not None:
                (lost if _code(result) == "outcome_unknown" else delivered).append(call.entry_id)
        return delivered, lost

    async def _conclude(self, results: list[Result]) -> list[str]:
        """End the turn's part in its transaction. Results of undone writes are replaced."""
        if self._block is not None and self._block.id == self._transaction_id:
            for (route, _), result in zip(self._steps, results, strict=True):
                if route.tool.writes and result.ok:
                    self._block.failures.pop(result.name, None)
                elif route.tool.writes and result.error and _has_failed(result):
                    self._block.failures[result.name] = result.error.code
        if not self._atomic or self._store_down:
            return []
        wanted: TransactionState = "paused" if self._writes.pending else "committed"
        reason = None
        for result in results:
            if _has_failed(result) and _code(result) != "pending_approval":
                wanted, reason = "undoing", f"{result.name} ended as {_code(result)}"
                break
        try:
            ending = await rollback.end(self._runtime, self._origin, self._id, wanted, reason)
        except StoreError as error:
            reference = faults.report("A transaction could not be ended", error)
            if reason is None:
                return []
            return [
                f"The transaction failed, but could not be undone (reference {reference}). Its "
                "writes are still in effect until an operator acts. Tell the user."
            ]
        undone = {key for e in ending.log if e.state == "undone" for key in (e.id, e.call_id)}
        in_doubt = {entry.id for entry in ending.log if entry.state == "unknown"}
        for position, (_, call) in enumerate(self._steps):
            if call.tool.writes and (call.entry_id or call.id) in undone:
                answer = ledger_answers.undone(call)
            elif results[position].ok and call.entry_id in in_doubt:
                answer = ledger_answers.undo_in_doubt(call)
            else:
                continue
            results[position] = answer.replace(replayed=results[position].replayed)
        return [ending.note] if ending.note else []

    async def _break_off(self) -> None:
        """The caller has left, so no result reaches the model."""
        await self._builder.scheduler.cancel()
        if entry_ids := [call.entry_id for _, call in self._steps if call.entry_id]:
            await self._journal.lose(entry_ids)
        if self._atomic and not self._store_down:
            with suppress(StoreError, ValueError):  # it may not even have begun
                reason = "its caller stopped waiting"
                await rollback.end(self._runtime, self._origin, self._id, "undoing", reason)


def _code(result: Result) -> str | None:
    return result.error.code if result.error else None


def _has_failed(result: Result) -> bool:
    """A second copy of a write in one turn is no failure, since the first speaks for both."""
    error = result.error
    return error is not None and not error.message.endswith(ledger_answers.ON_PURPOSE)


def _as_before(call: Call, past: PastCall) -> Result:
    call.arguments_json = past.arguments_json
    if past.code is None:
        result = call.answer(ReturnType(call.tool).load(past.content), past.content)
    else:
        result = call.fail(cast(Code, past.code), past.content.partition(": ")[2])
    result.replayed = True
    return result
