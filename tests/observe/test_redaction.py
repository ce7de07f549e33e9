import json

import pytest
from pydantic import BaseModel, SecretStr

from tests.observe.watching import Watched, answer, weather
from tests.support import said
from toolrail import Context, DefinitionError, Engine, ToolError, load, tool
from toolrail.builtins import read_result, run_plan
from toolrail.observe.redaction import LONGEST, Redactor
from toolrail.policies import Debug, Secret, Shape, Undo

PIN = "zq7731"
LONG = "zq77" + "-abcdefghij" * 9 + "zq77"


class Card(BaseModel):
    number: str
    holder: str = ""


@tool(effect="read", policies=[Secret("pin", "card.number"), Debug()])
async def unlock(pin: str = "", card: Card | None = None, tries: int = 1):
    if tries == 2:
        raise RuntimeError(f"the bank refused {pin!r} and {card}")
    if tries == 3:
        raise ToolError(f"{pin} is wrong.")
    return {"echo": f"you said {pin}", "card": card}


@pytest.mark.parametrize(
    "sent",
    [
        {"pin": PIN},
        {"pin": PIN, "tries": 2},
        {"pin": PIN, "tries": 3},
        {"pin": f'{PIN}"\\\né', "tries": 2},
        {"card": {"number": PIN}, "tries": 2},
        {"card": json.dumps({"number": PIN})},
        {"card": {"numbr": PIN}},
        {"card.number": PIN},
        {"pin": [PIN]},
        {"pin": 773177},
        {"pim": PIN},
        {"PIN": PIN},
        {"arguments": {"pin": PIN}},
        {"card": LONG, "pin": LONG},
        json.dumps(json.dumps({"pin": PIN})),
        f"{{'pin': '{PIN}'}}",
        f'{{"pin": "{PIN}',
        f'{{"pin": {PIN} 1}}',
        f'{{"\\u0070in": "{PIN}"}}',
        f'{{"pin": "{PIN}\\ud800"}}',
        f'{{"pin": "{PIN}", "tries": NaN}}',
        PIN,
    ],
)
@pytest.mark.parametrize("name", ["unlock", "unlok"])
async def test_a_marked_argument_is_nowhere(name, sent):
    watched = Watched(unlock)
    await watched.engine.call(name, sent)
    everything = watched.everything()
    assert len(watched.records()) == 1
    assert "[redacted" in everything
    assert "zq77" not in everything
    assert "773177" not in everything


async def test_the_rest_of_a_call_stays_and_the_model_sees_all():
    watched = Watched(unlock)
    result = await watched.engine.call(
        "unlock", {"pin": PIN, "card": {"number": "4242", "holder": "Ada"}}
    )
    [call] = watched.records()
    card = {"number": "[redacted]", "holder": "Ada"}
    assert json.loads(call["arguments"]) == {"pin": "[redacted]", "card": card}
    assert json.loads(call["result"]) == {"echo": "you said [redacted]", "card": card}
    assert (PIN in result.content, call["notices"]) == (True, [])


async def test_a_secret_is_taken_out_of_all_that_its_run_said():
    watched = Watched(unlock, weather)
    session = watched.engine.session()
    with session.trace(f"My pin is {PIN}.") as run:
        run.turn("I see.", calls=1, logprobs=[("zq", -0.5), ("7731", -0.25)])
        watched.engine.observer.totals()
        await session.respond(said(("unlock", {"pin": PIN}), reasoning=f"Use {PIN}."))
        await session.respond(said(("weather", {"city": PIN})))
        await session.respond(answer(f"{PIN} worked."))
    assert PIN not in watched.everything()
    assert watched.records("run")[0]["request"] == "My pin is [redacted]."
    assert watched.records("turn")[0]["logprobs"] == [["", -0.5], ["", -0.25]]


@pytest.mark.parametrize("first", ["unlock", "no_such_tool"])
async def test_a_plan_holds_no_secret_of_its_steps_even_if_they_never_run(first):
    watched = Watched(unlock, run_plan)
    steps = [
        {"id": "step_a", "tool": first, "args": {}},
        {"id": "step_b", "tool": "unlock", "args": {"pin": PIN}},
    ]
    await watched.engine.call("run_plan", {"steps": steps})
    assert "step_b" in watched.everything()
    assert PIN not in watched.everything()


async def test_an_undo_step_has_the_secrets_of_its_write():
    def undo(arguments, value):
        raise ToolError(f"Not for pin={arguments['pin']}, nor for pin=zq77-other")

    @tool(effect="write", policies=[Secret("pin"), Undo(undo)])
    async def lock(pin: str):
        return 1

    watched = Watched(lock)
    await watched.engine.session().respond(said(("lock", {"pin": PIN}), ("lock", {})), atomic=True)
    assert "undo:lock" in [call["tool"] for call in watched.records()]
    assert "zq77" not in watched.everything()


@pytest.mark.parametrize(
    "policies",
    [
        [Shape(hidden=["code"])],
        [Secret("code")],
        [Secret("code"), Shape(summary="The code is {code}.")],
    ],
)
async def test_result_fields(policies):
    @tool(effect="read", policies=policies)
    async def account():
        return {"code": LONG, "name": "Ada"}

    @tool(effect="read")
    async def broken():
        raise RuntimeError(LONG)

    watched = Watched(account, broken)
    session = watched.engine.session()
    await session.respond(said(("account", {})))
    await session.respond(said(("broken", {})))
    assert len(watched.records()) == 2
    assert "zq77" not in watched.everything()


@pytest.mark.parametrize("path", [None, "code"])
async def test_a_page_of_a_kept_result(path):
    @tool(effect="read", policies=[Secret("code"), Shape(max_characters=400)])
    async def account():
        return {"code": PIN, "text": "word " * 200}

    watched = Watched(account, read_result)
    handle = json.loads((await watched.engine.call("account")).content)["handle"]
    page = await watched.engine.call("read_result", {"handle": handle, "path": path})
    assert PIN in page.content
    assert PIN not in watched.everything()


async def test_a_private_entry():
    @tool(effect="read")
    async def log_in(ctx: Context):
        ctx.remember("city", PIN, private=True)
        return "done"

    watched = Watched(log_in, weather)
    session = watched.engine.session()
    await session.respond(said(("log_in", {})))
    turn = await session.respond(said(("weather", {"city": "{ctx_city}"})))
    assert turn.results[0].value["city"] == PIN
    assert PIN not in watched.everything()


async def test_marks_in_types_and_contracts(tmp_path):
    @tool(effect="read")
    async def typed(word: SecretStr | None = None):
        return 1

    (tmp_path / "t.yaml").write_text(
        "name: written\neffect: read\nhandler: tests.observe.watching:echo\n"
        "policies: {secret: [a]}\n"
        "parameters: {a: {type: string}, b: {type: string, format: password}}"
    )
    watched = Watched(typed, *load(tmp_path / "t.yaml"))
    assert (await watched.engine.call("typed", {"word": PIN})).ok
    assert (await watched.engine.call("written", {"a": PIN, "b": f"other {LONG}"})).ok
    assert "zq77" not in watched.everything()


@pytest.mark.parametrize(
    "template",
    [
        "Authorization: Bearer {}",
        "use Bearer {} for it",
        "https://ada:{}@example.com/x",
        "https://example.com/?api_key={}&page=2",
        '{{"accessToken": "{}"}}',
        "{{'client_secret': '{}', 'a': 1",
        '"{{\\"password\\": \\"a b {}\\"}}"',
        "DB_PASSWORD={}",
        "sk-{}",
        "the key is ghp_{}.",
        "eyJhbGciOiJIUzI1NiJ9.{}.abc",
        "-----BEGIN RSA PRIVATE KEY-----\nMII\n{}",
    ],
)
async def test_common_credentials_need_no_mark(template):
    @tool(effect="read")
    async def fetch(text: str):
        raise RuntimeError(text)

    text, watched = template.format("zq77A1b2C3d4E5f6G7h8"), Watched(fetch)
    await watched.engine.call("fetch", {"text": text})
    await watched.engine.call("fetch", text)
    assert len(watched.records()) == 2
    assert "zq77" not in watched.everything()


@pytest.mark.parametrize(
    "text",
    [
        '{"next_page_token": "abcdef123", "max_tokens": 500, "key": "colour"}',
        "Basic information about the bearer of this task-list-for-the-whole-week",
        "https://example.com:8080/a@b",
    ],
)
def test_what_only_looks_like_a_credential_stays(text):
    assert Redactor().text(text) == text


def test_a_long_text_is_not_cut_through_a_secret():
    text = Redactor().text("a " * (LONGEST // 2 - 25) + "sk-zq77A1b2C3d4E5f6G7h8" * 5)
    assert text.endswith("a … [of 20065 characters]")


@pytest.mark.parametrize(
    "data",
    [[PIN, 1] * 20_000, f"{PIN} " * 20_000, {f"sk-{LONG}": PIN}],
    ids=["list", "text", "key"],
)
async def test_large_arguments_are_cut_and_a_secret_behind_them_is_still_found(data):
    @tool(policies=[Secret("pin")])
    async def put(data: object, pin: str):
        return data

    watched = Watched(put)
    assert (await watched.engine.call("put", {"data": data, "pin": PIN})).ok
    assert "zq77" not in watched.everything()
    assert len(watched.records()[0]["arguments"]) <= LONGEST + 1


async def test_the_file_never_holds_the_secret_of_a_read(sqlite_url, tmp_path):
    async with Engine([unlock], sqlite_url) as engine:
        for tries in (1, 2, 3, "x"):
            await engine.call("unlock", {"pin": PIN, "tries": tries})
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"the bank refused" in stored
    assert PIN.encode() not in stored


@pytest.mark.parametrize("paths", [(), ("a[0]",), (["a"],)])
def test_a_bad_mark_is_refused(paths):
    with pytest.raises(DefinitionError, match="Secret"):
        Secret(*paths)
