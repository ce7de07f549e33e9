"""A provider's failure, by what can be done about it."""

from typing import Literal

Kind = Literal[
    "auth",
    "quota",
    "rate_limit",
    "not_found",
    "context_length",
    "invalid_request",
    "tool_use_failed",
    "unavailable",
]


class ModelError(Exception):
    """A model could not be asked, or did not answer. It never holds the key.

    Attributes:
        status: The HTTP status, if there was a response.
        retry_after: Seconds that the provider asked to be left alone.
        transient: The same request may succeed later.
        interrupted: Output had begun, so the client did not try again.
    """

    def __init__(
        self, kind: Kind, message: str, status: int | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(kind, message)
        self.kind = kind
        self.message = message
        self.status = status
        self.retry_after = retry_after
        self.transient = kind in ("rate_limit", "unavailable", "tool_use_failed")
        self.interrupted = False

    def __str__(self) -> str:
        return self.message
