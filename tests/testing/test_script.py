from functools import cache

import anthropic
import openai
import pytest
from anthropic.lib.streaming._messages import accumulate_event
from google.genai import types as genai
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.lib.streaming.responses import ResponseStreamState
from pydantic import TypeAdapter

from toolrail import Engine, tool
from toolrail.testing import FakeClock, ScriptedTurn

DIALECTS = ["openai-chat", "openai-responses", "anthropic", "gemini"]
CALLS = [("echo", {"text": "Ålesund"}), ("echo", {"text": "Tromsø"})]
SDK_TYPES = {
    "openai-chat": (openai.types.chat.ChatCompletion, openai.types.chat.ChatCompletionChunk),
    "openai-responses": (
        openai.types.responses.Response,
        openai.types.responses.ResponseStreamEvent,
    ),
    "anthropic": (anthropic.types.Message, anthropic.types.RawMessageStreamEvent),
    "gemini": (genai.GenerateContentResponse, genai.GenerateContentResponse),
}


@tool(effect="read")
async def echo(text: str) -> str:
    return text


@cache
def sdk_parsers(dialect):
    return [TypeAdapter(kind).validate_python for kind in SDK_TYPES[dialect]]


def sdk_events(turn, dialect):
    return [sdk_parsers(dialect)[1](event) for event in turn.events(dialect)]


async def respond(response):
    async with Engine([echo]) as engine:
        return await engine.session().respond(response)


def outcomes(turn):
    return [result.value if result.ok else result.error.code for result in turn.results]


@pytest.mark.parametrize("form", ["body", "events", "stream"])
@pytest.mark.parametrize("dialect", DIALECTS)
async def test_every_form_carries_the_text_and_the_calls(dialect, form):
    turn = await respond(getattr(ScriptedTurn(*CALLS, text="Let me look."), form)(dialect))
    assert (turn.text, outcomes(turn), turn.error) == ("Let me look.", ["Ålesund", "Tromsø"], None)


@pytest.mark.parametrize("cut", [False, True])
@pytest.mark.parametrize("dialect", DIALECTS)
async def test_the_official_types_accept_it_and_a_cut_call_never_runs(dialect, cut):
    script = ScriptedTurn(*CALLS, text="Let me look.", cut=cut)
    last = ["Tromsø"] if not cut else [] if dialect == "gemini" else ["truncated"]
    for response in sdk_parsers(dialect)[0](script.body(dialect)), sdk_events(script, dialect):
        assert outcomes(await respond(response)) == ["Ålesund", *last]


def test_the_official_accumulators_rebuild_the_body():
    script = ScriptedTurn(*CALLS, text="Let me look.")
    chat = ChatCompletionStreamState()
    for event in sdk_events(script, "openai-chat"):
        chat.handle_chunk(event)
    calls = chat.get_final_completion().choices[0].message.tool_calls
    assert calls[1].function.arguments == '{"text": "Tromsø"}'

    responses = ResponseStreamState(input_tools=openai.omit, text_format=openai.omit)
    for event in sdk_events(script, "openai-responses"):
        handled = responses.handle_event(event)
    assert handled[0].response.output_text == "Let me look."

    message, buffers = None, {}
    for event in sdk_events(script, "anthropic"):
        message = accumulate_event(event=event, current_snapshot=message, json_bufs=buffers)
    assert message.content[2].input == {"text": "Tromsø"}


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_a_stream_can_end_in_an_error(dialect):
    turn = await respond(ScriptedTurn(*CALLS, error="Overloaded").stream(dialect))
    assert (turn.error, outcomes(turn)) == ("Overloaded", ["Ålesund", "Tromsø"])


@pytest.mark.parametrize("dialect", DIALECTS[:3])
async def test_faulty_text_is_sent_as_it_is(dialect):
    turn = await respond(ScriptedTurn(("echo", "{'text': 'a',}")).events(dialect, fragment=1))
    assert outcomes(turn) == ["a"]
    assert turn.results[0].repairs


@pytest.mark.parametrize(
    ("render", "advice"),
    [
        (lambda: ScriptedTurn(("echo", "{oops")).body("gemini"), "Use an OpenAI dialect"),
        (lambda: ScriptedTurn(error="Overloaded").body(), "Use events"),
        (lambda: ScriptedTurn().body("cohere"), "Use one of"),
        (lambda: ScriptedTurn().events(fragment=0), "at least 1"),
        (lambda: ScriptedTurn("echo", {}), r"\(name, arguments\)"),
    ],
)
def test_a_script_that_cannot_be_sent_names_the_fix(render, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        render()


def test_ids_are_unique_stable_and_settable():
    def ids(script):
        body = script.body("anthropic")
        return [body["id"], *(block["id"] for block in body["content"])]

    script = ScriptedTurn(*CALLS)
    assert ids(script) == ids(script)
    assert len({*ids(script), *ids(ScriptedTurn(*CALLS))}) == 6
    assert ids(ScriptedTurn(("echo", {}, "c1"), id="r1")) == ["r1", "c1"]


async def test_a_stream_is_paced_by_the_given_clock():
    clock, script = FakeClock(), ScriptedTurn(text="abcd")

    async def arrivals():
        return [clock.elapsed async for _ in script.stream(fragment=2, delay=0.5, clock=clock)]

    assert await clock.run(arrivals()) == [0.5, 1, 1.5, 2]
