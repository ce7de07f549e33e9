"""What holds for an operator's decision, whether it comes by the API or the dashboard."""

from collections.abc import Awaitable
from typing import TypeVar

from toolrail.core.errors import OperatorError
from toolrail.engine.approvals import ApprovalRequest
from toolrail.gateway import logs
from toolrail.gateway.replies import Refused

T = TypeVar("T")


def refuse_own_call(approval: ApprovalRequest, by: str) -> None:
    if approval.caller_id == by:
        raise Refused(403, "denied", "Nobody may approve their own call.")


async def decided(action: str, id: str, by: str, deciding: Awaitable[T]) -> T:
    try:
        outcome = await deciding
    except OperatorError as error:
        raise Refused(409, "conflict", str(error)) from None
    logs.event("decided", action=action, id=id, caller=by)
    return outcome
