import asyncio

from tests.support import said
from toolrail import Engine, tool
from toolrail.events import Notice
from toolrail.policies import Cache, Check, Debug, Resolve, Retry, Rule, Shape


def kinds(result):
    return [step.kind for step in result.debug]


def details(result, kind):
    return [step.details for step in result.debug if step.kind == kind]


def user_tool(*policies, **options):
    @tool(effect="read", policies=policies, **options)
    async def user(id: int) -> dict:
        return {"id": id, "pin": 7391}

    return user


async def test_every_step_is_kept_and_published():
    failure = ConnectionError("db7 is away")
    failures = [failure]

    def known(args):
        return True

    policies = [Resolve({"city": {"home": "Oslo"}}), Rule(known, "No."), Retry(delay=0.001)]

    @tool(effect="read", policies=[*policies, Check(required=["high"]), Debug()])
    async def weather(city: str) -> dict:
        if failures:
            raise failures.pop()
        return {"high": 3}

    engine = Engine([weather])
    with engine.events() as events:
        result = await engine.call("weather", '{"city": "home",}')
    assert " ".join(kinds(result)) == (
        "sent resolve rewritten validated rule_passed attempt retry attempt result_checked answered"
    )
    assert details(result, "sent") == [{"arguments": '{"city": "home",}'}]
    assert details(result, "validated") == [
        {"arguments": {"city": "Oslo"}, "repairs": result.repairs}
    ]
    assert details(result, "attempt") == [
        {"number": 1, "exception": failure},
        {"number": 2, "value": {"high": 3}},
    ]
    assert "attempt: number=1 exception=ConnectionError('db7 is away')\n" in str(result.debug)
    assert [event.kind async for event in events if isinstance(event, Notice)] == kinds(result)


async def test_refusals_and_timeouts_say_why():
    async def broken(call, proceed):
        raise KeyError("oops")

    @tool(effect="read", timeout=0.001, policies=[Retry(attempts=1)])
    async def slow() -> None:
        await asyncio.Event().wait()

    tools = [user_tool(), user_tool(name="secret", scopes={"hr"}), user_tool(broken, name="bad")]
    engine = Engine([*tools, slow], policies=[Debug()])
    assert details(await engine.call("user", {"id": "x"}), "invalid")[0]["fields"] == ("id",)
    assert details(await engine.call("secret"), "denied") == [{"missing_scopes": ["hr"]}]
    assert details(await engine.call("slow"), "attempt") == [{"number": 1, "timeout": 0.001}]
    assert str((await engine.call("bad", {"id": 1})).debug).endswith("KeyError('oops')")


async def test_hidden_fields_reach_the_developer_alone():
    check = Check(ranges={"pin": (0, 9)}, on_failure="degrade")
    session = Engine([user_tool(Shape(hidden=["pin"]), check, Debug())]).session()
    turn = await session.respond(said(("user", {"id": 1}, "c1"), id="r1"))
    assert details(turn.results[0], "attempt")[0]["value"]["pin"] == 7391
    assert details(turn.results[0], "result_checked") == [{"faults": {"pin": "is above 9"}}]
    assert "7391" not in str([turn.messages, await session.history()])


async def test_each_call_has_its_own_steps():
    engine = Engine([user_tool(Cache(60), Debug()), user_tool(name="plain")])
    first, second = [await engine.call("user", {"id": 1}) for _ in range(2)]
    assert ("attempt" in kinds(first), "attempt" in kinds(second)) == (True, False)
    assert "validated" in kinds(await engine.call("user", {"id": 1}, dry_run=True))
    assert (await engine.call("plain", {"id": 1})).debug == ()
