import json

import pytest
from openai.types.chat import ChatCompletionMessage

from tests.dialects.support import (
    REFUSED,
    answered,
    check_request,
    chunk,
    failure,
    fed,
    piece,
    sdk_object,
    streamed,
    success,
    verdicts,
    whole,
)

END = chunk(finish="tool_calls")


def entry(id, arguments="{}", name="f", **more):
    return {
        "id": id,
        "type": "function",
        "function": {"name": name, "arguments": arguments},
        **more,
    }


def message(*entries, **more):
    return {"role": "assistant", "content": None, "tool_calls": list(entries), **more}


def body(sent, finish="tool_calls", **choice):
    return {
        "id": "r1",
        "choices": [{"index": 0, "message": sent, "finish_reason": finish, **choice}],
    }


def test_a_message_goes_back_as_received_with_one_result_for_each_call():
    signed = entry("a", '{ "x": 1 }', extra_content={"google": {"thought_signature": "s"}})
    sent = message(signed, entry("b"), reasoning_content="", vendor_field={"k": None})
    messages = answered(whole(sent), success("1"), failure("No."))
    assert messages == [
        sent,
        {"role": "tool", "tool_call_id": "a", "content": "1"},
        {"role": "tool", "tool_call_id": "b", "content": "No."},
    ]
    check_request("openai-chat", messages)


def test_an_sdk_message_loses_its_unset_fields():
    sent = message(entry("a"), reasoning_content="hm")
    assert answered(whole(ChatCompletionMessage.model_validate(sent)))[0] == sent


@pytest.mark.parametrize(
    ("sent", "repaired", "echoed"),
    [
        ("{'a': 1}", '{"a":1}', '{"a":1}'),
        ('{"a": "1"}', '{"a":1}', '{"a": "1"}'),
        ('{"a": ', None, "{}"),
        ('{"a": NaN}', None, "{}"),
        ('{"a": "\ud800"}', None, "{}"),
        ("[1]", None, "{}"),
        ("", "{}", "{}"),
        ({"a": 1}, None, '{"a": 1}'),
    ],
)
def test_argument_text_goes_back_as_a_json_object(sent, repaired, echoed):
    messages = answered(whole(message(entry("a", sent))), success(arguments_json=repaired))
    assert messages[0]["tool_calls"] == [entry("a", echoed)]


def test_absent_and_repeated_ids_are_replaced():
    reader = whole(message(entry("a"), entry("a"), entry(""), entry(None)))
    assistant, *results = answered(reader)
    ids = [call["id"] for call in assistant["tool_calls"]]
    assert [call.sent_id for call in reader.calls] == ["a", "a", None, None]
    assert ids == [result["tool_call_id"] for result in results]
    assert len(set(ids)) == 4
    assert all(id.isalnum() and len(id) == 9 for id in ids[1:])


def test_an_id_that_comes_late_is_taken():
    reader = fed([piece("", name="f")])
    assert reader.calls[0].id
    reader.feed(piece("{}", id="late"))
    assert [(call.id, call.sent_id) for call in reader.calls] == [("late", "late")]


A, B = ("f", {"a": 1}), ("f", {"a": 2})


@pytest.mark.parametrize(
    "pieces",
    [
        [piece('{"a":1}', 5, "x", "f"), piece('{"a":2}', -1, "y", "f")],
        [
            piece('{"a"', 0, "x", "f"),
            piece('{"a"', 0, "y", "f"),
            piece(":1}", 0, "x"),
            piece(":2}", 0, "y"),
        ],
        [
            piece('{"a"', None, "x", "f"),
            piece('{"a":2}', None, "y", "f"),
            piece(":1}", None, "x", "f"),
        ],
        [piece('{"a":1}', name="f"), piece("", name="f"), piece('{"a"'), piece(":2}")],
        [piece('{"a":1}', name="f"), piece("", name="f"), piece('{"a":2}', 1, name="f")],
        [piece('{"a":1}', 0, "x"), piece("", 0, name="f"), piece('{"a":2}', 1, "y", "f")],
        [chunk({"tool_calls": [entry("null", '{"a":1}'), entry("null", '{"a":2}')]})],
    ],
    ids=[
        "indexes out of order",
        "interleaved on one index",
        "interleaved with no index",
        "no ids, name before arguments",
        "name repeated after the end",
        "name after arguments",
        "one id twice in one chunk",
    ],
)
def test_fragments_find_their_call(pieces):
    assert verdicts(streamed([*pieces, END])) == [A, B]


def test_only_the_first_choice_is_read():
    other = piece("9", 0)
    other["choices"][0]["index"] = 1
    assert verdicts(streamed([piece('{"a":', 0, "x", "f"), other, piece("1}"), END])) == [A]
    two = body(message(entry("a", '{"a":1}')))
    two["choices"].insert(0, {"index": 1, "message": message(entry("b"))})
    assert verdicts(whole(two)) == [A]


def test_a_cut_admitted_only_by_the_upstream_stops_the_last_blank_call():
    sent = body(message(entry("a", ""), entry("b", "")), native_finish_reason="MAX_TOKENS")
    assert verdicts(whole(sent)) == [("f", {}), ("f", REFUSED)]


@pytest.mark.parametrize("as_object", [False, True])
@pytest.mark.parametrize(
    "last",
    [
        piece("}") | {"error": {"message": "Overloaded"}},
        chunk({"tool_calls": [{"index": 0, "function": {"arguments": "}"}}]}, error="Overloaded"),
        chunk({"tool_calls": [{"index": 0, "function": {"arguments": "}"}}]}, "error"),
    ],
)
def test_an_error_beside_a_fragment_is_reported(last, as_object):
    last = sdk_object("openai-chat", last, True) if as_object else last
    reader = streamed([piece("{", 0, "x", "f"), last])
    assert reader.error
    assert verdicts(reader) == [("f", {})]


@pytest.mark.parametrize("as_object", [False, True])
def test_streamed_gemini_signatures_stay_on_their_call(as_object):
    signature = {"google": {"thought_signature": "s"}}
    events = [piece("{", 0, "x", "f"), piece("}", extra_content=signature), chunk(finish="stop")]
    events = [sdk_object("openai-chat", event, True) if as_object else event for event in events]
    assert answered(streamed(events))[0] == message(entry("x", extra_content=signature))


def test_streamed_reasoning_is_added_up():
    def detail(kind, **more):
        return {"type": f"reasoning.{kind}", "index": 0, **more}

    fragments = [
        detail("text", text="a", signature=""),
        detail("text", text="b"),
        detail("text", signature="s1"),
        detail("text", text="c"),
        detail("encrypted", data="d1"),
        detail("encrypted", data="d2"),
    ]
    events = [chunk({"reasoning_details": [one], "channel": "analysis"}) for one in fragments]
    events += [chunk({"reasoning_content": "", "reasoning": "x", "content": "Hi"})] * 2
    reader = streamed([*events, piece("{}", 0, "x", "f"), END])
    details = [detail("text", text="ab", signature="s1"), *fragments[3:]]
    assert reader.text == "HiHi"
    assert answered(reader)[0] == message(
        entry("x"), content="HiHi", reasoning="xx", reasoning_content="", reasoning_details=details
    )


def test_content_parts_are_joined_and_thinking_is_not_text():
    def thought(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    contents = ["", [thought("a")], [thought("b")], "c", "d"]
    reader = streamed([chunk({"content": content}) for content in contents])
    assert reader.text == "cd"
    assert answered(reader)[0]["content"] == [thought("ab"), {"type": "text", "text": "cd"}]


def test_a_legacy_function_call_gets_a_legacy_answer():
    function = {"name": "f", "arguments": '{"a":1}'}
    sent = {"role": "assistant", "content": None, "function_call": function}
    deltas = [{"name": "f", "arguments": '{"a"'}, {"arguments": ":1}"}]
    for reader in (whole(sent), streamed([chunk({"function_call": one}) for one in deltas])):
        assert verdicts(reader) == [A]
        answer = {"role": "function", "name": "f", "content": "2"}
        assert answered(reader, success("2")) == [sent, answer]


def test_a_custom_tool_call_is_answered():
    sent = message({"id": "a", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}})
    messages = answered(whole(sent))
    assert messages[0] == sent
    assert messages[1]["tool_call_id"] == "a"
    check_request("openai-chat", messages)


def test_a_turn_without_calls():
    assert answered(whole(body(message(content="Hi")))) == [{"role": "assistant", "content": "Hi"}]
    assert answered(whole(body(message(reasoning="hm"), "length"))) == []


def test_lone_surrogates_never_go_back():
    reader = whole(message(entry("\ud800", name="\ud800"), content="a\udc00"))
    assert reader.text == "a\ufffd"
    assert "\\ud8" not in json.dumps(answered(reader, failure("\ud800")))
