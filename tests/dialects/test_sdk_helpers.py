"""The SDKs' own `.stream()` helpers, run against a canned response."""

import json

import anthropic
import httpx2
import openai
import pytest

from tests.dialects.support import (
    REFUSED,
    answered,
    block_delta,
    block_start,
    block_stop,
    chunk,
    function_call,
    item_event,
    message_end,
    numbered,
    one_call,
    response_event,
    streamed,
    verdicts,
    whole,
)
from toolrail.dialects import is_body

PARAMETERS = {"type": "object", "properties": {"a": {"type": "integer"}}}
TOOL = {"name": "t0", "strict": True, "parameters": PARAMETERS}


def client(kind, events):
    text = "".join(f"event: {e.get('type', '')}\ndata: {json.dumps(e)}\n\n" for e in events)
    reply = httpx2.Response(200, text=text, headers={"content-type": "text/event-stream"})
    transport = httpx2.MockTransport(lambda request: reply)
    return kind(
        api_key="k", base_url="http://127.0.0.1", http_client=httpx2.Client(transport=transport)
    )


def chat():
    events = [
        chunk({"role": "assistant", "content": "Hi"}),
        *one_call("openai-chat", '{"a"', ":1}"),
    ]
    tools = [{"type": "function", "function": TOOL}]
    helper = client(openai.OpenAI, events).chat.completions.stream
    with helper(model="m", messages=[], tools=tools) as stream:
        return events, list(stream), stream.get_final_completion()


def responses():
    item = function_call(0, '{"a":1}', "completed")
    events = one_call("openai-responses", '{"a"', ":1}", end=False)
    end = response_event("completed", status="completed", output=[item])
    events = numbered([*events, item_event("done", 0, item), end])
    events = [event | {"item_id": "fc_0"} if "delta" in event else event for event in events]
    helper = client(openai.OpenAI, events).responses.stream
    with helper(model="m", input="", tools=[{"type": "function", **TOOL}]) as stream:
        return events, list(stream), stream.get_final_response()


def messages(last=":1}", reason="tool_use"):
    start, *call = one_call("anthropic", '{"a"', last, end=False)
    text = [block_start(0, type="text", text=""), block_delta(0, "text_delta", text="Hi")]
    events = [start, *text, block_stop(0), *(event | {"index": 1} for event in call)]
    events += [block_stop(1), *message_end(reason)]
    helper = client(anthropic.Anthropic, events).messages.stream
    with helper(model="m", messages=[], max_tokens=9) as stream:
        return events, list(stream), stream.get_final_message()


@pytest.mark.parametrize("run", [chat, responses, messages])
def test_helper_events_and_final_objects_give_the_same_turn_as_raw_events(run):
    raw, derived, final = run()
    assert not is_body(derived)
    for reader in (streamed(derived), whole(final), whole(final.model_dump(warnings=False))):
        assert verdicts(reader) == [("t0", {"a": 1})]
        assert answered(reader) == answered(streamed(raw))


def test_an_input_that_the_sdk_closed_by_itself_does_not_run():
    _, derived, final = messages(":132", "max_tokens")
    assert final.content[1].input == {"a": 132}
    assert verdicts(whole(final)) == verdicts(streamed(derived)) == [("t0", REFUSED)]
