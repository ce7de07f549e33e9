"""A result as an HTTP answer."""

import re
from base64 import b64encode
from typing import Any

from toolrail.core.errors import Code
from toolrail.core.result import Failure, Json, Result
from toolrail.gateway.replies import Headers, Reply, retry_after
from toolrail.results.data import dump, parse

STATUSES: dict[Code, int] = {
    "pending_approval": 202,
    "denied": 403,
    "rejected": 403,
    "unknown_tool": 404,
    "duplicate": 409,
    "skipped": 409,
    "cancelled": 409,
    "too_large": 413,
    "truncated": 422,
    "unparsable": 422,
    "invalid_arguments": 422,
    "dependency_failed": 424,
    "over_budget": 429,
    "rate_limited": 429,
    "failed": 502,
    "invalid_result": 502,
    "unavailable": 503,
    "timeout": 504,
    "outcome_unknown": 504,
}
_WAS_CUT = re.compile(r"(Cut|Summarised) from \d+ characters\.")


def reply_for(result: Result) -> Reply:
    text, error = dump(view(result)), result.error
    if error is None:
        return Reply(text)
    status = _status(error)
    headers: Headers = retry_after(error.retry_after) if status in (429, 503) else ()
    return Reply(text, status, headers)


def _status(error: Failure) -> int:
    if error.code == "failed" and error.transient:
        return 503
    if error.code == "failed" and error.reference is None:
        return 422  # the tool understood the call, and declined
    if error.code == "over_budget" and error.retry_after is None:
        return 403  # waiting will not help
    return STATUSES.get(error.code, 502)


def view(result: Result) -> Json:
    """The value is read from the content, since `result.value` still has its hidden fields."""
    error = result.error
    shown: Json = {
        "ok": error is None,
        "name": result.name,
        "call_id": result.call_id,
        "value": None if error else parse(result.content),
        "content": result.content,
        "error": error and _failure(error),
        "degraded": result.degraded,
        "replayed": result.replayed,
    }
    if _is_envelope(value := shown["value"], result):
        shown["value"] = value["result"]
        shown |= {key: value[key] for key in ("note", "handle") if key in value}
    if result.images:
        shown["images"] = [
            {"media_type": image.media_type, "base64": b64encode(image.data).decode()}
            for image in result.images
        ]
    return shown


def _is_envelope(value: Any, result: Result) -> bool:
    if type(value) is not dict or "result" not in value:
        return False
    return value.keys() <= {"degraded", "note", "handle", "result"} and bool(
        result.degraded or result.notes or _WAS_CUT.search(str(value.get("note")))
    )


def _failure(error: Failure) -> Json:
    return {
        "code": error.code,
        "message": error.message,
        "fields": list(error.fields),
        "retry_after": error.retry_after,
        "reference": error.reference,
        "rule": error.rule,
    }
