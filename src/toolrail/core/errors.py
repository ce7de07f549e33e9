"""Exceptions, and the codes that a failed result carries.

DefinitionError   a developer's mistake, raised when a tool or engine is made
ToolError         a tool's own failure, raised by the tool and read by the model
RemoteError       the same, where the request got out and may have taken effect
Refusal           a check's verdict on a call; the engine turns it into a result
OperatorError     a decision that cannot be carried out, raised to the operator
StoreError        the store is out of reach; in a call it becomes a result
"""

from typing import Literal

Code = Literal[
    "unknown_tool",
    "denied",
    "truncated",
    "unparsable",
    "invalid_arguments",
    "too_large",
    "pending_approval",
    "rejected",
    "duplicate",
    "skipped",
    "dependency_failed",
    "over_budget",
    "rate_limited",
    "unavailable",
    "timeout",
    "cancelled",
    "failed",
    "outcome_unknown",
    "invalid_result",
]


class DefinitionError(TypeError, ValueError):
    """A tool, policy or engine cannot work as written. The message names the fix."""


class ToolError(Exception):
    """Raise this from a tool to say that it failed and that nothing took effect.

    Args:
        message: What went wrong. The model reads it.
        hint: What the model should do next.
        retryable: Whether the same call may succeed later.
        retry_after: Seconds to wait before trying again.
    """

    def __init__(
        self,
        message: str,
        hint: str | None = None,
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.retryable = retryable
        self.retry_after = retry_after if retry_after and retry_after > 0 else None


def text_of(error: ToolError) -> str:
    """The message and the hint, as the model reads them."""
    return f"{error.message} {error.hint}" if error.hint else str(error.message)


class RemoteError(ToolError):
    """The far side failed, perhaps after acting, so a write's outcome is unknown."""


class Refusal(Exception):
    """Arguments or a value did not pass a check. `fields` are the paths at fault."""

    def __init__(self, code: Code, message: str, fields: tuple[str, ...] = ()) -> None:
        super().__init__(code, message, fields)
        self.code = code
        self.message = message
        self.fields = fields


class OperatorError(ValueError):
    """An approval, ledger entry or transaction does not exist, or is past this decision."""


class StoreError(Exception):
    """The store is down, locked, full, or of a newer version."""
