import pytest

from toolrail import DefinitionError, Engine, Tool
from toolrail.policies import Repair, Resolve
from toolrail.testing import FakeClock

BROKEN = '{"city": "Oslo" "days": 2}'


async def weather(city: str = "nowhere", days: int = 1) -> str:
    return f"{city} {days}"


def repairing(reply, effect="read", policies=()):
    prompts, clock = [], FakeClock()

    async def model(prompt):
        prompts.append(prompt)
        if isinstance(reply, Exception):
            raise reply
        await clock.sleep(60 if reply == "hang" else 1)
        return reply

    tool = Tool(weather, effect=effect, policies=policies)
    engine = Engine([tool], policies=[Repair(model)], clock=clock)
    return lambda sent: clock.run(engine.call("weather", sent)), prompts


@pytest.mark.parametrize(
    ("reply", "repairs"),
    [
        ('```json\n{"city": "Oslo", "days": 2}\n```', ("model", "fence")),
        ({"city": "Oslo", "days": 2}, ("model",)),
        ('{"city": "home", "days": 2}', ("model", "resolved")),
    ],
)
async def test_the_models_answer_takes_the_usual_path_and_is_recorded(reply, repairs):
    call, prompts = repairing(reply, policies=[Resolve({"city": {"home": "Oslo"}})])
    result = await call(BROKEN)
    assert (result.value, result.repairs) == ("Oslo 2", repairs)
    [prompt] = prompts
    assert BROKEN in prompt
    assert '"days":{' in prompt


async def test_an_invalid_answer_is_refused():
    call, prompts = repairing('{"days": "many"}')
    assert ((await call(BROKEN)).error.code, len(prompts)) == ("invalid_arguments", 1)


@pytest.mark.parametrize(
    "reply", [BROKEN, '{"city": "Os', "null", "{}", "", None, "hang", OSError("secret")]
)
async def test_after_one_useless_answer_the_first_refusal_stands(reply):
    call, prompts = repairing(reply)
    result = await call(BROKEN)
    assert (result.error.code, result.repairs, len(prompts)) == ("unparsable", (), 1)


@pytest.mark.parametrize(
    ("effect", "sent", "code"),
    [
        ("write", BROKEN, "unparsable"),
        (None, BROKEN, "unparsable"),
        ("read", '{"city": "Os', "truncated"),
        ("read", '{"days": 2 "city": "Os', "unparsable"),
        ("read", BROKEN + " " * 16_000, "unparsable"),
        ("read", '{"days": "many"}', "invalid_arguments"),
    ],
    ids=["write", "undeclared", "cut", "broken and cut", "long", "invalid"],
)
async def test_the_model_is_not_asked(effect, sent, code):
    call, prompts = repairing("{}", effect)
    assert ((await call(sent)).error.code, prompts) == (code, [])


def test_a_write_cannot_list_it():
    with pytest.raises(DefinitionError, match="guessed arguments"):
        Engine([Tool(weather, effect="write", policies=[Repair(weather)])])
