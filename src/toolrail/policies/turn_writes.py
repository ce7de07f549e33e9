"""What a turn's writes know of each other, and the identity that each has in the ledger."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from toolrail.arguments import parse
from toolrail.arguments.canonical import canonical_text
from toolrail.core.call import Call, TurnState
from toolrail.core.errors import Refusal
from toolrail.core.limits import Limits
from toolrail.core.result import Result
from toolrail.store.ledger import digest
from toolrail.store.records import ApprovalRecord

_PREFIXES = r"^(?:(?:chatcmpl|cmpl|call|toolu|tool|functions?|msg|resp|gen|fc|id)[-_.:])*"
_COUNTER = r"(?:[A-Za-z]{1,15}[-_.:]+)*\d{1,6}"
UNIQUE_CHARACTERS = 8


class LastWrite(NamedTuple):
    tool: str
    fingerprint: str
    sent_id: str | None
    call_id: str


class TurnWrites:
    def __init__(self) -> None:
        self.is_new = False
        """The store has never seen this turn, so there is nothing to replay."""
        self.may_pause = True
        """A call may wait for approval."""
        self.last: LastWrite | None = None
        self.answered: set[str] = set()
        self.pending: ApprovalRecord | None = None
        self.refusals: dict[Call, Result] = {}
        """For calls that may not run now, unless the ledger knows of another run of them."""

    @classmethod
    def of(cls, turn: TurnState) -> Self:
        writes: Self = turn.shared.get(cls) or turn.shared.setdefault(cls, cls())
        return writes

    def note(self, call: Call, fingerprint: str) -> None:
        """This call has run, now or earlier, or a person has rejected it."""
        if call.tool.writes:
            self.last = LastWrite(call.tool.name, fingerprint, call.sent_id, call.id)
        if call.entry_id is not None:
            self.answered.add(call.entry_id)

    def twin(self, call: Call, fingerprint: str) -> str | None:
        """The id of the same write just before this one, unless the repeat may be harmless."""
        last = self.last
        if last is None or (last.tool, last.fingerprint) != (call.tool.name, fingerprint):
            return None
        same_id = call.sent_id is not None and call.sent_id == last.sent_id
        return last.call_id if call.tool.effect == "write" or same_id else None


def turn_identity(
    response_id: str | None, calls: Sequence[tuple[str | None, str]]
) -> tuple[str | None, ...] | None:
    """`calls` are ids as sent, with tool names. None if no id could tell two turns apart."""
    if _is_unique(response_id, "") or any(_is_unique(id, name) for id, name in calls):
        return (response_id, *[id for id, _ in calls])
    return None


def _is_unique(id: str | None, tool_name: str) -> bool:
    if not id:
        return False
    tail = id[-UNIQUE_CHARACTERS:]
    if len(id) > 200 or (
        len(tail) == UNIQUE_CHARACTERS and tail.isalnum() and tail not in tool_name
    ):
        return True
    rest = re.sub(_PREFIXES, "", id, flags=re.IGNORECASE)
    if tool_name and re.match(f"{re.escape(tool_name)}(?:[-_.:]|$)", rest):
        rest = rest[len(tool_name) + 1 :]
    return len(rest) >= UNIQUE_CHARACTERS and not re.fullmatch(_COUNTER, rest)


def sent_digest(raw: object, limits: Limits) -> str:
    """The same for a call's text in a stream and its object in the finished message."""
    try:
        text = canonical_text(parse(raw, limits)[0])
    except Refusal:
        text = ascii(raw) if isinstance(raw, str) else ""
    return digest(text.encode())
