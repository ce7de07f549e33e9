"""A request that the loopback provider got, readable alike in every dialect."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from toolrail.core.result import Json
from toolrail.dialects import Dialect
from toolrail.dialects.calls import as_text
from toolrail.dialects.data import fields, items

_ENDPOINTS: dict[str, Dialect] = {
    "/chat/completions": "openai-chat",
    "/responses": "openai-responses",
    "/messages": "anthropic",
    ":generateContent": "gemini",
    ":streamGenerateContent": "gemini",
}


def dialect_of(path: str) -> Dialect | None:
    path = path.partition("?")[0]
    return next((dialect for end, dialect in _ENDPOINTS.items() if path.endswith(end)), None)


@dataclass(frozen=True)
class Received:
    dialect: Dialect
    path: str
    """With its query."""
    headers: dict[str, str] = field(repr=False)
    """By name in lower case."""
    body: Json

    @property
    def stream(self) -> bool:
        return bool(self.body.get("stream")) or ":streamGenerateContent" in self.path

    @property
    def messages(self) -> list[Json]:
        body = self.body
        history = body.get("messages") or body.get("input") or body.get("contents") or []
        return [{"role": "user", "content": history}] if isinstance(history, str) else history

    @property
    def tools(self) -> list[str]:
        """The names of the functions on offer."""
        offered = (
            fields(declared)
            for tool in map(fields, items(self.body.get("tools")))
            for declared in tool.get("functionDeclarations") or [tool.get("function", tool)]
        )
        return [tool["name"] for tool in offered if "name" in tool]

    @property
    def results(self) -> list[str]:
        """The text of each tool result in the history, oldest first."""
        return [_text(result) for message in self.messages for result in _results(message)]


def _results(message: Json) -> Iterator[Any]:
    if message.get("role") == "tool":
        yield message.get("content")
    elif message.get("type") == "function_call_output":
        yield message.get("output")
    for part in map(fields, items(message.get("content") or message.get("parts"))):
        if part.get("type") == "tool_result":
            yield part.get("content")
        elif "functionResponse" in part:
            response = fields(part["functionResponse"].get("response"))
            yield as_text(response.get("output", response.get("error", response)))


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(fields(part).get("text", "") for part in content)
    return as_text(content)
