import pytest

from tests.routing.support import crowd, large, made
from tests.support import code, said
from toolrail import Caller, DefinitionError, Engine, find_tools, read_result, run_plan
from toolrail.agent import Agent
from toolrail.events import ToolsOffered
from toolrail.policies import Budget, Cache, Check, Fallback, RateLimit, Shape
from toolrail.routing import Routing
from toolrail.testing import ScriptedModel, ScriptedTurn

DIALECTS = ["openai-chat", "openai-responses", "anthropic", "gemini"]
CLERK = Caller("clerk", {"refunds"})


def offered(schemas):
    return [schema["name"] for schema in schemas]


async def finds(session, query, **more):
    turn = await session.respond(said(("find_tools", {"query": query, **more})))
    return turn.results[0].value["tools"]


@pytest.mark.parametrize("built_in", [[], [find_tools, read_result]])
async def test_twenty_tools_are_all_shown(built_in):
    session = Engine([*crowd("telescope", 20), *built_in]).session()
    selection = await session.select("telescope")
    assert not selection.narrowed
    assert selection.schemas("anthropic") == session.schemas("anthropic")
    assert len(selection.names) == 20 + len(built_in)


async def test_only_usable_tools_count_towards_the_twenty():
    engine = Engine([*crowd("telescope", 20), made("secret", scopes={"refunds"})])
    assert not (await engine.session().select("telescope")).narrowed
    assert len((await engine.session(caller=CLERK).select("telescope")).names) == 11


async def test_ten_are_shown_beside_pinned_and_built_in_tools():
    engine = large(read_result, pinned=["*_order", "telescope_3"])
    selection = await engine.session().select("telescope")
    assert selection.names[:4] == ("get_order", "telescope_3", "read_result", "find_tools")
    assert len(selection.names) == 14
    assert offered(selection.schemas("anthropic")) == list(selection.names)


@pytest.mark.parametrize("listed", [[], [find_tools]])
async def test_find_tools_adds_at_the_end(listed):
    engine = large(*listed)
    session = engine.session()
    selection, others = await session.select("telescope"), await engine.session().select("diary")
    before = selection.schemas("anthropic")
    assert await finds(session, "weather") == [
        {"name": "weather_get", "description": "The weather in a city. 查询城市的天气"}
    ]
    await finds(session, "weather")
    after = selection.schemas("anthropic")
    assert (after[:-1], after[-1]["name"]) == (before, "weather_get")
    assert "weather.get" not in others.names
    assert ("find_tools" in offered(engine.schemas("anthropic"))) == bool(listed)


async def test_an_engine_that_never_routes_has_no_find_tools():
    assert code(await large().call("find_tools", {"query": "weather"})) == "unknown_tool"


async def test_without_a_selection_find_tools_gives_the_parameters():
    engine = large(find_tools, made("zip", "Postcodes.", {"town": {"type": "string"}}))
    result = await engine.call("find_tools", {"query": "postcode"})
    assert result.value["tools"][0]["parameters"]["properties"] == {"town": {"type": "string"}}
    assert "No tool matches" in (await engine.call("find_tools", {"query": "xyzzy"})).content


async def test_the_list_stops_growing_at_what_providers_take():
    session = large(*crowd("spoon", 200)).session()
    selection = await session.select("spoon")
    selection.add(f"spoon_{n}" for n in range(200))
    assert "parameters" in (await finds(session, "weather"))[0]
    assert len(selection.schemas("openai-chat")) == 128


async def test_a_forbidden_tool_gets_in_by_no_way():
    session = large(pinned=["refund_order"]).session()
    call = {"role": "assistant", "content": [{"type": "tool_use", "name": "refund_order"}]}
    selection = await session.select(["refund my order", call, "refund_order"])
    selection.add(["refund_order", "no_such_tool"])
    assert offered(await finds(session, "refund_order")) == ["get_order"]
    assert selection.names == ("find_tools", "get_order")
    assert session.schemas("anthropic", only=["refund_order"]) == []


@pytest.mark.parametrize("listed", [[], [find_tools]])
async def test_the_engines_policies_for_results_leave_find_tools_alone(listed):
    policies = [
        Cache(60),
        Check(schema={"type": "string"}),
        Fallback(ttl=60),
        Shape(fields=["x"]),
        RateLimit(100, per=1),
        Budget(turn=100),
    ]
    engine = large(*listed, policies=policies)
    for _ in range(2):
        session = engine.session(caller=CLERK)
        selection = await session.select("weather")
        turn = await session.respond(said(("find_tools", {"query": "refund"})))
        assert "refund_order" in turn.results[0].content
        assert "refund_order" in selection.names


async def test_find_tools_really_searches_in_a_dry_run():
    assert offered(await finds(large(find_tools).session(dry_run=True), "money")) == [
        "convert_currency"
    ]


async def test_a_run_is_resumed_from_its_names():
    first = await large().session().select("diary and weather")
    again = await large().session().select()
    again.add(first.names)
    assert again.schemas("gemini") == first.schemas("gemini")


def test_schemas_of_some_tools_keep_the_order_and_are_copies():
    session = large().session()
    wanted = ["weather.get", "get_order", "weather_get", "nothing"]
    session.schemas("anthropic", only=wanted)[0]["name"] = "edited"
    assert offered(session.schemas("anthropic", only=iter(wanted))) == ["weather_get", "get_order"]
    assert session.schemas("gemini", only=[]) == []
    assert session.select_sync("weather").names == ("find_tools", "weather.get")


def user(dialect, text):
    if dialect == "gemini":
        return {"role": "user", "parts": [{"text": text}]}
    kind = "input_text" if dialect == "openai-responses" else "text"
    return {"role": "user", "content": [{"type": kind, "text": text}]}


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_a_tool_that_was_just_called_stays_and_results_do_not_route(dialect):
    session = large(made("echo_telescope")).session()
    calls = ScriptedTurn(("weather_get", {}), ("echo_telescope", {}), text="diary")
    turn = await session.respond(calls.body(dialect))
    history = [user(dialect, "Is an umbrella wise?"), *turn.messages, user(dialect, "那上海呢")]
    selection = await session.select([{"role": "system", "content": "money"}, *history])
    assert set(selection.names) == {"find_tools", "weather.get", "echo_telescope"}


@pytest.mark.parametrize(
    "requests",
    [
        ["北京的天气怎么样", "那上海呢"],
        ["What is the weather in Oslo?", "and tomorrow?"],
        ["What is the weather in Oslo?", *["What about the diary fair's town?"] * 30],
        ["What is the weather in Oslo?", "I plan to bring my telescope to a fair in Bergen then"],
    ],
)
async def test_a_follow_up_routes_by_the_conversation(requests):
    selection = await large().session().select([user("anthropic", text) for text in requests])
    assert "weather.get" in selection.names
    assert len(selection.names) <= 11


async def test_notes_and_results_in_text_are_not_requests():
    others = [
        "<tool_response>\ntelescope\n</tool_response>",
        "Note from the system: diary is done.",
    ]
    selection = await large().session().select(["weather", *others])
    assert selection.names == ("find_tools", "weather.get")


async def test_an_agent_finds_a_tool_and_keeps_it_for_a_follow_up():
    model = ScriptedModel(
        ScriptedTurn(("find_tools", {"query": "weather"})),
        ScriptedTurn(("weather_get", {})),
        "Clear.",
        "Cloudy.",
        dialect="anthropic",
    )
    engine = large(run_plan)
    agent, session = Agent(engine, model=model), engine.session()
    await agent.run("Can I use my telescope tonight?", session)
    await agent.run("and tomorrow?", session)
    first, second, third, follow_up = (offered(request.tools) for request in model.requests)
    assert (first[:2], len(first)) == (["run_plan", "find_tools"], 12)
    assert second == third == [*first, "weather_get"]
    assert (follow_up[2], len(follow_up)) == ("weather_get", 12)


async def test_a_new_subject_gets_most_places():
    selection = await large().session().select(["Show my diary pages", "Aim the big telescope"])
    kinds = [name.split("_")[0] for name in selection.names[1:]]
    assert kinds == ["telescope"] * 7 + ["diary"] * 3


async def test_scores_and_reasons_go_to_the_event_stream():
    engine = large(pinned=["get_order"])
    session = engine.session()
    with session.events(runs=True) as events:
        selection = await session.select("weather")
        selection.schemas("anthropic")
        await finds(session, "money")
        selection.schemas("anthropic")
    first, second = [event async for event in events if isinstance(event, ToolsOffered)]
    assert first.scores["weather.get"] == engine.search("weather")[0].score
    assert second.scores["convert_currency"] > 0
    assert second.why == {
        "get_order": "pinned",
        "find_tools": "pinned",
        "weather.get": "request",
        "convert_currency": "found",
    }


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pinned": ["get_ordr"]}, "Did you mean 'get_order'"),
        ({"pinned": [3]}, "a list of strings"),
        ({"most": 0}, "1 or more"),
        ({"above": "20"}, "whole number"),
        ({"groups": {"a": ["get_order"]}}, "a list of Group"),
        ({"classifier": str}, "needs groups"),
        ({"embeddings": True}, "a model's name"),
    ],
)
def test_mistakes_raise_when_the_engine_is_made(settings, message):
    with pytest.raises(DefinitionError, match=message):
        large(**settings)


def test_routing_must_be_a_routing():
    with pytest.raises(DefinitionError, match="takes a"):
        Engine([], routing=Routing)
