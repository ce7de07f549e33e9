"""What an attempt shows about the service behind a tool, and how the model is told to wait."""

from toolrail.core.call import Call
from toolrail.core.errors import Code
from toolrail.core.faults import advise_wait
from toolrail.core.result import Failure, Result

OUT_OF_TIME = "toolrail: the call's deadline has passed"
"""Goes with the cancellation by which Retry cuts an attempt short."""


class Overload(Failure):
    """A failure while an adaptive limit was trying a higher value, which it will take back."""


def has_failed(call: Call, attempts_before: int, ending: Result | BaseException) -> bool | None:
    """Whether the service failed. None if the attempt does not tell."""
    if call.attempts == attempts_before:
        return None
    if isinstance(ending, BaseException):
        return True if ending.args == (OUT_OF_TIME,) else None
    error = ending.error
    if isinstance(error, Overload):
        return None
    # A bad value may be worth a retry, but it can come from one caller's arguments.
    return error is not None and error.transient and error.code != "invalid_result"


def turn_away(call: Call, code: Code, reason: str, seconds: float) -> Result:
    """Refuse a call that may be let through in `seconds`."""
    message = f"{reason}. The arguments were fine. {advise_wait(seconds)}"
    return call.refuse(code, message, transient=True, retry_after=seconds)
