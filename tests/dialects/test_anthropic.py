import pytest

from tests.dialects.support import (
    REFUSED,
    answered,
    block_delta,
    block_start,
    block_stop,
    check_request,
    failure,
    message_end,
    message_start,
    one_call,
    streamed,
    success,
    verdicts,
    whole,
)
from toolrail.core.result import Image

THINKING = {"type": "thinking", "thinking": "ab", "signature": "s"}
TEXT = {"type": "text", "text": "Hi"}


def use(id="c0", **given):
    return {"type": "tool_use", "id": id, "name": "t0", "input": given}


def body(*content, reason="tool_use"):
    return message_start(*content)["message"] | {"stop_reason": reason}


def test_streamed_blocks_go_back_in_place():
    citation = {"type": "char_location", "cited_text": "x", "document_title": None}
    citation |= {"document_index": 0, "start_char_index": 0, "end_char_index": 1}
    redacted = {"type": "redacted_thinking", "data": "d"}
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}}
    events = [
        message_start(),
        block_start(0, type="thinking", thinking="", signature=""),
        block_delta(0, "thinking_delta", thinking="a"),
        block_delta(0, "thinking_delta", thinking="b"),
        block_delta(0, "signature_delta", signature="s"),
        block_start(1, **redacted),
        block_start(2, type="text", text=""),
        block_start(3, **search),
        block_delta(3, "input_json_delta", partial_json='{"query":"q"}'),
        block_stop(3),
        block_start(4, type="text", text=""),
        block_delta(4, "citations_delta", citation=citation),
        block_delta(4, "text_delta", text="Hi"),
        block_start(5, **use()),
        block_delta(5, "input_json_delta", partial_json='{"a":1}'),
        *message_end(),
    ]
    reader = streamed(events)
    messages = answered(reader, failure("No."))
    searched, cited = search | {"input": {"query": "q"}}, TEXT | {"citations": [citation]}
    answer = {"type": "tool_result", "tool_use_id": "c0", "content": "No.", "is_error": True}
    assert (reader.text, verdicts(reader)) == ("Hi", [("t0", {"a": 1})])
    assert messages == [
        {"role": "assistant", "content": [THINKING, redacted, searched, cited, use(a=1)]},
        {"role": "user", "content": [answer]},
    ]
    check_request("anthropic", messages)


@pytest.mark.parametrize("reason", ["max_tokens", "refusal", None])
def test_the_last_block_of_an_unfinished_message_never_runs(reason):
    reader = whole(body(use(a=1), use("c1", a=1), reason=reason))
    assert verdicts(reader) == [("t0", {"a": 1}), ("t0", REFUSED)]


def test_a_call_before_cut_text_stands():
    assert verdicts(whole(body(use(a=1), TEXT, reason="max_tokens"))) == [("t0", {"a": 1})]


def test_a_block_marked_incomplete_never_runs():
    events = [*one_call("anthropic", "{}", end=False), block_stop(0, incomplete=True)]
    assert verdicts(streamed(events)) == [("t0", REFUSED)]


def test_a_call_whose_fragments_went_astray_does_not_run_without_arguments():
    stray = block_delta(7, "input_json_delta", partial_json='{"a":1}')
    events = [*one_call("anthropic", end=False), stray, *message_end()]
    assert verdicts(streamed(events)) == [("t0", REFUSED)]


def test_a_call_may_come_in_message_start():
    assert verdicts(streamed([message_start(use(a=1)), *message_end()])) == [("t0", {"a": 1})]


def test_an_error_in_mid_stream_is_reported_and_the_cut_call_is_answered():
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    reader = streamed([*one_call("anthropic", '{"a": 1', end=False), error])
    assert reader.error == "Overloaded"
    assert answered(reader)[0]["content"] == [use()]


def test_unfinished_blocks_do_not_go_back():
    half = [block_start(1, type="thinking", thinking="a", signature="")]
    search = [block_start(1, type="server_tool_use", id="s", name="web_search", input={})]
    search += [block_delta(1, "input_json_delta", partial_json='{"q'), block_stop(1)]
    for tail in (half, search):
        reader = streamed([message_start(), block_start(0, **TEXT), *tail], broken=True)
        assert answered(reader) == [{"role": "assistant", "content": [TEXT]}]
    assert answered(whole(body(THINKING, {"type": "text", "text": "\n"}, reason="end_turn"))) == []


def test_repeated_ids_are_made_unique():
    assistant, user = answered(whole([use(), use()]))
    ids = [block["id"] for block in assistant["content"]]
    assert ids == [block["tool_use_id"] for block in user["content"]]
    assert len(set(ids)) == 2


def test_images_of_accepted_types_become_blocks():
    images = (Image(b"png", "image/png"), Image(b"svg", "image/svg+xml"))
    messages = answered(whole([use()]), success("1", images=images))
    source = {"type": "base64", "media_type": "image/png", "data": "cG5n"}
    blocks = [{"type": "text", "text": "1"}, {"type": "image", "source": source}]
    assert messages[1]["content"][0]["content"] == blocks
    check_request("anthropic", messages)
