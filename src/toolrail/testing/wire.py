"""Writes a model turn as each provider would send it."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from toolrail.core.result import Json
from toolrail.dialects import Dialect, Usage

MODEL = "scripted-model"
CREATED = 1_800_000_000
SIGNATURE = "c2NyaXB0ZWQ="


class WireCall(NamedTuple):
    id: str
    name: str
    arguments: str
    cut: bool


@dataclass
class Wire:
    """One turn. A subclass for each dialect renders it."""

    id: str
    text: str
    calls: list[WireCall]
    cut: bool
    error: str | None
    reasoning: str
    usage: Usage | None

    response_prefix = ""
    call_prefix = "call_"

    def body(self) -> Json:
        raise NotImplementedError

    def events(self, fragment: int) -> Iterator[Json]:
        raise NotImplementedError

    def _finish(self, cut: str, with_calls: str, without_calls: str) -> str:
        return cut if self.cut else with_calls if self.calls else without_calls


class Chat(Wire):
    response_prefix = "chatcmpl-"

    def body(self) -> Json:
        message: Json = {"role": "assistant", "content": self.text or None}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        if self.calls:
            message["tool_calls"] = [self._call(call, call.arguments) for call in self.calls]
        body = self._envelope("chat.completion", message=message, finish_reason=self._reason())
        return body | self._usage(self.usage) if self.usage else body

    def events(self, fragment: int) -> Iterator[Json]:
        yield self._chunk(role="assistant")
        for piece in _split(self.reasoning, fragment):
            yield self._chunk(reasoning_content=piece)
        for piece in _split(self.text, fragment):
            yield self._chunk(content=piece)
        for index, call in enumerate(self.calls):
            yield self._chunk(tool_calls=[{"index": index, **self._call(call, "")}])
            for piece in _split(call.arguments, fragment):
                yield self._chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
        if self.error:
            yield {"error": {"type": "server_error", "message": self.error}}
        else:
            yield self._chunk(self._reason())
            if self.usage:
                yield self._chunk() | {"choices": []} | self._usage(self.usage)

    def _usage(self, usage: Usage) -> Json:
        counts = {"prompt_tokens": usage.input, "completion_tokens": usage.output}
        details = {"prompt_tokens_details": {"cached_tokens": usage.cached}}
        return {"usage": {**counts, **details, "total_tokens": usage.total}}

    def _reason(self) -> str:
        return self._finish("length", "tool_calls", "stop")

    def _call(self, call: WireCall, arguments: str) -> Json:
        function = {"name": call.name, "arguments": arguments}
        return {"id": call.id, "type": "function", "function": function}

    def _chunk(self, reason: str | None = None, **delta: object) -> Json:
        return self._envelope("chat.completion.chunk", delta=delta, finish_reason=reason)

    def _envelope(self, kind: str, **choice: object) -> Json:
        head = {"id": self.id, "object": kind, "created": CREATED, "model": MODEL}
        return {**head, "choices": [{"index": 0, **choice}]}


class Responses(Wire):
    response_prefix = "resp_"

    def body(self) -> Json:
        body = self._response("incomplete" if self.cut else "completed", self._items())
        if usage := self.usage:
            body["usage"] = {
                "input_tokens": usage.input,
                "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
                "output_tokens": usage.output,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.total,
            }
        return body | ({"incomplete_details": {"reason": "max_output_tokens"}} if self.cut else {})

    def events(self, fragment: int) -> Iterator[Json]:
        for number, (kind, event) in enumerate(self._events(fragment)):
            yield {"type": kind, "sequence_number": number, **event}

    def _events(self, fragment: int) -> Iterator[tuple[str, Json]]:
        fillers: dict[str, tuple[Json, Callable[[Json, int], Iterator[tuple[str, Json]]]]] = {
            "reasoning": ({"summary": []}, self._reasoning_events),
            "message": ({"content": []}, self._text_events),
            "function_call": ({"arguments": ""}, self._argument_events),
        }
        yield "response.created", {"response": self._response("in_progress", [])}
        for index, item in enumerate(self._items()):
            empty, fill = fillers[item["type"]]
            opening = {**item, **empty, "status": "in_progress"}
            yield "response.output_item.added", {"output_index": index, "item": opening}
            for kind, event in fill(item, fragment):
                yield kind, {"output_index": index, "item_id": item["id"], **event}
            if item["status"] == "completed" or not self.error:
                yield "response.output_item.done", {"output_index": index, "item": item}
        if self.error:
            yield "error", {"code": "server_error", "message": self.error, "param": None}
        else:
            body = self.body()
            yield f"response.{body['status']}", {"response": body}

    def _argument_events(self, item: Json, fragment: int) -> Iterator[tuple[str, Json]]:
        for piece in _split(item["arguments"], fragment):
            yield "response.function_call_arguments.delta", {"delta": piece}
        if item["status"] == "completed":
            whole = {"name": item["name"], "arguments": item["arguments"]}
            yield "response.function_call_arguments.done", whole

    def _reasoning_events(self, item: Json, fragment: int) -> Iterator[tuple[str, Json]]:
        part, where = item["summary"][0], {"summary_index": 0}
        yield "response.reasoning_summary_part.added", {**where, "part": part | {"text": ""}}
        for piece in _split(self.reasoning, fragment):
            yield "response.reasoning_summary_text.delta", {**where, "delta": piece}
        yield "response.reasoning_summary_text.done", {**where, "text": self.reasoning}
        yield "response.reasoning_summary_part.done", {**where, "part": part}

    def _text_events(self, item: Json, fragment: int) -> Iterator[tuple[str, Json]]:
        part, where = item["content"][0], {"content_index": 0}
        yield "response.content_part.added", {**where, "part": part | {"text": ""}}
        for piece in _split(self.text, fragment):
            yield "response.output_text.delta", {**where, "delta": piece, "logprobs": []}
        yield "response.output_text.done", {**where, "text": self.text, "logprobs": []}
        yield "response.content_part.done", {**where, "part": part}

    def _items(self) -> list[Json]:
        part = {"type": "output_text", "text": self.text, "annotations": []}
        message = {"type": "message", "id": f"msg_{self.id}", "role": "assistant"}
        said: list[Json] = []
        if self.reasoning:
            summary = [{"type": "summary_text", "text": self.reasoning}]
            thought = {"type": "reasoning", "id": f"rs_{self.id}", "summary": summary}
            said.append({**thought, "status": "completed"})
        if self.text:
            said.append({**message, "status": "completed", "content": [part]})
        return said + [
            {
                "type": "function_call",
                "id": f"fc_{self.id}_{position}",
                "call_id": call.id,
                "name": call.name,
                "arguments": call.arguments,
                "status": "incomplete" if call.cut else "completed",
            }
            for position, call in enumerate(self.calls)
        ]

    def _response(self, status: str, output: list[Json]) -> Json:
        head = {"id": self.id, "object": "response", "created_at": CREATED, "model": MODEL}
        request: Json = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        return {**head, **request, "status": status, "output": output}


class Anthropic(Wire):
    response_prefix = "msg_"
    call_prefix = "toolu_"

    def body(self) -> Json:
        said = [{"type": "text", "text": self.text}] if self.text else []
        if self.reasoning:
            said.insert(0, {"type": "thinking", "thinking": self.reasoning, "signature": SIGNATURE})
        uses = [self._use(call, {} if call.cut else _object(call)) for call in self.calls]
        return self._message(said + uses, self._reason())

    def events(self, fragment: int) -> Iterator[Json]:
        yield {"type": "message_start", "message": self._message([], None)}
        for index, (block, deltas, cut) in enumerate(self._blocks(fragment)):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            if not cut:
                yield {"type": "content_block_stop", "index": index}
        if self.error:
            yield {"type": "error", "error": {"type": "api_error", "message": self.error}}
        else:
            ending = {"stop_reason": self._reason(), "stop_sequence": None}
            usage = {"output_tokens": self.usage.output if self.usage else 0}
            yield {"type": "message_delta", "delta": ending, "usage": usage}
            yield {"type": "message_stop"}

    def _blocks(self, fragment: int) -> Iterator[tuple[Json, list[Json], bool]]:
        if self.reasoning:
            pieces = _split(self.reasoning, fragment)
            deltas = [{"type": "thinking_delta", "thinking": p} for p in pieces]
            deltas.append({"type": "signature_delta", "signature": SIGNATURE})
            yield {"type": "thinking", "thinking": "", "signature": ""}, deltas, False
        if self.text:
            deltas = [{"type": "text_delta", "text": p} for p in _split(self.text, fragment)]
            yield {"type": "text", "text": ""}, deltas, False
        for call in self.calls:
            pieces = _split(call.arguments, fragment)
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in pieces]
            yield self._use(call, {}), deltas, call.cut

    def _reason(self) -> str:
        return self._finish("max_tokens", "tool_use", "end_turn")

    def _use(self, call: WireCall, arguments: Json) -> Json:
        return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}

    def _message(self, content: list[Json], reason: str | None) -> Json:
        head = {"id": self.id, "type": "message", "role": "assistant", "model": MODEL}
        read, written, cached = self.usage or Usage()
        usage = {"input_tokens": read - cached, "output_tokens": written if reason else 0}
        if cached:
            usage["cache_read_input_tokens"] = cached
        return {**head, "content": content, "stop_reason": reason, "usage": usage}


class Gemini(Wire):
    def body(self) -> Json:
        said = self._prose_parts(len(self.text + self.reasoning) or 1)
        return self._response(said + self._call_parts(), ended=True)

    def events(self, fragment: int) -> Iterator[Json]:
        for part in self._prose_parts(fragment) + self._call_parts():
            yield self._response([part], ended=False)
        if self.error:
            yield {"error": {"code": 500, "status": "INTERNAL", "message": self.error}}
        else:
            yield self._response([{"text": ""}], ended=True)

    def _prose_parts(self, fragment: int) -> list[Json]:
        parts: list[Json] = [{"text": p, "thought": True} for p in _split(self.reasoning, fragment)]
        return parts + [{"text": piece} for piece in _split(self.text, fragment)]

    def _call_parts(self) -> list[Json]:
        # Gemini sends a call whole or not at all.
        return [
            {"functionCall": {"id": call.id, "name": call.name, "args": _object(call)}}
            for call in self.calls
            if not call.cut
        ]

    def _response(self, parts: list[Json], ended: bool) -> Json:
        candidate = {"index": 0, "content": {"role": "model", "parts": parts}}
        response: Json = {"responseId": self.id, "modelVersion": MODEL, "candidates": [candidate]}
        if ended:
            candidate["finishReason"] = self._finish("MAX_TOKENS", "STOP", "STOP")
        if ended and (usage := self.usage):
            response["usageMetadata"] = {
                "promptTokenCount": usage.input,
                "cachedContentTokenCount": usage.cached,
                "candidatesTokenCount": usage.output,
                "totalTokenCount": usage.total,
            }
        return response


class Text(Chat):
    """A Chat response with its reasoning and calls in its text, as Hermes writes them."""

    def __init__(self, *fields: Any) -> None:
        super().__init__(*fields)
        parts = [f"<think>{self.reasoning}</think>" if self.reasoning else "", self.text]
        for call in self.calls:
            head = f'<tool_call>\n{{"name": {json.dumps(call.name)}, "arguments": '
            parts.append(head + call.arguments + ("" if call.cut else "}\n</tool_call>"))
        self.text, self.reasoning, self.calls = "\n".join(filter(None, parts)), "", []


WIRES: dict[Dialect, type[Wire]] = {
    "openai-chat": Chat,
    "openai-responses": Responses,
    "anthropic": Anthropic,
    "gemini": Gemini,
    "text": Text,
}


def _split(text: str, size: int) -> list[str]:
    return [text[start : start + size] for start in range(0, len(text), size)]


def _object(call: WireCall) -> Json:
    try:
        arguments = json.loads(call.arguments or "{}")
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        raise ValueError(
            f"The arguments of {call.name} are not a JSON object, and this format cannot carry "
            "faulty text. Use an OpenAI dialect, or an Anthropic stream."
        )
    return arguments
