"""The events in an HTTP response, and what each says about the stream as a whole."""

from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

from toolrail.core.limits import MIB
from toolrail.core.result import Json
from toolrail.dialects import Dialect, sse
from toolrail.dialects.data import fields, items
from toolrail.dialects.reader import reported_error

EVENT_BYTES = 64 * MIB
DONE: Json = {}
"""Stands for `data: [DONE]`."""

_OPENING = ("message_start", "ping", "response.created", "response.in_progress", "response.queued")
_CLOSING = ("message_stop", "response.completed", "response.incomplete", "response.done")


class TooLarge(Exception):
    pass


async def sse_events(chunks: AsyncIterator[bytes]) -> AsyncGenerator[Json, None]:
    """Not by httpx2's lines, which also end at characters that JSON text may hold."""
    rest, lines, size = bytearray(), list[str](), 0
    async for chunk in chunks:
        rest += chunk
        if (size := size + len(chunk)) > EVENT_BYTES:
            raise TooLarge
        if b"\n" in chunk:
            *whole, rest = rest.split(b"\n")
            for line in whole:
                lines.append(line.decode(errors="replace"))
                if lines[-1] in ("", "\r"):
                    for event in decoded(lines):
                        yield event
                    lines, size = [], len(rest)
    for event in decoded([*lines, rest.decode(errors="replace")]):
        yield event


def decoded(lines: list[str]) -> list[Json]:
    is_done = any(line[:20].replace(" ", "").startswith("data:[DONE]") for line in lines)
    return [*sse.events(lines), *[DONE] * is_done]


def body_events(body: Any, dialect: Dialect) -> list[Json]:
    """A whole response, from a server that does not stream. Empty if it is none."""
    if dialect == "gemini":
        return [event for event in items(body) or [body] if isinstance(event, dict)]
    if not isinstance(body, dict):
        return []
    if dialect == "anthropic" and "content" in body:
        return [{"type": "message_start", "message": body}, {"type": "message_stop"}]
    if dialect == "openai-responses" and "output" in body:
        return [{"type": "response.completed", "response": body}]
    return [body, DONE] if dialect == "openai-chat" and body.get("choices") else []


def error_in(event: Json) -> Any:
    """The part of an event that holds an error, if it reports one."""
    kind = event.get("type")
    if kind == "response.failed":
        return fields(event.get("response")) or event
    if kind in ("error", "response.error") or (kind is None and reported_error(event)):
        return event
    return next((c for c in map(fields, items(event.get("choices"))) if c.get("error")), None)


def is_opening(event: Json) -> bool:
    """It holds no output, so a failure after it can still be retried."""
    if "choices" in event:
        choices = list(map(fields, items(event["choices"])))
        said = (v for c in choices for k, v in fields(c.get("delta")).items() if k != "role")
        return not (any(said) or any(choice.get("message") for choice in choices))
    return event.get("type") in _OPENING and not fields(event.get("message")).get("content")


def is_closing(event: Json) -> bool:
    if event is DONE or event.get("type") in _CLOSING:
        return True
    if "type" in event:
        return bool(fields(event.get("delta")).get("stop_reason"))
    choices = map(fields, items(event.get("choices") or event.get("candidates")))
    is_blocked = bool(fields(event.get("promptFeedback")).get("blockReason"))
    return is_blocked or any(c.get("finish_reason") or c.get("finishReason") for c in choices)
