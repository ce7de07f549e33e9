"""The server's log: one JSON object a line. No header, query or body is ever put in it."""

import json
import logging
import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from toolrail.core.caller import Caller

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Message, Receive, Scope, Send

    from toolrail.gateway.replies import Refused

log = logging.getLogger("toolrail.gateway")

PATH_CHARACTERS = 200
QUIET_SECONDS = 1.0


def event(message: str, level: int = logging.INFO, **fields: Any) -> None:
    log.log(level, message, extra={"fields": fields})


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        elif record.exc_text:
            line["exception"] = record.exc_text
        return json.dumps(line, default=str)


def log_as_json() -> None:
    """To standard error, for the whole process."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)


class Refusals:
    """Logs each kind of refusal at most once a second, so that a flood stays cheap."""

    def __init__(self) -> None:
        self._quiet_until: dict[str, float] = {}
        self._left_out: dict[str, int] = {}

    def note(self, refusal: "Refused", scope: "Scope", caller: Caller | None) -> None:
        code, now = refusal.code, time.monotonic()
        if now < self._quiet_until.get(code, 0):
            self._left_out[code] = self._left_out.get(code, 0) + 1
            return
        self._quiet_until[code] = now + QUIET_SECONDS
        count = 1 + self._left_out.pop(code, 0)
        event("refused", status=refusal.status, code=code, count=count, **_about(scope, caller))


def with_access_log(app: "ASGIApp", caller_key: str) -> "ASGIApp":
    async def logged(scope: "Scope", receive: "Receive", send: "Send") -> None:
        status, began = None, time.perf_counter()

        async def note_status(message: "Message") -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await app(scope, receive, note_status)
        finally:
            ms = round((time.perf_counter() - began) * 1000, 2)
            event("request", status=status, ms=ms, **_about(scope, scope.get(caller_key)))

    return logged


def _about(scope: "Scope", caller: Caller | None) -> dict[str, Any]:
    return {
        "method": scope["method"],
        "path": scope["path"][:PATH_CHARACTERS],
        "client": (scope.get("client") or [None])[0],
        "caller": caller and caller.id,
    }
