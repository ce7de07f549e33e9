"""The events in an HTTP response, and what each says about the stream as a whole."""

import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from typing import Any

from toolrail.core.limits import MIB
from toolrail.core.result import Json
from toolrail.dialects import Dialect, sse
from toolrail.dialects.anthropic import TRUNCATING
from toolrail.dialects.data import fields, items
from toolrail.dialects.reader import reported_error

EVENT_BYTES = 64 * MIB
DONE: Json = {}
"""Stands for `data: [DONE]`."""

_OPENING = ("message_start", "ping", "response.created", "response.in_progress", "response.queued")
_CLOSING = ("message_stop", "response.completed", "response.incomplete", "response.done")


_STREAM_START = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,100}(?:data|event|id|retry|):")


class TooLarge(Exception):
    pass


class Garbled(Exception):
    """An event is not JSON. Passing over it would leave a hole in an answer or in arguments."""


def is_stream(start: bytes | bytearray) -> bool:
    """By its first bytes, since small servers label a body as a stream, and a stream as text."""
    return _STREAM_START.match(start) is not None


async def sse_events(start: bytes, chunks: AsyncIterator[bytes]) -> AsyncGenerator[Json, None]:
    """Not by httpx2's lines, which also end at characters that JSON text may hold."""
    rest, lines, size = bytearray(), list[str](), 0
    chunk: bytes | None = start.removeprefix(b"\xef\xbb\xbf")
    while chunk is not None:
        rest += chunk
        if (size := size + len(chunk)) > EVENT_BYTES:
            raise TooLarge
        if b"\n" in chunk:
            *whole, rest = rest.split(b"\n")
            for line in whole:
                lines.append(line.decode(errors="replace"))
                if lines[-1] in ("", "\r"):
                    for event in _decoded(lines):
                        yield event
                    lines, size = [], len(rest)
        chunk = await anext(chunks, None)
    for event in _decoded([*lines, rest.decode(errors="replace")]):
        yield event


def _decoded(lines: list[str]) -> Iterator[Json]:
    if events := list(sse.events(lines)):
        yield from events
        return
    for line in lines:  # some servers leave no blank line between events
        start = line[:20].replace(" ", "")
        if start.startswith("data:[DONE]"):
            yield DONE
        elif start.startswith("data:{"):
            if not (events := list(sse.events([line]))):
                raise Garbled
            yield from events


def body_events(body: Any, dialect: Dialect) -> list[Json]:
    """A whole response, from a server that does not stream. Empty if it is none."""
    if dialect == "gemini":
        events = list(map(fields, items(body) or [body]))
        is_response = any("candidates" in event or "promptFeedback" in event for event in events)
        return [*events, DONE] if is_response else []
    if not isinstance(body, dict):
        return []
    if dialect == "anthropic" and "content" in body:
        return [*_anthropic_events(body), {"type": "message_stop"}]
    if dialect == "openai-responses" and "output" in body:
        kind = "failed" if body.get("error") or body.get("status") == "failed" else "completed"
        return [{"type": f"response.{kind}", "response": body}]
    return [body, DONE] if dialect == "openai-chat" and body.get("choices") else []


def _anthropic_events(body: Json) -> list[Json]:
    blocks = items(body["content"])
    if not blocks or body.get("stop_reason") not in TRUNCATING:
        return [{"type": "message_start", "message": body}]
    return [  # the last block may look whole, with a part of its arguments
        {"type": "message_start", "message": body | {"content": blocks[:-1]}},
        {"type": "content_block_start", "content_block": blocks[-1]},
        {"type": "content_block_stop", "incomplete": True},
    ]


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


def is_last(event: Json) -> bool:
    """Nothing follows it, not even a count of tokens."""
    return event is DONE or event.get("type") in _CLOSING


def is_closing(event: Json) -> bool:
    if is_last(event):
        return True
    if "type" in event:
        return bool(fields(event.get("delta")).get("stop_reason"))
    choices = map(fields, items(event.get("choices") or event.get("candidates")))
    is_blocked = bool(fields(event.get("promptFeedback")).get("blockReason"))
    return is_blocked or any(c.get("finish_reason") or c.get("finishReason") for c in choices)
