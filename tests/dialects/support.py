"""Builders of events, and ways to run them through a reader."""

import json
from functools import cache

import anthropic
import openai
from anthropic._models import construct_type as anthropic_construct
from google.genai import types as genai
from openai._models import construct_type as openai_construct
from pydantic import TypeAdapter

from toolrail.core.errors import Refusal
from toolrail.core.limits import Limits
from toolrail.core.result import Failure, Result
from toolrail.dialects import open_stream, read

LIMITS = Limits()
REFUSED = "refused"
FRAGMENTING = ["openai-chat", "openai-responses", "anthropic"]


def fed(events, dialect=None, limits=LIMITS):
    """A reader that has had these events and is still open."""
    opened = (open_stream(event, dialect, limits) for event in events)
    reader = next(reader for reader in opened if reader is not None)
    for event in events:
        reader.feed(event)
    return reader


def streamed(events, dialect=None, broken=False):
    reader = fed(events, dialect)
    reader.close(broken)
    return reader


def whole(body, dialect=None):
    return read(body, dialect, LIMITS)


def overflowed(events, limit):
    """A reader that was fed until it refused, and then closed."""
    reader = open_stream(events[0], None, Limits(turn_bytes=limit))
    try:
        for event in events:
            reader.feed(event)
    except Refusal as refusal:
        reader.close(broken=True)
        return reader, refusal
    raise AssertionError("the limit was never reached")


def verdict(call):
    """What a strict checker would run the call with."""
    if call.cut:
        return REFUSED
    if not isinstance(call.arguments, str):
        return call.arguments
    if call.arguments.strip() in ("", "null"):
        return {}
    try:
        value = json.loads(call.arguments)
    except ValueError:
        return REFUSED
    return value if isinstance(value, dict) else REFUSED


def verdicts(reader):
    return [(call.name, verdict(call)) for call in reader.calls]


def success(content='{"n":1}', arguments_json=None, **changes):
    return Result("t", "c", arguments_json, None, content).replace(**changes)


def failure(message="It did not run."):
    return success(message, error=Failure("failed", message))


def answered(reader, *results):
    """The messages, checked to be plain JSON that can be written as UTF-8."""
    messages = reader.messages(results or [success() for _ in reader.calls])
    assert (
        json.loads(json.dumps(messages, ensure_ascii=False, allow_nan=False).encode()) == messages
    )
    return messages


def chunk(delta=None, finish=None, **choice):
    choices = [{"index": 0, "delta": delta or {}, "finish_reason": finish, **choice}]
    return {"id": "r1", "object": "chat.completion.chunk", "choices": choices}


def piece(arguments, index=0, id=None, name=None, **more):
    """A Chat chunk with one fragment of a call."""
    function = {"arguments": arguments} | ({} if name is None else {"name": name})
    given = {"index": index, "id": id, "function": function, **more}
    return chunk({"tool_calls": [{key: v for key, v in given.items() if v is not None}]})


def function_call(index, arguments="", status="in_progress", **changes):
    ids = {"id": f"fc_{index}", "call_id": f"c{index}", "name": f"t{index}"}
    return {"type": "function_call", **ids, "arguments": arguments, "status": status, **changes}


def item_event(stage, index, item):
    return {"type": f"response.output_item.{stage}", "output_index": index, "item": item}


def argument_delta(index, text):
    return {"type": "response.function_call_arguments.delta", "output_index": index, "delta": text}


def response_event(stage, **response):
    return {"type": f"response.{stage}", "response": {"id": "r1", **response}}


def numbered(events, start=0, step=1):
    return [event | {"sequence_number": start + n * step} for n, event in enumerate(events)]


def block_start(index, **block):
    return {"type": "content_block_start", "index": index, "content_block": block}


def block_delta(index, kind, **delta):
    return {"type": "content_block_delta", "index": index, "delta": {"type": kind, **delta}}


def block_stop(index, **more):
    return {"type": "content_block_stop", "index": index, **more}


def message_start(*content):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "r1", "type": "message", "role": "assistant", "model": "m", "usage": usage}
    return {"type": "message_start", "message": message | {"content": list(content)}}


def message_end(reason="tool_use"):
    delta = {"type": "message_delta", "delta": {"stop_reason": reason}}
    return [delta | {"usage": {"output_tokens": 1}}, {"type": "message_stop"}]


def candidate(*parts, finish=None, index=0):
    found = {"index": index, "content": {"role": "model", "parts": list(parts)}}
    return {
        "responseId": "r1",
        "candidates": [found | ({"finishReason": finish} if finish else {})],
    }


def stream_of(dialect, fragments, count=1, end=True):
    """The events for `count` calls, given as (call number, text) fragments in wire order."""
    calls = range(count)
    if dialect == "openai-chat":
        events = [piece("", n, f"c{n}", f"t{n}", type="function") for n in calls]
        events += [piece(text, n) for n, text in fragments]
        return events + [chunk(finish="tool_calls")] * end
    if dialect == "anthropic":
        events = [message_start()]
        events += [
            block_start(n, type="tool_use", id=f"c{n}", name=f"t{n}", input={}) for n in calls
        ]
        events += [block_delta(n, "input_json_delta", partial_json=text) for n, text in fragments]
        return events + [*map(block_stop, calls), *message_end()] * end
    events = [response_event("created", output=[])]
    events += [item_event("added", n, function_call(n)) for n in calls]
    events += [argument_delta(n, text) for n, text in fragments]
    return numbered(events + [response_event("completed", output=[])] * end)


def one_call(dialect, *texts, end=True):
    return stream_of(dialect, [(0, text) for text in texts], end=end)


def sdk_object(dialect, payload, event):
    """The object that the official client would hand over for this payload."""
    if dialect == "gemini":
        return genai.GenerateContentResponse._from_response(
            response=json.loads(json.dumps(payload)), kwargs={}
        )
    if dialect == "anthropic":
        beta = anthropic.types.beta
        kind = beta.BetaRawMessageStreamEvent if event else beta.BetaMessage
        return anthropic_construct(type_=kind, value=payload)
    chat, responses = openai.types.chat, openai.types.responses
    kinds = {
        "openai-chat": (chat.ChatCompletion, chat.ChatCompletionChunk),
        "openai-responses": (responses.Response, responses.ResponseStreamEvent),
    }
    return openai_construct(type_=kinds[dialect][event], value=payload)


@cache
def _request_adapter(dialect):
    kinds = {
        "openai-chat": openai.types.chat.ChatCompletionMessageParam,
        "openai-responses": openai.types.responses.ResponseInputItemParam,
        "anthropic": anthropic.types.beta.BetaMessageParam,
        "gemini": genai.Content,
    }
    return TypeAdapter(kinds[dialect])


def check_request(dialect, messages):
    """Raise unless the official SDK's request types accept every message."""
    for message in messages:
        _exhaust(_request_adapter(dialect).validate_python(message))


def _exhaust(value):
    """pydantic checks a field typed `Iterable` only as it is read."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list) or hasattr(value, "__next__"):
        for item in value:
            _exhaust(item)
