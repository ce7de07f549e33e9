"""Ways for the loopback provider to misbehave."""

from collections.abc import Mapping
from dataclasses import dataclass
from http.client import responses
from typing import Any

from toolrail.core.result import Json
from toolrail.dialects import Dialect
from toolrail.testing.script import ScriptedTurn

_ERROR_NAMES = {
    400: ("invalid_request_error", "INVALID_ARGUMENT"),
    401: ("authentication_error", "UNAUTHENTICATED"),
    403: ("permission_error", "PERMISSION_DENIED"),
    404: ("not_found_error", "NOT_FOUND"),
    429: ("rate_limit_error", "RESOURCE_EXHAUSTED"),
    500: ("api_error", "INTERNAL"),
    503: ("overloaded_error", "UNAVAILABLE"),
    529: ("overloaded_error", "UNAVAILABLE"),
}


@dataclass(frozen=True)
class Fault:
    """An HTTP error, in the shape that the dialect's provider gives it.

    Args:
        retry_after: Seconds, sent as Retry-After, or for Gemini as `retryDelay` in the body.
        body: Text or JSON data to send in place of that shape.
    """

    status: int
    message: str = ""
    retry_after: float | None = None
    headers: Mapping[str, str] | None = None
    body: Any = None

    def render(self, dialect: Dialect) -> tuple[dict[str, str], Any]:
        """The headers and the body."""
        message = self.message or responses.get(self.status, "Failed")
        usual = _ERROR_NAMES[500 if self.status >= 500 else 400]
        kind, google_kind = _ERROR_NAMES.get(self.status, usual)
        headers: dict[str, str] = {}
        error: Json = {"type": kind, "message": message}
        if dialect == "gemini":
            error = {"code": self.status, "status": google_kind, "message": message}
        if self.retry_after is not None and dialect == "gemini" and self.body is None:
            retry_info = "type.googleapis.com/google.rpc.RetryInfo"
            error["details"] = [{"@type": retry_info, "retryDelay": f"{self.retry_after:g}s"}]
        elif self.retry_after is not None:
            headers["Retry-After"] = f"{self.retry_after:g}"
        body = {"type": "error", "error": error} if dialect == "anthropic" else {"error": error}
        return {**headers, **(self.headers or {})}, body if self.body is None else self.body


@dataclass(frozen=True)
class Broken:
    """The connection is lost after this many events, or halfway through a body.

    A negative number counts from the stream's end. With 0, not even the headers are sent.
    """

    turn: ScriptedTurn | str
    after: int = -2


@dataclass(frozen=True)
class Slow:
    """Waits `first` real seconds before the reply, and `between` before each further event."""

    reply: ScriptedTurn | str | Fault | Broken
    first: float = 0
    between: float = 0
