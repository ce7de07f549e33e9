"""Where each dialect keeps calls and results in a history. Messages are copied, never changed."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from toolrail import dialects
from toolrail.core.limits import Limits
from toolrail.core.result import Json
from toolrail.dialects import Dialect
from toolrail.dialects.data import fields, items, sendable, string
from toolrail.dialects.readings import parse_object
from toolrail.dialects.text_prompt import escaped, read_responses, write_responses
from toolrail.results.data import dump, parse

ERROR = "Error ("
"""Begins the text of each failed result."""


class Asked(NamedTuple):
    id: str
    """Empty where the dialect pairs by name and order."""
    name: str
    arguments: Any

    @property
    def key(self) -> str:
        return self.id or self.name


class Layout(ABC):
    """An answer is one call's result: a whole message in some dialects, a part in others."""

    dialect: Dialect

    @abstractmethod
    def calls(self, message: Json) -> list[Asked]: ...

    @abstractmethod
    def split(self, message: Json) -> tuple[list[Json], Json | None]:
        """A message's answers, and what else it holds."""

    @abstractmethod
    def key(self, answer: Json) -> str:
        """That of the call that it answers."""

    @abstractmethod
    def text(self, answer: Json) -> str: ...

    @abstractmethod
    def with_text(self, answer: Json, text: str) -> Json:
        """The answer with this text in place of all its content, pictures included."""

    @abstractmethod
    def failure(self, call: Asked, text: str) -> Json: ...

    def reworded(self, answer: Json, text: str) -> Json:
        """Like `with_text`, but its pictures stay."""
        for key in ("content", "output"):
            if parts := [part for part in items(answer.get(key)) if "text" not in fields(part)]:
                return answer | {key: [self._text_part(text), *parts]}
        return self.with_text(answer, text)

    def join(self, answers: list[Json], rest: Json | None = None) -> list[Json]:
        """The opposite of `split`."""
        return answers

    def acceptable(self, message: Json) -> Json:
        """A model's message, without the argument text that a provider would refuse."""
        return message

    def said(self, role: str, text: str) -> Json:
        """`role` is "user" or "assistant"."""
        return {"role": role, "content": sendable(text)}

    def quoted(self, text: str) -> str:
        """A tool's words, made fit to stand outside a result."""
        return text

    def words(self, message: Json) -> str:
        return _words(message.get("content"))

    def with_words(self, message: Json, before: str = "", after: str = "") -> Json:
        content = message.get("content")
        if isinstance(content, str):
            return message | {"content": "\n\n".join(filter(None, (before, content, after)))}
        first, last = ([self._text_part(text)] if text else [] for text in (before, after))
        return message | {"content": [*first, *items(content), *last]}

    def _text_part(self, text: str) -> Json:
        return {
            "type": "input_text" if self.dialect == "openai-responses" else "text",
            "text": text,
        }


class _Chat(Layout):
    dialect = "openai-chat"

    def calls(self, message: Json) -> list[Asked]:
        entries = list(map(fields, items(message.get("tool_calls"))))
        if not entries and message.get("function_call"):
            entries = [{"function": message["function_call"]}]
        named = ((entry, fields(entry.get("function") or entry.get("custom"))) for entry in entries)
        return [_asked(e.get("id"), own.get("name"), own.get("arguments")) for e, own in named]

    def split(self, message: Json) -> tuple[list[Json], Json | None]:
        return ([message], None) if message.get("role") in ("tool", "function") else ([], message)

    def key(self, answer: Json) -> str:
        return string(answer.get("tool_call_id") or answer.get("name"))

    def text(self, answer: Json) -> str:
        return _words(answer.get("content"))

    def with_text(self, answer: Json, text: str) -> Json:
        return answer | {"content": text}

    def failure(self, call: Asked, text: str) -> Json:
        if not call.id:
            return {"role": "function", "name": call.name, "content": text}
        return {"role": "tool", "tool_call_id": call.id, "content": text}

    def acceptable(self, message: Json) -> Json:
        entries = list(map(fields, items(message.get("tool_calls"))))
        if not any(_is_broken(fields(entry.get("function"))) for entry in entries):
            return message
        for position, entry in enumerate(entries):
            if _is_broken(function := fields(entry.get("function"))):
                entries[position] = entry | {"function": function | {"arguments": "{}"}}
        return message | {"tool_calls": entries}


class _Responses(Layout):
    dialect = "openai-responses"

    def calls(self, message: Json) -> list[Asked]:
        if message.get("type") not in ("function_call", "custom_tool_call"):
            return []
        return [_asked(message.get("call_id"), message.get("name"), message.get("arguments"))]

    def split(self, message: Json) -> tuple[list[Json], Json | None]:
        is_answer = message.get("type") in ("function_call_output", "custom_tool_call_output")
        return ([message], None) if is_answer else ([], message)

    def key(self, answer: Json) -> str:
        return string(answer.get("call_id"))

    def text(self, answer: Json) -> str:
        return _words(answer.get("output"))

    def with_text(self, answer: Json, text: str) -> Json:
        return answer | {"output": text}

    def failure(self, call: Asked, text: str) -> Json:
        kind = "custom_tool_call" if call.arguments is None else "function_call"
        return {"type": f"{kind}_output", "call_id": call.id, "output": text}

    def acceptable(self, message: Json) -> Json:
        is_broken = message.get("type") == "function_call" and _is_broken(message)
        return message | {"arguments": "{}"} if is_broken else message


class _InParts(Layout):
    """Its answers are parts of one user message."""

    parts = "content"

    @abstractmethod
    def _is_answer(self, part: Json) -> bool: ...

    def split(self, message: Json) -> tuple[list[Json], Json | None]:
        parts = list(map(fields, items(message.get(self.parts))))
        answers = [part for part in parts if self._is_answer(part)]
        if not answers:
            return [], message
        others = [part for part in parts if not self._is_answer(part)]
        return answers, message | {self.parts: others} if others else None

    def join(self, answers: list[Json], rest: Json | None = None) -> list[Json]:
        return [{"role": "user", self.parts: [*answers, *(rest[self.parts] if rest else ())]}]


class _Anthropic(_InParts):
    dialect = "anthropic"

    def calls(self, message: Json) -> list[Asked]:
        blocks = map(fields, items(message.get("content")))
        uses = (block for block in blocks if block.get("type") == "tool_use")
        return [_asked(use.get("id"), use.get("name"), use.get("input")) for use in uses]

    def _is_answer(self, part: Json) -> bool:
        return part.get("type") == "tool_result"

    def key(self, answer: Json) -> str:
        return string(answer.get("tool_use_id"))

    def text(self, answer: Json) -> str:
        return _words(answer.get("content"))

    def with_text(self, answer: Json, text: str) -> Json:
        return answer | {"content": text}

    def failure(self, call: Asked, text: str) -> Json:
        return {"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": True}


class _Gemini(_InParts):
    dialect = "gemini"
    parts = "parts"

    def calls(self, message: Json) -> list[Asked]:
        parts = map(fields, items(message.get("parts")))
        found = (fields(part.get("functionCall") or part.get("function_call")) for part in parts)
        return [_asked(own.get("id"), own.get("name"), own.get("args")) for own in found if own]

    def _is_answer(self, part: Json) -> bool:
        return bool(self._own(part))

    def _own(self, part: Json) -> Json:
        return fields(part.get("functionResponse") or part.get("function_response"))

    def key(self, answer: Json) -> str:
        own = self._own(answer)
        return string(own.get("id") or own.get("name"))

    def text(self, answer: Json) -> str:
        return _text_of(fields(self._own(answer).get("response")), "output")

    def with_text(self, answer: Json, text: str) -> Json:
        own = self._own(answer)
        if "error" in fields(own.get("response")):
            response: Json = {"error": text}
        else:  # Gemini takes a `$ref` key for the name of an attachment
            response = {"output": text if '"$ref":' in text else parse(text)}
        head = {key: own[key] for key in ("id", "name") if own.get(key)}
        return {"functionResponse": head | {"response": response}}

    def reworded(self, answer: Json, text: str) -> Json:
        changed = self.with_text(answer, text)
        if pictures := self._own(answer).get("parts"):
            changed["functionResponse"]["parts"] = pictures
        return changed

    def failure(self, call: Asked, text: str) -> Json:
        head = {"name": call.name} | ({"id": call.id} if call.id else {})
        return {"functionResponse": head | {"response": {"error": text}}}

    def said(self, role: str, text: str) -> Json:
        return {"role": "user" if role == "user" else "model", "parts": [{"text": sendable(text)}]}

    def words(self, message: Json) -> str:
        return _words([part for part in items(message["parts"]) if not fields(part).get("thought")])

    def with_words(self, message: Json, before: str = "", after: str = "") -> Json:
        first, last = ([{"text": text}] if text else [] for text in (before, after))
        return message | {"parts": [*first, *items(message.get("parts")), *last]}


class _Text(Layout):
    dialect = "text"

    def calls(self, message: Json) -> list[Asked]:
        if message.get("role") != "assistant":
            return []
        reader = dialects.read(message, "text", Limits())
        return [Asked("", call.name, call.arguments) for call in reader.calls]

    def split(self, message: Json) -> tuple[list[Json], Json | None]:
        is_users = message.get("role") == "user"
        answers = read_responses(_words(message.get("content"))) if is_users else []
        return answers, None if answers else message

    def join(self, answers: list[Json], rest: Json | None = None) -> list[Json]:
        return [{"role": "user", "content": write_responses(answers)}]

    def quoted(self, text: str) -> str:
        return escaped(text)

    def key(self, answer: Json) -> str:
        return string(answer.get("name"))

    def text(self, answer: Json) -> str:
        return _text_of(answer, "result")

    def with_text(self, answer: Json, text: str) -> Json:
        return answer | ({"error": text} if "error" in answer else {"result": parse(text)})

    def failure(self, call: Asked, text: str) -> Json:
        return {"name": call.name, "error": text}


_LAYOUTS = {
    layout.dialect: layout for layout in (_Chat(), _Responses(), _Anthropic(), _Gemini(), _Text())
}


def layout_of(dialect: Dialect | None, messages: Sequence[Json] = ()) -> Layout:
    """With no dialect, it is told from the messages. The text dialect never is."""
    if dialect is not None:
        if dialect not in _LAYOUTS:
            raise ValueError(f"Unknown dialect {dialect!r}. Use one of: {', '.join(_LAYOUTS)}.")
        return _LAYOUTS[dialect]
    native = [layout for layout in _LAYOUTS.values() if layout.dialect != "text"]
    for message in messages:
        if "parts" in message:
            return _LAYOUTS["gemini"]
        if "type" in message and "role" not in message:
            return _LAYOUTS["openai-responses"]
        for layout in native:
            if layout.calls(message) or layout.split(message)[0]:
                return layout
    return native[0]


def _asked(id: Any, name: Any, arguments: Any) -> Asked:
    return Asked(string(id), string(name), arguments)


def _words(content: Any) -> str:
    return string(content) or "".join(string(fields(part).get("text")) for part in items(content))


def _text_of(holder: Json, name: str) -> str:
    if isinstance(error := holder.get("error"), str):
        return error
    return dump(holder.get(name, holder))


def _is_broken(function: Json) -> bool:
    arguments = function.get("arguments")
    return isinstance(arguments, str) and parse_object(arguments) is None
