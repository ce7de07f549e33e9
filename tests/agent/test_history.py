import copy
import json
import random

import pytest

from tests.agent.support import DIALECTS, check_history, shop
from toolrail import Engine, Image, Limits, dialects, tool
from toolrail.agent import count_tokens, fit, mend, with_summary
from toolrail.testing import ScriptedTurn

PNG = Image(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 2000, "image/png")


def prompt(dialect, text):
    return dialects.empty_reader(dialect, Limits()).user_message(text)


def named(dialect):
    return dialect if dialect == "text" else None


async def conversation(dialect, rounds=3, engine=None, call=None):
    session = (engine or shop([])).session()
    messages = [prompt(dialect, "Go.")]
    for n in range(rounds):
        calls = [call or ("get_order", {"order_id": f"{n}{end}" * 200}) for end in "ab"]
        body = ScriptedTurn(*calls, text="Looking.").body(dialect)
        messages += (await session.respond(body, dialect)).messages
    return messages


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_a_valid_history_is_left_as_it_is(dialect):
    messages = await conversation(dialect)
    assert mend(messages, named(dialect)) == messages
    assert await fit(messages, 100_000, named(dialect)) == messages


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_whatever_is_lost_repeated_or_put_between_the_history_is_mended(dialect):
    whole, chance = await conversation(dialect), random.Random(7)
    for _ in range(200):
        damaged = [whole[0]]
        for message in whole[1:]:
            is_result = "tool_call" not in json.dumps(message).replace("tool_call_id", "")
            copies = chance.choice([0, 1, 1, 2 if is_result and "call_id" not in message else 1])
            damaged += [message] * copies + [prompt(dialect, "Hello?")] * (chance.random() < 0.2)
        before = copy.deepcopy(damaged)
        mended = mend(damaged, dialect)
        check_history(mended, dialect, alternates=False)
        assert mend(mended, dialect) == mended
        assert json.dumps(mended).count("Hello?") == json.dumps(damaged).count("Hello?")
        assert damaged == before


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_a_call_with_no_result_is_not_said_to_have_failed(dialect):
    messages = await conversation(dialect, rounds=1)
    mended = json.dumps(mend(messages[:-1], named(dialect)))
    assert "outcome_unknown" in mended
    assert "may or may not have run" in mended


async def test_a_result_behind_a_prompt_moves_up_to_its_call():
    user, asked, first, second = await conversation("openai-chat", rounds=1)
    late = prompt("openai-chat", "Hello?")
    assert mend([user, asked, second, late, first]) == [user, asked, first, second, late]


async def test_text_beside_results_stays_beside_them_and_is_not_dropped_with_them():
    messages = await conversation("anthropic")
    messages[2]["content"].append({"type": "text", "text": "Hurry."})
    assert mend(messages) == messages
    assert "Hurry." in json.dumps(await fit(messages, 1000))


def test_broken_argument_text_and_sdk_objects_are_mended():
    from openai.types.chat import ChatCompletion

    body = ScriptedTurn(("get_order", '{"order_id": "A')).body()
    message = ChatCompletion.model_validate(body).choices[0].message
    mended = mend([prompt("openai-chat", "Go."), message])
    assert mended[1]["tool_calls"][0]["function"]["arguments"] == "{}"
    check_history(json.loads(json.dumps(mended)), "openai-chat")


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_any_budget_gives_a_valid_history_within_it(dialect):
    messages = await conversation(dialect, rounds=12)
    before = copy.deepcopy(messages)
    for tokens in range(50, count_tokens(messages), 173):
        fitted = await fit(messages, tokens, named(dialect))
        check_history(fitted, dialect)
        assert count_tokens(fitted) <= tokens
        assert fitted[0] == messages[0]
        assert await fit(fitted, tokens, named(dialect)) == fitted
    assert messages == before


async def test_the_systems_message_stays_and_what_cannot_fit_is_refused():
    system = {"role": "system", "content": "Be brief. " * 30}
    messages = [system, *await conversation("openai-chat"), prompt("openai-chat", "More.")]
    assert await fit(messages, 130) == [system, messages[-1]]
    with pytest.raises(ValueError, match="over the budget"):
        await fit(messages, 50)


async def test_a_shrunk_result_stays_marked_as_degraded():
    messages = await conversation("openai-chat")
    stale = {"degraded": True, "note": "From the cache.", "result": ["x" * 50] * 200}
    messages[2]["content"] = json.dumps(stale)
    shrunk = json.loads((await fit(messages, 3600))[2]["content"])
    assert shrunk["degraded"] is True
    assert "From the cache." in shrunk["note"]
    assert len(shrunk["result"]) < 10


@pytest.mark.parametrize("dialect", ["openai-responses", "anthropic", "gemini"])
async def test_a_picture_counts_as_what_it_costs_and_survives_a_summary(dialect):
    @tool(effect="read")
    def photo() -> Image:
        return PNG

    messages = await conversation(dialect, 1, Engine([photo]), ("photo", {}))
    assert 3000 < count_tokens(messages) < 4000
    summed_up = json.dumps(with_summary(messages))
    assert "Key results" in summed_up
    assert len(summed_up) > len(json.dumps(messages))
