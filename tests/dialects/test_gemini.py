import pytest

from tests.dialects.support import (
    REFUSED,
    answered,
    candidate,
    check_request,
    failure,
    fed,
    sdk_object,
    streamed,
    success,
    verdicts,
    whole,
)
from toolrail.core.result import Image


def call(name="f", **more):
    return {"functionCall": {"name": name, **more}}


def partial(*pieces):
    events = [candidate(call(willContinue=True))]
    parts = ({"functionCall": {"partialArgs": [one], "willContinue": True}} for one in pieces)
    return [*events, *map(candidate, parts), candidate({"functionCall": {}}, finish="STOP")]


def at(path, **value):
    return {"jsonPath": path, **value}


@pytest.mark.parametrize("form", ["dict", "object", "dump", "content"])
def test_every_form_goes_back_as_rest_json(form):
    parts = [
        {"text": "hm", "thought": True},
        {"executableCode": {"code": "1", "language": "PYTHON"}},
        call(args={"snake_key": None}) | {"thoughtSignature": "c2ln"},
        call("g", args={}, id="g1"),
    ]
    sent = candidate(*parts, finish="STOP")
    made = sdk_object("gemini", sent, False)
    forms = {"dict": sent, "object": made, "dump": made.model_dump()}
    reader = whole(forms.get(form) or made.candidates[0].content)
    messages = answered(reader, success('{"n":1}'), failure("No."))
    answers = [
        {"functionResponse": {"name": "f", "response": {"output": {"n": 1}}}},
        {"functionResponse": {"name": "g", "id": "g1", "response": {"error": "No."}}},
    ]
    assert messages == [{"role": "model", "parts": parts}, {"role": "user", "parts": answers}]
    assert reader.text == ""
    check_request("gemini", messages)


def test_text_is_joined_except_where_it_is_signed():
    signed = {"text": "", "thoughtSignature": "c2ln"}
    parts = [{"text": "t", "thought": True}, {"text": "a"}, {"text": "b"}, signed, {"text": ""}]
    reader = streamed(list(map(candidate, parts)))
    assert reader.text == "ab"
    assert answered(reader) == [{"role": "model", "parts": [parts[0], {"text": "ab"}, signed]}]


@pytest.mark.parametrize("as_object", [False, True])
def test_partial_arguments_are_built_by_path(as_object):
    events = partial(
        at("$.a[0].b", stringValue="x", willContinue=True),
        at("$.a[0].b", stringValue="y"),
        at("$.a[1]", numberValue=2),
        at("$['c.d']", boolValue=False),
        at('$["e\\"f"]', nullValue="NULL_VALUE"),
    )
    events = [sdk_object("gemini", event, True) if as_object else event for event in events]
    reader = fed(events[:-1])
    assert not reader.calls[0].whole
    assert reader.feed(events[-1])
    expected = {"a": [{"b": "xy"}, 2], "c.d": False, 'e"f': None}
    assert repr(reader.calls[0].arguments) == repr(expected)
    reader.close()
    assert answered(reader)[0]["parts"] == [call(args=expected)]


@pytest.mark.parametrize("path", ["$.a[999999999]", "$.n.x", "$[0]", "$", "$.a[", "$.a" * 500])
def test_a_value_with_no_place_stops_the_call(path):
    events = partial(at("$.n", numberValue=1), at(path, numberValue=2))
    assert verdicts(streamed(events)) == [("f", REFUSED)]


def test_a_call_that_never_closed_does_not_run():
    opened = partial(at("$.n", numberValue=1))[:-1]
    reader = streamed([*opened, candidate(call("g", args={}), finish="STOP")])
    assert verdicts(reader) == [("f", REFUSED), ("g", {})]
    assert verdicts(streamed([*opened, candidate(finish="STOP")])) == [("f", REFUSED)]


def test_a_call_without_args_needs_a_normal_end():
    assert whole(candidate(call(), finish="STOP")).calls[0].whole
    reader = whole(candidate(call(), call(), finish="MAX_TOKENS"))
    assert verdicts(reader) == [("f", {}), ("f", REFUSED)]


def test_only_the_first_candidate_is_read():
    events = [candidate(call("other", args={}), index=1), candidate(call(args={}), finish="STOP")]
    assert verdicts(streamed(events)) == [("f", {})]


@pytest.mark.parametrize(
    ("sent", "told"),
    [
        (candidate(finish="MALFORMED_FUNCTION_CALL"), "MALFORMED_FUNCTION_CALL"),
        ({"promptFeedback": {"blockReason": "SAFETY"}}, "SAFETY"),
        ({"error": {"code": 503, "status": "UNAVAILABLE", "message": "Busy"}}, "Busy"),
    ],
)
def test_errors_are_reported(sent, told):
    reader = whole(sent)
    assert (reader.dialect, answered(reader)) == ("gemini", [])
    assert told in reader.error


def test_images_go_inside_the_response():
    result = success("1", images=(Image(b"png", "image/png"),))
    messages = answered(whole(candidate(call())), result)
    image = {"inlineData": {"mimeType": "image/png", "data": "cG5n"}}
    assert messages[1]["parts"][0]["functionResponse"]["parts"] == [image]
    check_request("gemini", messages)


def test_a_result_with_a_ref_key_goes_as_text():
    messages = answered(whole(candidate(call())), success('{"$ref":"#/a"}'))
    assert messages[1]["parts"][0]["functionResponse"]["response"] == {"output": '{"$ref":"#/a"}'}
