"""How the model is told of a result that it cannot have."""

from typing import Any

from toolrail.core.call import Call
from toolrail.core.result import Result


def bad_result(call: Call, what: str, **details: Any) -> Result:
    """A write has taken effect whatever it returned, and the model must know that."""
    if call.tool.writes:
        message = f"{call.name} took effect, so do not repeat it, but it returned {what}."
    else:
        message = f"{call.name} ran, but it returned {what}. Try another way or tell the user."
    return call.fail("invalid_result", message, **details)
