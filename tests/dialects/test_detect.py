"""Telling shapes apart, and surviving malformed ones."""

import copy
import subprocess
import sys

import pytest

from tests.dialects.support import (
    FRAGMENTING,
    LIMITS,
    answered,
    block_delta,
    block_start,
    candidate,
    chunk,
    function_call,
    item_event,
    message_start,
    one_call,
    response_event,
    sdk_object,
    streamed,
    whole,
)
from toolrail.core.errors import Refusal
from toolrail.core.limits import Limits
from toolrail.dialects import is_body, open_stream, read

BIG = "x" * 500
ENTRY = {"id": "c", "function": {"name": "f", "arguments": f'{{"a":"{BIG}"}}'}}
TOOL_USE = {"type": "tool_use", "id": "c", "name": "f", "input": {"a": BIG}}
ITEM = function_call(0, f'{{"a":"{BIG}"}}', "completed")
PART = {"functionCall": {"name": "f", "args": {"a": BIG}}, "thoughtSignature": "c2ln"}
SAID = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "a"}]}
BODIES = [
    ("openai-chat", {"choices": [{"message": {"content": "a", "tool_calls": [ENTRY]}}]}),
    ("openai-chat", {"role": "assistant", "tool_calls": [ENTRY]}),
    ("openai-responses", {"object": "response", "status": "completed", "output": [SAID, ITEM]}),
    ("openai-responses", [ITEM]),
    ("anthropic", {"role": "assistant", "stop_reason": "tool_use", "content": [TOOL_USE]}),
    ("anthropic", {"role": "assistant", "content": [TOOL_USE]}),
    ("anthropic", [{"type": "text", "text": "a"}, TOOL_USE]),
    ("gemini", candidate({"text": "a"}, PART, finish="STOP")),
    ("gemini", {"role": "model", "parts": [PART]}),
]


@pytest.mark.parametrize(("dialect", "body"), BODIES)
def test_a_body_shows_its_dialect(dialect, body):
    assert is_body(body)
    for reader in (whole(body), whole(body, dialect)):
        assert (reader.dialect, [call.whole for call in reader.calls]) == (dialect, [True])


@pytest.mark.parametrize(("dialect", "body"), BODIES)
def test_a_body_past_the_limit_is_refused(dialect, body):
    with pytest.raises(Refusal, match="too_large"):
        read(body, dialect, Limits(turn_bytes=400))


def test_sdk_objects_are_bodies_and_iterables_of_events_are_not():
    async def events():
        yield chunk()

    assert is_body(sdk_object(*BODIES[0], False))
    streams = [iter([]), events(), [], [candidate()], *map(one_call, FRAGMENTING)]
    assert not any(map(is_body, streams))


@pytest.mark.parametrize("body", ["text", None, {}, {"role": "user", "content": "a"}, [1]])
def test_an_unrecognisable_body_names_what_is_accepted(body):
    with pytest.raises(ValueError, match=r"response body.*openai-chat"):
        whole(body)


def test_a_wrong_dialect_is_not_read_as_an_empty_turn():
    with pytest.raises(ValueError, match="'anthropic' dialect, not 'gemini'"):
        whole([TOOL_USE], "gemini")
    with pytest.raises(ValueError, match="Unknown dialect 'openai'"):
        open_stream({}, "openai", LIMITS)


@pytest.mark.parametrize("dialect", FRAGMENTING)
def test_a_plain_text_message_suits_several_dialects(dialect):
    reader = whole({"role": "assistant", "content": "Hi"}, dialect)
    assert (reader.text, len(answered(reader))) == ("Hi", 1)


@pytest.mark.parametrize("event", [{"type": "ping"}, {"error": "x"}, {"choices": []}, None, "x"])
def test_some_events_do_not_show_the_dialect(event):
    assert open_stream(event, None, LIMITS) is None
    assert open_stream(event, "gemini", LIMITS).dialect == "gemini"


def test_a_provider_is_loaded_at_first_use():
    code = "import sys, toolrail.dialects; print('toolrail.dialects.gemini' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def nested(depth):
    value = {}
    for _ in range(depth):
        value = {"a": value}
    return value


JUNK = [
    None,
    True,
    7,
    float("nan"),
    "",
    "\ud800",
    b"x",
    [],
    [None, [1]],
    {},
    {"a": 1},
    nested(3000),
]
DETAIL = {"type": "reasoning.text", "text": "a", "index": 0, "signature": "s"}
PIECE = {"jsonPath": "$.a", "stringValue": "x", "willContinue": True}
STREAMS = {
    "openai-chat": [
        *[chunk({"content": [{"type": "thinking", "thinking": "a"}], "audio": {"id": "a"}})] * 2,
        *[chunk({"reasoning_details": [DETAIL], "function_call": None})] * 2,
        *one_call("openai-chat", "{", "}"),
    ],
    "openai-responses": [
        *one_call("openai-responses", "{", "}", end=False),
        item_event("done", 0, ITEM),
        item_event("added", 1, SAID),
        {"type": "response.output_text.delta", "output_index": 1, "delta": "a"},
        response_event("completed", status="completed", output=[ITEM, SAID]),
    ],
    "anthropic": [
        message_start(TOOL_USE),
        block_start(4, type="text", text=""),
        block_delta(4, "text_delta", text="a"),
        block_delta(4, "citations_delta", citation={"type": "a"}),
        *one_call("anthropic", "{", "}"),
    ],
    "gemini": [
        candidate({"text": "a"}, PART),
        candidate({"functionCall": {"name": "f", "id": "c", "willContinue": True}}),
        candidate({"functionCall": {"partialArgs": [PIECE]}}, finish="STOP"),
    ],
}


def damaged(value):
    """Copies of a value, each with one of its parts replaced by junk."""
    if isinstance(value, (dict, list)):
        for key in value if isinstance(value, dict) else range(len(value)):
            for part in (*JUNK, *damaged(value[key])):
                changed = copy.copy(value)
                changed[key] = part
                yield changed


@pytest.mark.parametrize("dialect", STREAMS)
def test_malformed_events_never_raise(dialect):
    for events in damaged(STREAMS[dialect]):
        assert isinstance(answered(streamed(events, dialect)), list)


@pytest.mark.parametrize(("dialect", "body"), BODIES)
def test_malformed_parts_of_a_body_never_raise(dialect, body):
    for changed in damaged(body):
        reader = open_stream(None, dialect, LIMITS)
        reader.load(changed)
        assert isinstance(answered(reader), list)
