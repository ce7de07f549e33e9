"""Telling a response's dialect from its shape, and opening the reader for it."""

from collections.abc import AsyncIterable, Iterable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from toolrail.core.limits import Limits
from toolrail.core.result import Json
from toolrail.dialects.data import fields, items, string
from toolrail.dialects.reader import Dialect, OnDelta, Reader, reported_error

_READERS: dict[Dialect, tuple[str, str]] = {
    "openai-chat": ("openai_chat", "ChatReader"),
    "openai-responses": ("openai_responses", "ResponsesReader"),
    "anthropic": ("anthropic", "AnthropicReader"),
    "gemini": ("gemini", "GeminiReader"),
    "text": ("text", "TextReader"),
}
_ANY: tuple[Dialect, ...] = ("openai-chat", "openai-responses", "anthropic", "gemini")

_ANTHROPIC_EVENTS = ("message_start", "message_delta", "message_stop", "content_block_")
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "redacted_thinking")
_RESPONSES_ITEMS = ("message", "reasoning", "_call", "_output", "_request", "mcp_list_tools")
_GEMINI_KEYS = ("candidates", "promptFeedback", "prompt_feedback", "usageMetadata")


def is_body(response: Any) -> bool:
    """Whether this is a body, a message or a list of their parts, and not a stream of events."""
    if isinstance(response, (dict, str, bytes)):
        return True
    if isinstance(response, (list, tuple)):
        return bool(response) and all(map(_is_part, response))
    if isinstance(response, Mapping) or hasattr(response, "__pydantic_fields_set__"):
        return True
    if isinstance(response, AsyncIterable):
        return False
    return not isinstance(response, Iterable) or hasattr(response, "__await__")  # a future iterates


def read(
    body: Any, dialect: Dialect | None, limits: Limits, on_delta: OnDelta | None = None
) -> Reader:
    """A closed reader for a whole response or a bare assistant message.

    Raises:
        ValueError: The body is not a response of any dialect, or not of the one given.
        Refusal: The body is past `Limits.turn_bytes`.
    """
    fitting = _list_dialects(body) if isinstance(body, (list, tuple)) else _dialects(fields(body))
    if dialect == "text" and (fitting or isinstance(body, str)):  # it is inside any of them
        fitting = ("text",)
    if not fitting:
        if any(hasattr(body, name) for name in ("__await__", "__enter__", "__aenter__")):
            raise TypeError(
                f"This {type(body).__name__} is not yet a model's response. "
                "Is an `await` or a `with` missing?"
            )
        raise ValueError(
            f"This {type(body).__name__} is not a model's response. Pass a response body, an "
            f"assistant message or an iterable of stream events, as dicts or SDK objects, in one "
            f"of these dialects: {', '.join(_ANY)}."
        )
    reader = _reader_class(fitting[0] if dialect is None else dialect)(limits)
    if reader.dialect not in fitting:
        raise _other_dialect(fitting[0], dialect)
    if on_delta is not None:
        reader.on_delta = on_delta
    reader.load(body)
    return reader


def open_stream(first_event: Any, dialect: Dialect | None, limits: Limits) -> Reader | None:
    """A reader, not yet fed, for this event's stream. None if the event does not show which.

    Raises:
        ValueError: The event is in another dialect than the one given.
    """
    shown = _event_dialect(fields(first_event))
    if dialect is None:
        return None if shown is None else empty_reader(shown, limits)
    reader = empty_reader(dialect, limits)
    if dialect == "text":
        return reader
    # A sequence number alone is too weak a sign to overrule the caller.
    if shown not in (None, dialect) and (shown != "openai-responses" or _kind(first_event)):
        raise _other_dialect(shown, dialect)
    return reader


def _other_dialect(shown: Dialect | None, given: Dialect | None) -> ValueError:
    return ValueError(
        f"This response is in the {shown!r} dialect, not {given!r}. "
        "Leave the dialect out to have it told from the shape."
    )


def empty_reader(dialect: Dialect, limits: Limits) -> Reader:
    return _reader_class(dialect)(limits)


@cache
def _reader_class(dialect: Dialect) -> type[Reader]:
    if dialect not in _READERS:
        raise ValueError(f"Unknown dialect {dialect!r}. Use one of: {', '.join(_READERS)}.")
    module, name = _READERS[dialect]
    reader: type[Reader] = getattr(import_module(f"toolrail.dialects.{module}"), name)
    return reader


def _kind(value: Any) -> str:
    return string(fields(value).get("type"))


def _is_part(value: Any) -> bool:
    kind = _kind(value)
    is_event = kind in ("", "chunk", "ping", "error", "keepalive") or "." in kind
    return not (is_event or kind.startswith(_ANTHROPIC_EVENTS))


def _event_dialect(event: Json) -> Dialect | None:
    kind = string(event.get("type"))
    if kind.startswith("response."):
        return "openai-responses"
    if kind.startswith(_ANTHROPIC_EVENTS):
        return "anthropic"
    if kind == "chunk" or event.get("choices") or event.get("object") == "chat.completion.chunk":
        return "openai-chat"
    if any(event.get(key) for key in _GEMINI_KEYS):
        return "gemini"
    return "openai-responses" if "sequence_number" in event else None


def _dialects(body: Json) -> tuple[Dialect, ...]:
    """The dialects that a body could be in, the likeliest first."""
    if "choices" in body or body.get("tool_calls") or body.get("function_call"):
        return ("openai-chat",)
    if any(key in body for key in _GEMINI_KEYS) or "parts" in body or body.get("role") == "model":
        return ("gemini",)
    if body.get("object") == "response" or isinstance(body.get("output"), list):
        return ("openai-responses",)
    if "stop_reason" in body:
        return ("anthropic",)
    if body.get("role") == "assistant":
        return _message_dialects(body)
    if not reported_error(body):
        return ("openai-responses",) if _kind(body) == "function_call" else ()
    if body.get("type") == "error":
        return ("anthropic", *_ANY)
    return ("gemini", *_ANY) if string(fields(body.get("error")).get("status")) else _ANY


def _message_dialects(message: Json) -> tuple[Dialect, ...]:
    if parts := items(message.get("content")):
        if any(_kind(part) == "output_text" for part in parts):
            return ("openai-responses",)
        if any(map(_is_anthropic_block, parts)):
            return ("anthropic",)
    if message.get("type") == "message":
        return ("anthropic", "openai-responses")
    return ("openai-chat", "anthropic", "openai-responses")


def _is_anthropic_block(part: Any) -> bool:
    # Mistral's Chat messages have thinking parts too, but theirs hold a list.
    return _kind(part).endswith(_ANTHROPIC_BLOCKS) or isinstance(fields(part).get("thinking"), str)


def _list_dialects(parts: Sequence[Any]) -> tuple[Dialect, ...]:
    if any(_is_anthropic_block(part) or _kind(part) == "text" for part in parts):
        return ("anthropic",)
    if any(_kind(part).endswith(_RESPONSES_ITEMS) for part in parts):
        return ("openai-responses",)
    return ()
