"""The loopback provider, as the official SDKs see it."""

import subprocess
import sys

import anthropic
import openai
import pytest
from google import genai

from toolrail import Limits, dialects
from toolrail.models import Usage
from toolrail.testing import Broken, Fault, LoopbackProvider, ScriptedTurn, Slow

USAGE = Usage(input=120, output=30, cached=100)
TURN = ScriptedTurn(
    ("tide", {"harbour": "Öban"}),
    ("wind", {}),
    text="Let me look.",
    reasoning="Two things are asked.",
    usage=USAGE,
)
ASK = [{"role": "user", "content": "Tide and wind?"}]


@pytest.fixture
def provider():
    with LoopbackProvider(lambda request: TURN) as running:
        yield running


def strictly(sdk, provider, dialect):
    """A client that validates each body and event against the SDK's types."""
    url = provider.base_url(dialect)
    return sdk(base_url=url, api_key="key", max_retries=0, _strict_response_validation=True)


def chat(provider, stream):
    with strictly(openai.OpenAI, provider, "openai-chat") as client:
        if not stream:
            return client.chat.completions.create(model="m", messages=ASK)
        options = {"stream": True, "stream_options": {"include_usage": True}}
        return list(client.chat.completions.create(model="m", messages=ASK, **options))


def responses(provider, stream):
    with strictly(openai.OpenAI, provider, "openai-responses") as client:
        if not stream:
            return client.responses.create(model="m", input=ASK)
        with client.responses.stream(model="m", input=ASK) as events:
            return list(events)


def messages(provider, stream):
    with strictly(anthropic.Anthropic, provider, "anthropic") as client:
        if not stream:
            return client.messages.create(model="m", messages=ASK, max_tokens=99)
        with client.messages.stream(model="m", messages=ASK, max_tokens=99) as events:
            return list(events)


def gemini(provider, stream):
    options = {"base_url": provider.base_url("gemini")}
    with genai.Client(api_key="key", http_options=options) as client:
        if not stream:
            return client.models.generate_content(model="m", contents="Tide and wind?")
        return list(client.models.generate_content_stream(model="m", contents="Tide and wind?"))


CLIENTS = {
    "openai-chat": chat,
    "openai-responses": responses,
    "anthropic": messages,
    "gemini": gemini,
}
each_dialect = pytest.mark.parametrize("dialect", CLIENTS)
each_form = pytest.mark.parametrize("stream", [False, True])


@each_dialect
@each_form
def test_the_official_clients_accept_its_replies(provider, dialect, stream):
    response, heard = CLIENTS[dialect](provider, stream), {"text": "", "reasoning": ""}

    def hear(kind, text):
        heard[kind] += text

    if stream:
        reader = dialects.empty_reader(dialect, Limits())
        reader.on_delta = hear
        for event in response:
            reader.feed(event)
        reader.close()
    else:
        reader = dialects.read(response, None, Limits(), hear)
    assert [call.name for call in reader.calls if call.whole] == ["tide", "wind"]
    assert heard == {"text": "Let me look.", "reasoning": "Two things are asked."}
    assert (reader.dialect, reader.usage, reader.error) == (dialect, USAGE, None)
    (request,) = provider.requests
    assert (request.dialect, request.stream, len(request.messages)) == (dialect, stream, 1)


@each_dialect
@each_form
def test_a_fault_is_the_error_that_the_client_knows(provider, dialect, stream):
    provider.script(Fault(429, "Too fast.", retry_after=7))
    known = (openai.RateLimitError, anthropic.RateLimitError, genai.errors.ClientError)
    with pytest.raises(known, match="Too fast") as raised:
        CLIENTS[dialect](provider, stream)
    if dialect == "gemini":
        assert raised.value.details["error"]["details"][0]["retryDelay"] == "7s"
    else:
        assert raised.value.response.headers["retry-after"] == "7"


@each_form
@pytest.mark.parametrize("after", [0, 3])
def test_a_broken_reply_loses_the_connection(provider, stream, after):
    provider.script(Broken(TURN, after))
    with pytest.raises(Exception, match=r"Connection error|peer closed"):
        chat(provider, stream)


async def test_a_slow_reply_holds_up_neither_others_nor_the_end(provider):
    provider.script(Slow("Late.", between=3600), "Prompt.")
    async with strictly(openai.AsyncOpenAI, provider, "openai-chat") as client:
        create = client.chat.completions.create
        async with await create(model="m", messages=ASK, stream=True) as late:
            assert (await anext(late)).choices[0].delta.role == "assistant"
            prompt = await create(model="m", messages=ASK)
    assert prompt.choices[0].message.content == "Prompt."


def test_each_serving_is_a_new_turn_and_tokens_are_estimated(provider):
    provider.script(*[ScriptedTurn(("tide", {}), text="x" * 400)] * 2)
    first, second = chat(provider, False), chat(provider, False)
    assert first.id != second.id
    assert len({one.choices[0].message.tool_calls[0].id for one in (first, second)}) == 2
    assert first.usage.completion_tokens == 102
    with pytest.raises(openai.BadRequestError, match="request 3, and the script has only 2"):
        chat(provider, False)


def test_what_a_function_raises_comes_back_to_the_test():
    def check(request):
        assert request.tools == ["tide"], "no tools"

    with (
        pytest.raises(AssertionError, match="no tools"),
        LoopbackProvider(check) as provider,
        pytest.raises(openai.BadRequestError),
    ):
        chat(provider, False)


def test_it_serves_a_child_process(provider):
    code = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1], b'{}').read().decode())"
    command = [sys.executable, "-c", code, f"{provider.url}/v1/messages"]
    assert "Let me look." in subprocess.check_output(command, text=True)
