import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.evals.support import case, problems
from tests.support import said
from toolrail import Agent, Caller, Engine, ToolError, tool
from toolrail.evals import Suite
from toolrail.evals.from_trace import TracedRun, append, as_yaml
from toolrail.policies import Approval, Secret
from toolrail.routing import Routing
from toolrail.sources.documents import yaml_data
from toolrail.testing import ScriptedModel, ScriptedTurn


class Desk:
    def __init__(self, broken=True):
        self.broken, self.ran = broken, []
        self.tools = [self.find, self.points, self.refund, self.login]

    @tool(effect="read")
    async def find(self, order: int, near: dict | None = None) -> dict:
        self.ran.append("find")
        if order == 0:
            raise ToolError("No such order.")
        if order == 13 and self.broken:
            raise KeyError(order)
        return {"order": order}

    @tool(effect="read", scopes={"loyalty"})
    async def points(self) -> int:
        return 1 // (not self.broken)

    @tool(scopes={"refunds"}, policies=[Approval(when=lambda args, _: args["amount"] > 100)])
    async def refund(self, amount: int) -> str:
        self.ran.append("refund")
        if amount == 13 and self.broken:
            raise KeyError(amount)
        return "paid"

    @tool(effect="read", policies=[Secret("pin")])
    async def login(self, pin: str) -> dict:
        return {"echo": f"Your pin is {pin}."}


@pytest.fixture
def record(sqlite_url):
    async def record(*rounds, scopes=("loyalty", "refunds"), decide=None, request="Help me."):
        model = ScriptedModel(*(ScriptedTurn(*calls) for calls in rounds), "Sorry.")
        async with Engine(Desk().tools, sqlite_url) as engine:
            agent, session = Agent(engine, model), engine.session(caller=Caller("u", scopes))
            run = await agent.run(request, session)
            if decide:
                await getattr(engine, decide)(run.pending[0].id, by="test")
                await agent.resume(session)
            engine.observer.flush()
            return engine.records.trace(run.trace_id)

    return record


async def test_only_the_call_that_failed_runs_again(record):
    first = [("find", {"order": 1, "near": {"$ref": 1}}), ("find", "{"), ("refund", {"amount": 5})]
    made = TracedRun(await record(first, [("find", {"order": 13}), ("find", {"order": 0})])).case()
    (found,) = await problems(Desk().tools, made)
    assert found.startswith("find.error: expected success, got failed")
    fixed = Desk(broken=False)
    assert (await problems(fixed.tools, made), fixed.ran) == ([], ["find"])


async def test_a_reference_picks_the_failure(record):
    trace = await record([("points", {})], [("find", {"order": 13})])
    reference = trace["rounds"][0]["calls"][0]["error"]["reference"]
    assert len(await problems(Desk().tools, TracedRun(trace).case())) == 2
    (found,) = await problems(Desk().tools, TracedRun(trace, reference).case())
    assert found.startswith("points.error")


async def test_a_write_that_failed_passes_only_by_running_for_real(record):
    traced, fixed = TracedRun(await record([("refund", {"amount": 13})])), Desk(broken=False)
    assert "--real refund" in next(traced.notes())
    assert await problems(fixed.tools, traced.case()) != []
    assert fixed.ran == []
    assert await problems(Desk().tools, traced.case(), real=["refund"]) != []
    assert await problems(fixed.tools, traced.case(), real=["refund"]) == []


async def test_a_slip_is_the_failure_only_if_it_was_never_put_right(record):
    slip, right = [("find", {"order": "one"})], [("find", {"order": 1})]
    (found,) = await problems(Desk().tools, TracedRun(await record(slip)).case())
    assert found.startswith("find.arguments.order: expected success")
    assert await problems(Desk().tools, TracedRun(await record(slip, right)).case()) == []


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({}, "pending_approval"),
        ({"decide": "approve"}, None),
        ({"decide": "reject"}, "rejected"),
        ({"scopes": ()}, "denied"),
    ],
)
async def test_permissions_go_as_they_went(record, options, error):
    made = TracedRun(await record([("refund", {"amount": 500})], **options)).case()
    assert [call.get("error") for call in made["expect"]["calls"]] == [error]
    assert await problems(Desk().tools, made) == []


async def test_a_loop_of_ones_own_that_talks_on_past_an_approval(sqlite_url):
    async with Engine(Desk().tools, sqlite_url) as engine:
        session = engine.session(caller=Caller("u", {"refunds"}))
        await session.respond(said(("refund", {"amount": 500})))
        await session.respond(said(("find", {"order": 13})))
    made = TracedRun(engine.records.trace(session.trace_id)).case()
    assert len(await problems(Desk().tools, made)) == 1
    assert await problems(Desk(broken=False).tools, made) == []


async def test_a_run_that_searched_for_its_tool(sqlite_url):
    routing = Routing(above=1, most=1)
    turns = ScriptedTurn(("find_tools", {"query": "order"})), ScriptedTurn(("find", {"order": 1}))
    async with Engine(Desk().tools, sqlite_url, routing=routing) as engine:
        session = engine.session(caller=Caller("u"))
        run = await Agent(engine, ScriptedModel(*turns, "Found.")).run("Help me.", session)
        engine.observer.flush()
        made = TracedRun(engine.records.trace(run.trace_id)).case()
        assert (made["caller"]["scopes_of"], await problems(engine, made)) == (["find"], [])


async def test_no_secret_reaches_the_case(record):
    trace = await record([("login", {"pin": "73914455"})], request="My pin is 73914455.")
    made = TracedRun(trace).case()
    assert "73914455" not in as_yaml(made)
    assert await problems(Desk().tools, made) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["a.yaml", "a.jsonl"])
def test_adding_leaves_what_a_file_holds(folder, name, encoding):
    before = f"\r\n{json.dumps(case(name='é'), ensure_ascii=False)}".encode(encoding)
    (folder / name).write_bytes(before)
    append(folder / name, case(name="ü"))
    assert (folder / name).read_bytes().startswith(before)
    assert [each.name for each in Suite.load(name).cases] == ["é", "ü"]
    with pytest.raises(ValueError, match="already"):
        append(folder / name, case(name="é"))


texts = st.text() | st.sampled_from(["1e3", "0o7", "no", "<<", "~", "", "a\n---\nb", "\x85"])
scalars = texts | st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False)


@given(st.dictionaries(texts, scalars | st.lists(scalars)))
def test_any_data_is_read_back_as_it_was_written(data):
    assert yaml_data.parse(as_yaml(data), {}) == [data]
