"""Approvals as the people who decide them see them."""

from dataclasses import dataclass, replace

from jiter import from_json

from toolrail.core.errors import OperatorError, Refusal
from toolrail.core.result import Json
from toolrail.engine.runtime import Runtime
from toolrail.store import approvals, ledger
from toolrail.store.base import READING
from toolrail.store.records import ApprovalRecord


@dataclass(frozen=True)
class ApprovalRequest:
    """A call that needs a person's decision, and that decision once it is made."""

    id: str
    name: str
    arguments: Json
    state: str
    """One of pending, approved, rejected, used and expired."""
    caller_id: str | None
    session_id: str | None
    requested_at: float
    expires_at: float
    edited_arguments: Json | None
    decided_by: str | None
    decided_at: float | None
    reason: str | None
    version: str | None

    @staticmethod
    def of(record: ApprovalRecord, now: float) -> "ApprovalRequest":
        return ApprovalRequest(
            id=record.id,
            name=record.tool,
            arguments=from_json(record.arguments.encode()),
            state="expired" if approvals.has_lapsed(record, now) else record.state,
            caller_id=record.caller_id,
            session_id=record.session_id,
            requested_at=record.created_at,
            expires_at=record.valid_until,
            edited_arguments=from_json((record.edited or "null").encode()),
            decided_by=record.decided_by,
            decided_at=record.decided_at,
            reason=record.reason,
            version=record.version,
        )


class ApprovalDesk:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def pending(self) -> list[ApprovalRequest]:
        now = self._runtime.clock.now()
        records = await self._runtime.store.run(READING, False, approvals.pending, now)
        return [ApprovalRequest.of(record, now) for record in records]

    async def get(self, id: str) -> ApprovalRequest:
        record = await self._runtime.store.run(READING, False, approvals.get, id)
        return ApprovalRequest.of(record, self._runtime.clock.now())

    async def for_caller(self, request: ApprovalRequest) -> ApprovalRequest:
        """With its reference in place of each private value."""
        record = await self._runtime.store.run(READING, False, approvals.get, request.id)
        if record.shown is None:
            return request
        shown, edited = from_json(record.shown.encode()), request.edited_arguments
        covered = {name: v for name, v in shown.items() if v != request.arguments.get(name)}
        edited = edited and {name: covered.get(name, value) for name, value in edited.items()}
        return replace(request, arguments=shown, edited_arguments=edited)

    async def decide(
        self, id: str, granted: bool, by: str, reason: str | None, arguments: object
    ) -> ApprovalRequest:
        store = self._runtime.store
        record = await store.run(READING, False, approvals.get, id)
        edit = None if arguments is None else self._checked_edit(record, arguments)
        now = self._runtime.clock.now()
        deciding = (approvals.decide, id, granted, str(by), reason, edit, now)
        return ApprovalRequest.of(await store.run(record.conversation, True, *deciding), now)

    def _checked_edit(self, record: ApprovalRecord, arguments: object) -> tuple[str, str]:
        tool = self._runtime.maker(record.tool, record.version)
        if tool is None:
            name = f"{record.tool}@{record.version}" if record.version else record.tool
            raise OperatorError(f"An edit must be validated, so load the tool {name}.")
        parameters = self._runtime.parameters(tool)
        try:
            values, text, _ = parameters.check(arguments)
        except Refusal as refusal:
            raise OperatorError(f"The edited arguments are refused: {refusal.message}") from None
        fingerprint = ledger.digest(parameters.canonical(values))
        return text, ledger.same_call_key(record.conversation, record.tool, fingerprint)
