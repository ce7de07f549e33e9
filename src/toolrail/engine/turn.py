"""What a turn gives back."""

from collections.abc import Sequence
from dataclasses import dataclass

from jiter import from_json

from toolrail.core.result import Json, Result
from toolrail.dialects import Reader
from toolrail.results.data import dump
from toolrail.store.approvals import has_lapsed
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

    @staticmethod
    def of(record: ApprovalRecord, now: float) -> "ApprovalRequest":
        return ApprovalRequest(
            id=record.id,
            name=record.tool,
            arguments=from_json(record.arguments.encode()),
            state="expired" if has_lapsed(record, now) else record.state,
            caller_id=record.caller_id,
            session_id=record.session_id,
            requested_at=record.created_at,
            expires_at=record.valid_until,
            edited_arguments=from_json((record.edited or "null").encode()),
            decided_by=record.decided_by,
            decided_at=record.decided_at,
            reason=record.reason,
        )


@dataclass
class Turn:
    results: list[Result]
    """One for each call, in call order."""
    messages: list[Json]
    """The assistant turn, then the results: append them to the history."""
    text: str
    """What the model said."""
    pending: list[ApprovalRequest]
    """What the turn waits for. Decide it, then call `Session.resume`."""
    notes: list[str]
    """News of approvals and rollbacks. It is in `messages` too."""
    error: str | None = None
    """Why the response broke off, if it did. None of its writes has run."""


def with_notes(reader: Reader, results: Sequence[Result], notes: Sequence[str]) -> list[Json]:
    """Notes go inside the last result, since some providers refuse a user message after one."""
    if not notes:
        return reader.messages(results)
    note = " ".join(notes)
    if not results:
        return [*reader.messages(results), reader.user_message(f"Note from the system: {note}")]
    last = results[-1]
    if last.ok:
        content = f'{{"result":{last.content},"system_note":{dump(note)}}}'
    else:
        content = f"{last.content}\nNote from the system: {note}"
    return reader.messages([*results[:-1], last.replace(content=content)])
