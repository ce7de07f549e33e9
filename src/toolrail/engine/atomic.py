"""The end of an atomic turn or plan: commit, pause or roll back, and say what stands."""

from contextlib import suppress

from toolrail.core import faults
from toolrail.core.call import Call, Origin
from toolrail.core.errors import StoreError
from toolrail.core.result import Result
from toolrail.engine import rollback
from toolrail.engine.gate import Gate
from toolrail.engine.runtime import Runtime
from toolrail.policies import ledger_answers
from toolrail.store.records import TransactionState


class Conclusion:
    def __init__(self, ending: rollback.Ending | None, note: str | None) -> None:
        log = ending.log if ending else ()
        self.notes = [note] if note else []
        self.is_undone = ending is not None and ending.record.state == "undone"
        self._undone = {key for e in log if e.state == "undone" for key in (e.id, e.call_id)}
        self._in_doubt = {entry.id for entry in log if entry.state == "unknown"}

    def has_undone(self, call: Call) -> bool:
        return call.tool.writes and (call.entry_id or call.id) in self._undone

    def restated(self, call: Call, result: Result) -> Result:
        """The call's result as things stand now."""
        if self.has_undone(call):
            return ledger_answers.undone(call).replace(replayed=result.replayed)
        if result.ok and call.entry_id in self._in_doubt:
            return ledger_answers.undo_in_doubt(call).replace(replayed=result.replayed)
        return result


async def conclude(runtime: Runtime, origin: Origin, id: str, gate: Gate) -> Conclusion:
    wanted: TransactionState = "paused" if gate.writes.pending else "committed"
    reason = None
    if gate.halt is not None and gate.halt.error is not None:
        wanted, reason = "undoing", f"{gate.halt.name} ended as {gate.halt.error.code}"
    try:
        ending = await rollback.end(runtime, origin, id, wanted, reason)
    except StoreError as error:
        reference = faults.report("A transaction could not be ended", error)
        note = (
            f"The transaction failed, but could not be undone (reference {reference}). Its "
            "writes are still in effect until an operator acts. Tell the user."
        )
        return Conclusion(None, reason and note)
    return Conclusion(ending, ending.note)


async def abandon(runtime: Runtime, origin: Origin, id: str) -> None:
    with suppress(StoreError, ValueError):  # it may not even have begun
        await rollback.end(runtime, origin, id, "undoing", "its caller stopped waiting")
