import asyncio

import pytest

from tests.results.support import PNG, engine_for, result_of, returning, shown, strict_json
from toolrail import Caller, DefinitionError, Engine, Image, Limits, ToolError, read_result, tool
from toolrail.core.errors import StoreError
from toolrail.policies import Cache, Check, Once, Shape
from toolrail.store.memory import MemoryStore
from toolrail.testing import FakeClock

ROWS = [{"id": n, "name": f"row {n}", "owner": {"ssn": "SECRET", "n": n}} for n in range(2000)]


def changing(**changes):
    async def policy(call, proceed):
        return (await proceed(call)).replace(**changes)

    return policy


async def test_a_result_at_the_cap_is_untouched():
    assert await shown(engine_for("x" * 15_998)) == "x" * 15_998


async def test_a_cut_result_says_so_and_keeps_its_value():
    result = await engine_for(ROWS).call("get")
    content = strict_json(result.content)
    assert result.value is ROWS
    assert not result.degraded
    assert list(content) == ["note", "handle", "result"]
    assert (
        content["note"]
        == "Cut from 124671 characters. For the rest, call read_result with the handle."
    )
    assert content["result"][-1].endswith("of 2000 items left out]")


async def test_read_result_is_mentioned_only_where_offered():
    assert "read_result" not in (await result_of(ROWS)).content


@pytest.mark.parametrize("cap", [200, 201, 333, 5000])
@pytest.mark.parametrize("note", ["Stale.", '"\ud800' * 9000], ids=["short", "long"])
@pytest.mark.parametrize("value", [ROWS, "\x00" * 9000, 1], ids=["rows", "escapes", "small"])
async def test_notes_and_handle_count_towards_the_cap(cap, note, value):
    policy, limits = changing(degraded=True, notes=(note,)), Limits(result_characters=cap)
    content = (await engine_for(value, policy, limits=limits).call("get")).content
    assert len(content) <= cap
    assert strict_json(content)["degraded"] is True
    assert strict_json(content)["note"][0] == note[0]


async def test_notes_are_written_beside_the_value():
    result = await result_of([1], changing(degraded=True, notes=("Old.", "Very.")))
    assert result.content == '{"degraded":true,"note":"Old. Very.","result":[1]}'


async def test_content_that_a_policy_wrote_as_plain_text_is_cut_as_a_string():
    content = strict_json((await result_of(1, changing(content="word " * 9000))).content)
    assert content["result"].endswith("of 45000 characters left out]")


async def test_a_failure_is_capped_and_keeps_its_hint_and_notes():
    @tool(effect="read", policies=[changing(notes=("A note.",))])
    async def get():
        raise ToolError("x" * 10_000_000, hint="Ask for less.")

    result = await Engine([get]).call("get")
    assert len(result.content) <= 16_000
    assert result.content == f"Error (failed): {result.error.message}"
    assert result.content.endswith("x Ask for less. A note.")


async def test_an_earlier_result_is_shaped_like_any_other():
    @tool(policies=[Once("{id}"), Shape(hidden=["ssn"], max_characters=1000)])
    async def pay(id: int):
        return ROWS

    engine, caller = Engine([pay]), Caller("ann")
    await engine.call("pay", {"id": 1}, caller)
    again = await engine.call("pay", {"id": 1}, caller)
    assert again.error.code == "duplicate"
    assert len(again.content) <= 1000
    earlier = again.error.message.partition("The earlier call's result: ")[2]
    assert strict_json(earlier)["result"][0] == {"id": 0, "name": "row 0", "owner": {"n": 0}}
    assert again.content.endswith(earlier)


async def test_a_replay_is_shaped_and_its_handles_still_work():
    pay = returning({"pdf": b"text", "ssn": "SECRET"}, Shape(hidden=["ssn"]), effect="write")
    engine = Engine([pay, read_result])
    first, replay = [await engine.call("get", key="k") for _ in range(2)]
    assert replay.replayed
    assert replay.content == first.content
    handle = strict_json(replay.content)["pdf"]["handle"]
    assert (await engine.call("read_result", {"handle": handle})).value["result"] == "text"


async def test_a_cached_result_is_cut_afresh_for_each_caller():
    engine = engine_for(ROWS, Cache(60, shared=True))
    for caller in (Caller("ann"), Caller("bob")):
        request = {"handle": (await shown(engine, caller=caller))["handle"], "path": "[1999].id"}
        assert (await engine.call("read_result", request, caller)).value == {"result": 1999}


@pytest.mark.parametrize("trouble", ["down", "slow"])
async def test_a_result_goes_out_without_handles_if_the_store_cannot_keep_it(trouble, monkeypatch):
    clock = FakeClock()

    async def run(*_):
        if trouble == "slow":
            await clock.sleep(60)
        raise StoreError("down")

    monkeypatch.setattr(MemoryStore, "run", run)
    engine = engine_for({"logo": PNG, "rows": ROWS}, clock=clock)
    result = await clock.run(engine.call("get"))
    assert clock.elapsed <= 2
    assert "res_" not in result.content
    assert "read_result" not in result.content
    assert strict_json(result.content)["result"]["rows"][0] == ROWS[0]
    assert result.images == (Image(PNG, "image/png"),)
    await clock.run(engine.aclose())


async def test_fields():
    engine = engine_for({"rows": ROWS[:2], "debug": 1}, Shape(fields=["rows.id", "rows.*.n"]))
    assert await shown(engine) == {"rows": [{"id": n, "owner": {"n": n}} for n in (0, 1)]}


async def test_max_items_applies_to_every_list():
    content = await shown(engine_for({"a": [[1, 2, 3], [4], [5]], "b": [6]}, Shape(max_items=2)))
    mark = "… [1 of 3 items left out]"
    assert content["result"] == {"a": [[1, 2, mark], [4], mark], "b": [6]}
    assert await shown(engine_for([1, 2], Shape(max_items=2))) == [1, 2]


async def test_max_characters_may_raise_the_cap():
    assert await shown(engine_for(ROWS, Shape(max_characters=200_000))) == ROWS


async def test_key_fields_outlast_a_cut():
    wide = {f"key{n}": "x" * 50 for n in range(500)}
    value = wide | {"orders": [wide | {"id": "A" * 100}] * 3}
    content = await shown(engine_for(value, Shape(key_fields=["orders.id"], max_characters=3000)))
    assert [order["id"] for order in content["result"]["orders"]] == ["A" * 100] * 3


@pytest.mark.parametrize("path", ["ssn", "owner.ssn", "rows.owner.ssn", "rows.*.ssn", "owner"])
async def test_a_hidden_field_is_in_neither_the_content_nor_what_is_kept(path):
    engine = engine_for({"rows": [ROWS]}, Shape(hidden=[path]))
    result = await engine.call("get")
    request = {"handle": strict_json(result.content)["handle"], "search": "SECRET"}
    assert "SECRET" not in result.content
    assert (await engine.call("read_result", request)).value == {"total_matches": 0, "result": []}
    assert result.value["rows"][0][0]["owner"]["ssn"] == "SECRET"


async def test_a_tools_shape_adds_to_the_engines():
    engine = engine_for(
        {"a": [1, 2, 3], "ssn": 1, "pin": 2},
        Shape(hidden=["pin"], max_items=3),
        policies=[Shape(hidden=["ssn"], max_items=1)],
    )
    assert await shown(engine) == {"a": [1, 2, 3]}


async def test_the_engines_shape_leaves_pages_alone():
    engine = engine_for([1, 2, 3], policies=[Shape(max_items=1, hidden=["result"])])
    page = await engine.call("read_result", {"handle": (await shown(engine))["handle"]})
    assert strict_json(page.content)["result"] == [1, 2, 3]


@pytest.mark.parametrize("bad", [float("nan"), -1])
async def test_an_error_names_nothing_inside_a_hidden_field(bad):
    policies = Shape(hidden=["tokens"]), Check(ranges={"tokens.*": (0, None)})
    result = await result_of([{"tokens": {"SECRET": bad}}], *policies)
    assert result.error.fields == ("0.tokens",)
    assert "SECRET" not in result.content + result.error.message


async def test_a_note_names_nothing_inside_a_hidden_field():
    check = Check(ranges={"tokens.*": (0, None)}, on_failure="degrade")
    result = await result_of({"tokens": {"SECRET": -1}}, check, Shape(hidden=["tokens"]))
    assert strict_json(result.content)["note"] == "This result is doubtful: 'tokens' is below 0."


async def test_a_summary_by_template():
    shape = Shape(summary="{#rows} rows for {user.name}: {rows.id}", key_fields=["user.id"])
    content = await shown(engine_for({"rows": ROWS[:2], "user": {"id": 7, "name": "Ann"}}, shape))
    assert content["note"].startswith("Summarised from")
    assert content["result"] == {
        "summary": "2 rows for Ann: 0, 1",
        "key_fields": {"user": {"id": 7}},
    }


async def test_a_summary_by_function_is_for_long_results_and_sees_no_hidden_field():
    seen = []

    async def summarise(rows):
        seen.append(rows[0])
        return "words " * 1000

    shape = Shape(summary=summarise, max_characters=500, hidden=["owner"])
    assert await shown(engine_for(ROWS[:1], shape)) == [{"id": 0, "name": "row 0"}]
    content = (await engine_for(ROWS, shape).call("get")).content
    assert len(content) <= 500
    assert strict_json(content)["result"]["summary"].startswith("words words")
    assert seen == [{"id": 0, "name": "row 0"}]


async def never(_):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    "summary", ["{owner.ssn}", lambda rows: rows.clear(), lambda: 1 / 0, never]
)
async def test_a_summary_that_fails_gives_way_to_the_cut(summary):
    clock = FakeClock()
    engine = engine_for(ROWS, Shape(summary=summary, hidden=["owner"]), clock=clock)
    content = await clock.run(shown(engine))
    assert content["result"][0] == {"id": 0, "name": "row 0"}


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"hidden": "ssn"}, r"Write \['ssn'\]"),
        ({"fields": ["rows[*].id"]}, "passes through lists"),
        ({"key_fields": ["a..b"]}, "dots between"),
        ({"max_items": 0}, "1 or more"),
        ({"max_characters": 50}, "200 or more"),
        ({"summary": "{open"}, "Write it like"),
        ({"summary": 5}, "a template or a function"),
    ],
)
def test_mistakes_name_their_fix(settings, fix):
    with pytest.raises(DefinitionError, match=fix):
        Shape(**settings)


def test_a_cap_too_small_for_a_handle_is_refused():
    with pytest.raises(DefinitionError, match="200 or more"):
        engine_for(1, limits=Limits(result_characters=100))
