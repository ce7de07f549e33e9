"""What a conversation, in any dialect, says about the tools that it will need next."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

MESSAGES_READ = 200
REQUESTS_READ = 6
_TEXT_PARTS = (None, "text", "input_text")
_TEXT_RESULTS = ("<tool_response", "<tool_result")
"""How the text dialect's results begin, which travel as the user's messages."""


class Conversation(NamedTuple):
    requests: list[str]
    """What the user said, newest first. The first is the one to answer, and may be empty."""
    called: list[str]
    """The names of the tools called, newest first."""


def read(request: str | Sequence[Any]) -> Conversation:
    if isinstance(request, str):
        return Conversation([request], [])
    if not isinstance(request, Sequence):
        raise TypeError(f"A request is text or a list of messages, got {request!r:.80}.")
    requests: list[str] = []
    called: list[str] = []
    for message in islice(reversed(request), MESSAGES_READ):
        if isinstance(message, str) or _get(message, "role") == "user":
            text = "\n".join(_texts(message)).strip()
            if text and not text.startswith(_TEXT_RESULTS):
                requests.append(text)
                if len(requests) == REQUESTS_READ:
                    break
        elif _get(message, "role") is None and (text := "\n".join(_texts(message))):
            requests.append(text)  # Gemini lets the user's role be left out
        else:
            called += (name for name in _calls(message) if isinstance(name, str))
    return Conversation(requests[:REQUESTS_READ] or [""], called)


def _texts(message: Any) -> Iterator[str]:
    if _get(message, "type") not in (None, "message"):
        return
    content = message if isinstance(message, str) else _content(message)
    for part in content if isinstance(content, list | tuple) else [content]:
        if isinstance(part, str):
            yield part
        elif _get(part, "type") in _TEXT_PARTS and isinstance(text := _get(part, "text"), str):
            yield text


def _calls(message: Any) -> Iterator[object]:
    for call in _get(message, "tool_calls") or ():
        yield _get(_get(call, "function") or call, "name")
    content = _content(message)
    for part in [message, *content] if isinstance(content, list | tuple) else [message]:
        if _get(part, "type") in ("function_call", "tool_use"):
            yield _get(part, "name")
        elif call := _get(part, "functionCall") or _get(part, "function_call"):
            yield _get(call, "name")


def _content(message: Any) -> Any:
    return _get(message, "content") or _get(message, "parts")


def _get(holder: Any, name: str) -> Any:
    """Messages are dicts or SDK objects."""
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
