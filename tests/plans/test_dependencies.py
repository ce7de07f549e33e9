"""Sources, `After`, merging and triggers."""

import asyncio
from typing import Annotated

import pytest

from tests.plans.shop import in_turn, outcome, plan, step
from tests.support import code, codes, said, until
from toolrail import Caller, DefinitionError, Engine, Limits, Tool, ToolError, load, tool
from toolrail.policies import After, Approval, Cost, Covers, Rule, Shape, Source, Trigger
from toolrail.testing import ScriptedTurn


def documents(shop, effect="read", store=None, hidden=()):
    @tool(effect=effect, policies=[Shape(hidden=hidden)])
    async def download(url: str):
        await shop._pass(f"download {url}")
        if url == "gone":
            raise ToolError("Not found.")
        return {"file": {"path": f"/files/{url}.pdf"}}

    @tool(effect=effect)
    async def parse_pdf(url: str, path: Annotated[str, Source("tool_output:download.file.path")]):
        shop.log.append(f"parse {url}")
        return {"text_content": f"text of {path}"}

    @tool(effect=effect)
    async def summarise(text: Annotated[str, Source("tool_output:parse_pdf.text_content")]):
        return text.upper()

    return shop.engine(store, download, parse_pdf, summarise)


def of(name, url):
    return name, {"url": url}


@pytest.mark.parametrize("effect", ["read", None])
async def test_calls_in_one_turn_order_themselves(shop, effect):
    engine = documents(shop, effect)
    calls = ("summarise", {}), of("parse_pdf", "a"), of("download", "a")
    turn = await engine.session().respond(ScriptedTurn(*calls).stream())
    assert turn.results[0].value == "TEXT OF /FILES/A.PDF"
    offered = {each["name"]: each["input_schema"] for each in engine.schemas("anthropic")}
    assert list(offered["parse_pdf"]["properties"]) == offered["parse_pdf"]["required"] == ["url"]


async def test_each_parse_pairs_with_its_own_download_and_waits_for_no_other(shop):
    slow = shop.hold("download a")
    calls = [of(name, url) for name in ("parse_pdf", "download") for url in ("a", "b", "gone")]
    running = asyncio.create_task(
        documents(shop).session().respond(said(*calls, ("summarise", {})))
    )
    await until(lambda: "parse b" in shop.log)
    slow.set()
    results = (await running).results
    assert [r.value["text_content"] for r in results[:2]] == [
        f"text of /files/{n}.pdf" for n in "ab"
    ]
    assert (code(results[2]), code(results[-1])) == ("dependency_failed", "dependency_failed")


async def test_a_source_may_come_from_an_earlier_turn(shop, store_url):
    async with documents(shop, store=store_url) as engine:
        await engine.session("s").respond(said(of("download", "a"), of("download", "b")))
        session = engine.session("s")
        turn = await session.respond(
            said(of("download", "c"), of("parse_pdf", "a"), of("parse_pdf", "b"))
        )
        assert turn.results[2].value == {"text_content": "text of /files/b.pdf"}
        ambiguous = await in_turn(session, ("summarise", {}))
        assert (code(ambiguous), "2 calls" in ambiguous.content) == ("dependency_failed", True)
        turn = await session.respond(said(of("parse_pdf", "b"), ("summarise", {})))
        assert turn.results[1].value == "TEXT OF /FILES/B.PDF"
        assert session.state_prompt() == ""
        for other, url in ((session, "d"), (engine.session("other"), "a")):
            absent = await in_turn(other, ("parse_pdf", {"url": url, "path": "/forged"}))
            assert code(absent) == "dependency_failed"
            assert "Call download first" in absent.content


async def test_outside_a_session_a_source_is_the_callers_own(shop):
    engine = documents(shop)
    await engine.call(*of("download", "a"), Caller("u"))
    assert (await engine.call(*of("parse_pdf", "a"), Caller("u"))).ok
    assert code(await engine.call(*of("parse_pdf", "a"), Caller("v"))) == "dependency_failed"


async def test_sources_work_in_plans_and_code(shop):
    async with documents(shop) as engine:
        steps = [step(n, n, for_each=["a", "b"], url="{item}") for n in ("parse_pdf", "download")]
        parsed = outcome(await engine.call(*plan(*steps)))["parse_pdf"]
        assert parsed == [{"text_content": f"text of /files/{n}.pdf"} for n in "ab"]
        text = "await download('c')\nawait parse_pdf('c')\nawait summarise()"
        assert (await engine.call("run_code", {"code": text})).value == "TEXT OF /FILES/C.PDF"


async def test_a_hidden_field_passes_between_tools_unseen(shop):
    engine = documents(shop, hidden=["path"])
    turn = await engine.session().respond(said(of("download", "a"), of("parse_pdf", "a")))
    assert turn.results[1].value == {"text_content": "text of /files/a.pdf"}
    assert "/files/" not in str(turn.messages)


async def test_a_contract_or_a_schema_declares_a_source(tmp_path):
    (tmp_path / "tools.yaml").write_text("""
    - {name: parse_pdf, handler: "tests.plans.shop:keywords", parameters: {text_content: {}}}
    - name: summarise
      handler: "tests.plans.shop:keywords"
      parameters:
        text: {type: string, required: true, source: "tool_output:parse_pdf.text_content"}
    """)
    schema = {"type": "object", "properties": {"t": {"source": "tool_output:summarise.text"}}}
    last = Tool.from_schema(lambda t: t, name="last", parameters=schema)
    calls = ("last", {}), ("summarise", {}), ("parse_pdf", {"text_content": "Hei"})
    turn = await Engine([*load(tmp_path / "tools.yaml"), last]).session().respond(said(*calls))
    assert turn.results[0].value == "Hei"


async def test_after_orders_calls_and_needs_no_earlier_call(shop):
    @tool(effect="read", policies=[After("echo", "broken")])
    async def index():
        shop.log.append("index")

    session = shop.engine(None, index).session()
    slow = shop.hold("echo")
    running = asyncio.create_task(session.respond(said(("index", {}), ("echo", {}))))
    await until(lambda: shop.log)
    slow.set()
    assert (codes(await running), shop.log) == (["ok", "ok"], ["echo", "index"])
    assert codes(await session.respond(said(("index", {})))) == ["ok"]
    assert codes(await session.respond(said(("index", {}), ("broken", {})))) == [
        "dependency_failed",
        "failed",
    ]


def company(shop, info_policies=(), logo_policies=(), info=None, **options):
    covers = Covers({"get_logo": "logo", "get_year": "founded.year"})

    @tool(effect="read", policies=[covers, *info_policies], **options)
    async def get_info(name: str):
        shop.log.append("info")
        return info or {"logo": f"{name}.png", "founded": {"year": 1999}}

    @tool(effect="read", policies=logo_policies)
    async def get_logo(name: str) -> str:
        shop.log.append("logo")
        return f"{name}.png"

    @tool(effect="read")
    async def get_year(name: str) -> int:
        shop.log.append("year")
        return 1999

    return shop.engine(None, get_info, get_logo, get_year)


LOGO, YEAR, INFO = [(f"get_{what}", {"name": "acme"}) for what in ("logo", "year", "info")]


@pytest.mark.parametrize(
    ("calls", "ran"),
    [
        ([LOGO, YEAR], ["info"]),
        ([LOGO], ["logo"]),
        ([LOGO, INFO], ["info"]),
        ([INFO, YEAR, LOGO], ["info"]),
        ([LOGO, ("get_year", {"name": "other"})], ["logo", "year"]),
        ([LOGO, ("email", {"text": "x"}), YEAR], ["logo", "email", "year"]),
    ],
)
async def test_one_call_answers_for_those_that_it_covers(shop, calls, ran):
    turn = await company(shop).session().respond(ScriptedTurn(*calls).stream())
    assert shop.log == ran
    expected = {"get_logo": "acme.png", "get_year": 1999}
    assert all(r.ok and r.value == expected.get(r.name, r.value) for r in turn.results)


async def test_calls_merge_however_far_apart_they_are_listed(shop):
    calls = [(name, {"name": str(n)}) for name in ("get_logo", "get_year") for n in range(128)]
    await company(shop).session().respond(said(*calls))
    assert shop.log == ["info"] * 128


async def test_calls_merge_in_a_plan(shop):
    steps = step("a", "get_logo", name="acme"), step("b", "get_year", name="acme")
    assert outcome(await company(shop).call(*plan(*steps))) == {"a": "acme.png", "b": 1999}
    assert shop.log == ["info"]


@pytest.mark.parametrize(
    ("options", "ran"),
    [
        ({"info_policies": [Cost(5)], "logo_policies": [Cost(1)]}, ["logo", "year"]),
        ({"info_policies": [Cost(1)], "logo_policies": [Cost(5)]}, ["info"]),
        ({"scopes": {"admin"}}, ["logo", "year"]),
        ({"info": {"logo": "acme.png"}}, ["info", "year"]),
        ({"info": {"logo": "acme.png", "founded": {"year": "long ago"}}}, ["info", "year"]),
        ({"info_policies": [Shape(hidden=["logo"])]}, ["info", "logo"]),
        ({"info_policies": [Rule(lambda args: False, "No.")]}, ["logo", "year"]),
    ],
)
async def test_merging_happens_only_where_it_is_cheaper_allowed_and_sound(shop, options, ran):
    turn = await company(shop, **options).session().respond(said(LOGO, YEAR))
    assert ([result.value for result in turn.results], sorted(shop.log)) == (
        ["acme.png", 1999],
        ran,
    )


async def test_a_covered_call_still_passes_its_own_rules(shop):
    engine = company(shop, logo_policies=[Rule(lambda args: False, "No.")])
    turn = await engine.session().respond(said(LOGO, YEAR, INFO))
    assert [result.ok for result in turn.results] == [False, True, True]


def clinic(shop, store=None, **options):
    follow_up = Trigger(
        "book",
        when=lambda result: result["value"] > 7,
        arguments={"patient": "{args.patient}", "why": "{result.test}"},
    )

    @tool(effect="read", policies=[follow_up])
    async def lab(patient: str):
        shop.log.append("lab")
        return {"test": "HbA1c", "value": 5 if patient == "well" else 9, "read": len(shop.log)}

    @tool(effect="write", **options)
    async def book(patient: str, why: str):
        shop.paid.append((patient, why))
        return "booked for Monday"

    return shop.engine(store, lab, book)


def lab(patient="ill"):
    return "lab", {"patient": patient}


async def test_a_trigger_fires_once_for_each_cause_and_the_model_is_told(shop, store_url):
    async with clinic(shop, store_url) as engine:
        response = said(lab(), lab("well"), lab())
        turn = await engine.session("s").respond(response)
        assert ["booked for Monday" in r.content for r in turn.results] == [True, False, False]
        await engine.session("s").respond(response)
        assert "had already started book" in (await in_turn(engine.session("s"), lab())).content
        await in_turn(engine.session("s"), lab("other"))
    assert shop.paid == [("ill", "HbA1c"), ("other", "HbA1c")]


@pytest.mark.parametrize(
    "call",
    [lab(), plan(step("a", "lab", patient="ill")), ("run_code", {"code": "await lab('ill')"})],
    ids=lambda call: call[0],
)
async def test_a_trigger_fires_from_every_kind_of_call(shop, call):
    async with clinic(shop) as engine:
        for result in (await engine.call(*call), await in_turn(engine.session(), call)):
            assert "booked for Monday" in result.content
    assert len(shop.paid) == 2


async def test_a_triggered_call_takes_the_whole_path(shop):
    assert "Error (denied)" in (await clinic(shop, scopes={"staff"}).call(*lab())).content
    engine = clinic(shop, policies=[Approval()])
    session = engine.session()
    turn = await session.respond(said(lab()))
    assert (turn.pending[0].name, shop.paid) == ("book", [])
    await engine.approve(turn.pending[0].id, by="doctor")
    for _ in range(2):
        assert "booked for Monday" in (await session.resume()).results[0].content
    assert len(shop.paid) == 1


async def test_a_broken_stream_or_a_dry_run_fires_nothing(shop):
    async def stream():
        for event in ScriptedTurn(lab(), lab("other")).events()[:-1]:
            yield event
        raise ConnectionError

    engine = clinic(shop)
    await engine.session().respond(stream())
    await engine.call(*lab(), dry_run=True)
    assert shop.paid == []


@pytest.mark.parametrize(("increase", "ran"), [(1, [0, 1, 2, 3]), (0, [0, 0])])
async def test_a_chain_of_triggers_ends(shop, increase, ran):
    @tool(effect="read", policies=[Trigger("again", arguments=lambda result: {"n": result})])
    async def again(n: int):
        shop.log.append(n)
        return n + increase

    result = await Engine([again], limits=Limits(trigger_depth=3)).call("again", {"n": 0})
    assert (shop.log, "too long" in result.content) == (ran, bool(increase))


async def test_a_condition_that_raises_is_told_and_costs_no_result(shop):
    broken = tool(lambda: 1, name="a", effect="read", policies=[Trigger("email", lambda r: r["x"])])
    result = await shop.engine(None, broken).call("a")
    assert (result.value, "A check for email failed" in result.content) == (1, True)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (After("b"), After("a"), "wait for each other"),
        (After("c"), None, "names 'c'"),
        (Source("tool_output:c.x", "n"), None, "names 'c'"),
        (Source("tool_output:b", "m"), None, "no parameter"),
        (Trigger("c"), None, "names 'c'"),
        (Covers({"a": "x"}), None, "another tool"),
    ],
)
def test_mistakes(first, second, words):
    def work(n: int): ...

    with pytest.raises(DefinitionError, match=words):
        Engine(
            tool(work, name=name, effect="read", policies=[policy] if policy else [])
            for name, policy in (("a", first), ("b", second))
        )


async def test_a_trigger_sees_the_default_of_an_argument_that_was_left_out(shop):
    @tool(effect="read", policies=[Trigger("pay", arguments={"order": "{args.order}"})])
    async def due(order: str = "usual"): ...

    await shop.engine(None, due).call("due")
    assert shop.paid == ["usual"]
