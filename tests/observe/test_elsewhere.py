import json

import pytest

from tests.observe.test_redaction import PIN, unlock
from tests.observe.watching import answer, weather
from tests.support import said
from toolrail import Engine, run_plan, tool
from toolrail.gateway.logs import JsonFormatter
from toolrail.policies import Rule, Secret

KEY = "sk-zq77A1b2C3d4E5f6G7h8"
PLAN = {"steps": [{"id": "step_a", "tool": "unlock", "args": {"pin": PIN}}]}


@pytest.mark.parametrize("record", [True, False])
async def test_the_file_never_holds_the_secret_of_a_turn_of_reads(sqlite_url, tmp_path, record):
    calls = [
        ("unlock", {"pin": PIN, "tries": 3}),
        ("unlock", {"pin": [PIN]}),
        ("unlock", f'{{"pin": {PIN} 1}}'),
        ("unlok", {"pin": PIN}),
        ("run_plan", PLAN),
        ("weather", {"city": KEY}),
        (KEY, {}),
        ("unlock", {"pin": PIN}),
    ]
    async with Engine([unlock, weather, run_plan], sqlite_url, record=record) as engine:
        for call in calls:
            session = engine.session()
            with session.trace():
                turn = await session.respond(said(call))
                if call is calls[-1]:
                    await session.respond(said(("weather", {"city": f"near {PIN}"})))
                await session.respond(answer("Done."))
        assert PIN in turn.results[0].content
        assert [json.loads(past.arguments_json) for past in await session.history()] == [
            {"pin": "[redacted]"},
            {"city": "near [redacted]"},
        ]
    assert b"zq77" not in b"".join(path.read_bytes() for path in tmp_path.iterdir())


async def test_a_history_without_secrets_is_as_it_was(sqlite_url):
    @tool(effect="read")
    async def look(key: str):
        return {"key": key, "size": 1e22}

    async with Engine([look], sqlite_url) as engine:
        session = engine.session()
        turn = await session.respond(said(("look", {"key": "é"}), ("look", {})))
        assert [(past.arguments_json, past.content) for past in await session.history()] == [
            (result.arguments_json, result.content) for result in turn.results
        ]


async def test_the_log_holds_no_secret_of_a_call_and_no_credential(caplog):
    def allow(arguments, ctx):
        raise ExceptionGroup("rules", [KeyError(arguments["pin"])])

    @tool(effect="read", policies=[Secret("pin"), Rule(allow, "No.")])
    async def ruled(pin: str): ...

    @tool(effect="read")
    async def fetch(text: str = KEY):
        raise RuntimeError("No answer") from ValueError(text)

    session = Engine([unlock, ruled, fetch]).session()
    await session.remember("word", PIN, private=True)
    calls = [("unlock", {"pin": PIN, "tries": 2}), ("ruled", {"pin": PIN}), ("fetch", {})]
    await session.respond(said(*calls, ("fetch", {"text": "{ctx_word}"})))
    assert len(caplog.records) == 4
    for text in (caplog.text, str([JsonFormatter().format(each) for each in caplog.records])):
        assert "the bank refused" in text and "in fetch" in text
        assert text.count("[redacted]") >= 4 and "zq77" not in text
    assert all(each.exc_info is None and "call" not in vars(each) for each in caplog.records)


async def test_any_other_exception_is_logged_as_it_is(caplog):
    @tool(effect="read", policies=[Secret("token")])
    async def fetch(token: str):
        return {"token": {}["missing"]}

    await Engine([fetch]).call("fetch", {"token": PIN})
    [record] = caplog.records
    assert record.exc_info[0] is KeyError
