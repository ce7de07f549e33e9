import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.dialects.support import (
    REFUSED,
    answered,
    argument_delta,
    check_request,
    fed,
    function_call,
    item_event,
    numbered,
    one_call,
    response_event,
    streamed,
    success,
    verdicts,
    whole,
)
from toolrail.core.result import Image

CREATED = response_event("created")
COMPLETED = response_event("completed", status="completed", output=[])
CALLS = [("t0", {"a": 123}), ("t1", {"a": 123})]


def call_events(index, done=True):
    events = [item_event("added", index, function_call(index))]
    events += [argument_delta(index, text) for text in ('{"a":1', "2", "3}")]
    return (
        events + [item_event("done", index, function_call(index, '{"a":123}', "completed"))] * done
    )


def reasoning(id="rs_1", **more):
    return {"type": "reasoning", "id": id, "summary": [], **more}


def said(text, status="completed"):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {
        "type": "message",
        "id": "m1",
        "role": "assistant",
        "status": status,
        "content": content,
    }


def output(call_id, text='{"n":1}'):
    return {"type": "function_call_output", "call_id": call_id, "output": text}


@settings(max_examples=150)
@given(data=st.data(), start=st.integers(0, 5), done=st.booleans())
def test_shuffled_and_repeated_events_give_the_same_turn(data, start, done):
    events = numbered([CREATED, *call_events(0, done), *call_events(1, done), COMPLETED], start)
    repeats = data.draw(st.lists(st.sampled_from(events), max_size=4))
    reader = fed([CREATED])
    for event in data.draw(st.permutations(events + repeats)):
        reader.feed(event)
        assert all(call.arguments == '{"a":123}' for call in reader.calls if call.whole)
    assert [call.whole for call in reader.calls] == [True, True]
    reader.close()
    assert verdicts(reader) == CALLS
    assert answered(reader) == answered(streamed(events))


def test_a_call_with_a_hole_never_runs_and_does_not_hold_up_the_next():
    events = numbered([CREATED, *call_events(0, False), *call_events(1, False), COMPLETED])
    del events[3]
    reader = fed(events[:-1])
    assert [call.whole for call in reader.calls] == [False, True]
    reader.feed(events[-1])
    reader.close()
    assert verdicts(reader) == [("t0", REFUSED), CALLS[1]]


def test_a_call_that_lost_every_fragment_does_not_run_without_arguments():
    events = one_call("openai-responses", '{"a":1}')
    del events[2]
    assert verdicts(streamed(events)) == [("t0", REFUSED)]


@pytest.mark.parametrize("step", [0, 1, 10])
def test_done_events_make_calls_whole_however_events_are_numbered(step):
    empty = [item_event("added", 2, function_call(2)), argument_delta(2, "{}")]
    empty.append(item_event("done", 2, function_call(2, "{}", "completed")))
    reader = fed(numbered([CREATED, *call_events(0), *call_events(1), *empty], 7, step))
    assert all(call.whole for call in reader.calls)
    reader.close()
    assert verdicts(reader) == [*CALLS, ("t2", {})]


def test_events_need_no_numbers_or_indexes():
    events = [CREATED, *call_events(0), *call_events(1, False), COMPLETED]
    bare = [{k: v for k, v in event.items() if k != "output_index"} for event in events]
    shared = [event | {"output_index": 0} for event in events]
    for variant in (events, bare, shared):
        assert verdicts(streamed(variant)) == CALLS


def test_an_incomplete_item_withdraws_a_whole_call():
    reader = fed(call_events(0, False))
    assert reader.calls[0].whole
    assert reader.feed(item_event("done", 0, function_call(0, '{"a":123}', "incomplete")))
    assert (reader.calls[0].whole, reader.calls[0].cut) == (False, True)


def test_an_empty_closing_item_does_not_erase_streamed_arguments():
    for text in ("", "{}"):
        done = item_event("done", 0, function_call(0, text, "completed"))
        assert verdicts(streamed([*call_events(0, False), done, COMPLETED])) == CALLS[:1]


def test_the_closing_event_fills_in_without_repeating():
    full = [function_call(n, '{"a":123}', "completed") for n in (0, 1)]
    events = [item_event("done", 0, reasoning()), item_event("added", 1, function_call(0))]
    assert verdicts(streamed([*events, response_event("completed", output=full)])) == CALLS


def test_items_go_back_in_order_with_reasoning_from_its_done_event():
    search = {"type": "web_search_call", "id": "ws", "status": "completed"}
    search["action"] = {"type": "search", "query": "q"}
    call = function_call(3, '{"a":123}', "completed")
    final = [reasoning(encrypted_content="closing"), search, said("Hi"), call]
    events = [item_event("added", 0, reasoning(encrypted_content="early"))]
    events += [item_event("done", 0, reasoning(encrypted_content="done"))]
    events += [item_event("done", 1, search), item_event("done", 2, said("Hi")), *call_events(3)]
    reader = streamed(numbered([*events, response_event("completed", output=final)]))
    messages = answered(reader)
    assert (reader.text, reader.response_id, reader.finish) == ("Hi", "r1", "completed")
    assert messages == [reasoning(encrypted_content="done"), *final[1:], output("c3")]
    check_request("openai-responses", messages)


def test_a_broken_stream_keeps_its_text_and_drops_dangling_reasoning():
    text = {"type": "response.output_text.delta", "output_index": 0, "delta": "Hi"}
    events = [item_event("added", 0, said("", "in_progress")), text]
    events += [item_event("done", 1, reasoning())]
    events += [item_event("added", 2, {"type": "web_search_call", "id": "ws"})]
    assert answered(streamed(events, broken=True)) == [said("Hi", "incomplete")]


@pytest.mark.parametrize(
    "event",
    [
        {"type": "error", "code": "server_error", "message": "Down"},
        response_event("failed", status="failed", error={"message": "Down"}),
    ],
)
def test_errors_are_reported(event):
    reader = streamed([*call_events(0), event])
    assert (reader.error, verdicts(reader)) == ("Down", CALLS[:1])


def test_other_client_items_pass_through():
    shell = {"type": "local_shell_call", "id": "s", "call_id": "c9"}
    reader = whole([shell, function_call(0, "{}", "completed")])
    assert verdicts(reader) == [("t0", {})]
    assert answered(reader)[0] == shell


def test_repeated_ids_are_made_unique():
    first, second, *outputs = answered(whole([function_call(0, "{}", "completed")] * 2))
    assert first["call_id"] != second["call_id"]
    assert "id" not in second
    assert outputs == [output(first["call_id"]), output(second["call_id"])]


def test_images_and_the_calling_program_go_with_the_result():
    caller = {"type": "program", "caller_id": "p1"}
    reader = whole([function_call(0, "{}", "completed", caller=caller)])
    messages = answered(reader, success("1", images=(Image(b"png", "image/png"),)))
    image = {"type": "input_image", "image_url": "data:image/png;base64,cG5n"}
    parts = [{"type": "input_text", "text": "1"}, image]
    assert messages[1] == output("c0", parts) | {"caller": caller}
    check_request("openai-responses", messages)


@pytest.mark.parametrize("other", [reasoning(), said("Hi")], ids=["reasoning", "message"])
@pytest.mark.parametrize("arguments_first", [False, True])
def test_arguments_at_the_index_of_another_kind_of_item(other, arguments_first):
    stray = {"type": "response.function_call_arguments.done", "output_index": 0, "arguments": "{}"}
    clash = [item_event("done", 0, other), stray][:: -1 if arguments_first else 1]
    reader = streamed([CREATED, *clash, *call_events(1), COMPLETED])
    assert verdicts(reader) == [("", {})] * arguments_first + [CALLS[1]]
    messages = answered(reader)
    check_request("openai-responses", messages)
    kinds = [message["type"] for message in messages]
    assert kinds.count("function_call") == kinds.count("function_call_output") == len(reader.calls)
