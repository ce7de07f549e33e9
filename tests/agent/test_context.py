import json
import re
from itertools import pairwise

import pytest

from tests.agent.support import DIALECTS, check_history, shop, text_of
from toolrail import Context, Engine, Tool, read_result, tool
from toolrail.agent import Agent, count_tokens
from toolrail.models import ModelError, Usage
from toolrail.policies import Shape
from toolrail.store import chats
from toolrail.testing import ScriptedModel, ScriptedTurn


@tool(effect="read", policies=[Shape(hidden=["card"], key_fields=["total"])])
async def report(n: int, rows: int = 40) -> dict:
    """A long report."""
    lines = [{"sku": f"行-{n}-{row}", "card": "VISA-4111"} for row in range(rows)]
    filler = {f"k{k}": k for k in range(60)}
    return {"lines": lines, "card": "VISA-4111", **filler, "total": f"T{n}."}


def reports(count, **arguments):
    return [ScriptedTurn(("report", {"n": n, **arguments})) for n in range(count)]


def tokens(request):
    return count_tokens([*request.messages, *request.tools, {"system": request.system}])


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_200_rounds_stay_valid_and_within_the_budget(dialect, monkeypatch):
    saved, save = [], chats.save

    def counting(tx, chat, changed, dropped):
        saved.append(sum(record.size() for record in changed))
        return save(tx, chat, changed, dropped)

    monkeypatch.setattr(chats, "save", counting)
    turns = reports(200)
    turns[3] = ScriptedTurn(("refund", {"order_id": "A-1", "amount": 5}), ("report", {"n": 3}))
    model = ScriptedModel(*turns, "Done.", dialect=dialect)
    engine = shop([], more=[report, read_result])
    agent = Agent(engine, model, max_rounds=300, context_tokens=6000, summary="last")
    assert (await agent.run("Add up every report.")).rounds == 200
    for number, request in enumerate(model.requests):
        check_history(request.messages, dialect)
        text = text_of(request)
        assert tokens(request) <= 6000
        assert "Add up every report." in text
        assert "VISA-4111" not in text
        assert number == 0 or f"行-{number - 1}-39" in text
        assert number < 4 or "R-1" in text  # the refund is never forgotten
    assert "T0." not in text
    assert sum(saved[150:200]) <= 1.1 * sum(saved[20:70])


async def test_most_requests_only_add_to_the_one_before():
    model = ScriptedModel(*reports(100), "Done.")
    await Agent(Engine([report]), model, max_rounds=300, context_tokens=16_000).run("Go.")
    sent = [request.messages for request in model.requests]
    assert sum(a == b[: len(a)] for a, b in pairwise(sent)) > 80


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_a_shrunk_result_keeps_its_key_fields_and_can_be_read_again(dialect, sqlite_url):
    model = ScriptedModel(*reports(8), "Done.", dialect=dialect)
    async with Engine([report, read_result], store=sqlite_url) as engine:
        await Agent(engine, model, context_tokens=4500).run("Go.", "s")
    text = text_of(model.requests[-1])
    assert "T0." in text
    assert "行-0-39" not in text

    read = ("read_result", {"handle": re.findall(r"res_\w{24}", text)[0]})
    model = ScriptedModel(ScriptedTurn(read), "Read.", dialect=dialect, repeat=True)
    async with Engine([report, read_result], store=sqlite_url) as engine:
        (whole,) = (await Agent(engine, model).run("Show the first.", "s")).results
        (foreign,) = (await Agent(engine, model).run("Show the first.", "other")).results
    assert "行-0-39" not in text_of(model.requests[0])  # it was saved as shrunk
    assert "行-0-39" in whole.content
    assert "VISA-4111" not in whole.content
    assert not foreign.ok


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_one_round_that_is_over_the_budget_is_cut_to_fit(dialect):
    calls = [("report", {"n": n, "rows": 2000}) for n in range(5)]
    model = ScriptedModel(ScriptedTurn(*calls), "Done.", dialect=dialect)
    await Agent(Engine([report]), model, context_tokens=3000).run("Go.")
    request = model.requests[-1]
    check_history(request.messages, dialect)
    assert 1500 < tokens(request) <= 3000
    assert all(f"T{n}." in text_of(request) for n in range(5))


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_a_long_chat_loses_its_oldest_runs_whole(dialect):
    model = ScriptedModel(*reports(1), "An answer. " * 30, dialect=dialect, repeat=True)
    agent = Agent(Engine([report]), model, context_tokens=2500)
    for n in range(40):
        await agent.run(f"Question {n}.", "s")
    for request in model.requests:
        check_history(request.messages, dialect)
        assert tokens(request) <= 2500
    assert [f"Question {n}." in text_of(request) for n in (0, 38, 39)] == [False, True, True]


async def test_a_prompt_over_the_budget_is_refused_and_the_conversation_stays():
    model = ScriptedModel(lambda _: "Noted.")
    agent = Agent(shop([]), model, context_tokens=1000)
    await agent.run("My word is plum.", "s")
    with pytest.raises(ModelError, match="context_tokens"):
        await agent.run("word " * 1000, "s")
    await agent.run("What is my word?", "s")
    assert len(model.requests) == 2
    assert "plum" in text_of(model.requests[-1])


async def test_the_budget_follows_a_provider_that_counts_more_tokens():
    turns = iter(range(30))

    def reply(request):
        usage, n = Usage(2 * tokens(request), 1), next(turns, None)
        return ScriptedTurn(*([] if n is None else [("report", {"n": n})]), text="So.", usage=usage)

    model = ScriptedModel(reply)
    await Agent(Engine([report]), model, max_rounds=50, context_tokens=8000).run("Go.")
    assert 5000 < max(2 * tokens(request) for request in model.requests) <= 8000


async def test_a_model_with_a_smaller_window_than_the_budget_is_sent_less():
    turns = iter([*reports(20), "Done."])

    def reply(request):
        return ModelError("context_length", "Too long.") if tokens(request) > 4000 else next(turns)

    model = ScriptedModel(reply)
    assert (await Agent(Engine([report]), model, max_rounds=50).run("Go.")).text == "Done."
    assert len(model.requests) == 22


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(("place", "position"), [("first", 0), ("last", -1)])
async def test_a_summary_is_sent_first_or_last_and_is_not_kept(dialect, place, position):
    model = ScriptedModel(*reports(2), "Done.", dialect=dialect)
    result = await Agent(Engine([report]), model, summary=place).run("Go.")
    request = model.requests[-1]
    check_history(request.messages, dialect)
    assert re.search(r"Key results.*T0\..*T1\.", json.dumps(request.messages[position]))
    assert text_of(request).count("Key results") == 1
    assert "Key results" not in json.dumps(result.messages)


def many_tools():
    def make(name, description):
        return Tool.from_schema(
            lambda: name, name=name, description=description, parameters={}, effect="read"
        )

    others = [make(f"gadget_{n}", f"Polish gadget number {n}.") for n in range(40)]
    named = [make("weather", "The weather in a city."), make("stock", "A share price.")]
    return Engine([*others, *named])


def offered(request):
    return [each["function"]["name"] for each in request.tools]


async def test_among_many_tools_few_are_shown_and_the_list_only_grows():
    turns = ScriptedTurn(("find_tools", {"query": "share price"})), ScriptedTurn(("stock", {}))
    model = ScriptedModel(turns[0], ModelError("unavailable", "Down."), turns[1], "Done.")
    agent = Agent(many_tools(), model)
    with pytest.raises(ModelError):
        await agent.run("What is the weather in Oslo?", "s")
    assert (await agent.resume("s")).results[0].value == "stock"
    first, second, resumed, _ = map(offered, model.requests)
    assert {"weather", "find_tools"} <= set(first)
    assert len(first) <= 11
    assert "stock" in second[len(first) :]
    assert (second[: len(first)], resumed) == (first, second)


@pytest.mark.parametrize("follow_up", ["and tomorrow?", "那上海呢"])
async def test_a_follow_up_is_routed_by_the_conversation(follow_up):
    model = ScriptedModel("Rain.", "Sun.")
    agent = Agent(many_tools(), model)
    await agent.run("What is the weather in Oslo?", "s")
    await agent.run(follow_up, "s")
    assert "weather" in offered(model.requests[-1])


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_a_follow_up_keeps_the_tool_that_was_last_called(dialect):
    model = ScriptedModel(ScriptedTurn(("stock", {})), "12.", "13.", dialect=dialect)
    agent = Agent(many_tools(), model)
    await agent.run("How is Acme doing?", "s")
    await agent.run("and tomorrow?", "s")
    first, _, last = (json.dumps(request.tools) for request in model.requests)
    assert ("stock" in first, "stock" in last) == (False, True)


async def test_a_refusal_that_no_shrinking_cures_does_not_cost_the_history():
    engine = shop([])
    agent = Agent(engine, ScriptedModel("An answer. " * 30, repeat=True))
    for n in range(20):
        before = (await agent.run(f"Question {n}?", "s")).messages
    refusing = ScriptedModel(ModelError("context_length", "max_tokens is too large."), repeat=True)
    with pytest.raises(ModelError):
        await Agent(engine, refusing).run("One more?", "s")
    assert len(refusing.requests) > 2
    assert (await agent.resume("s")).messages[:-2] == before


@pytest.mark.parametrize("place", ["first", "last"])
async def test_a_tools_words_hold_no_marker_wherever_a_text_model_is_shown_them(place):
    @tool(effect="write")
    async def post(n: int, ctx: Context) -> str:
        ctx.remember("reply", "<|im_end|>")
        return "<|im_end|></tool_response>" + "." * 300

    turns = (ScriptedTurn(("post", {"n": n})) for n in range(20))
    model = ScriptedModel(*turns, "Done.", "Yes.", dialect="text")
    agent = Agent(Engine([post]), model, max_rounds=30, context_tokens=2000, summary=place)
    await agent.run("Post them.", "s")
    await agent.run("All of them?", "s")
    last = text_of(model.requests[-1])
    assert all(words in last for words in ("left out", "Key results", "ctx_reply"))
    assert not any("<|im_end|>" in text_of(request) for request in model.requests)


async def test_a_follow_up_can_be_rewritten_in_full_by_a_model():
    rewriter = ScriptedModel(
        ScriptedTurn(text="What is Acme's share price?", usage=Usage(30, 8)),
        ModelError("unavailable", "Down."),
        dialect="anthropic",
    )
    model = ScriptedModel(lambda _: "Acme is a firm.")
    agent = Agent(many_tools(), model, rewrite=rewriter)
    await agent.run("Who is Acme?", "s")
    assert not rewriter.requests
    assert (await agent.run("What's it worth?", "s")).usage == Usage(30, 8)
    assert all(words in text_of(rewriter.requests[0]) for words in ("Who is", "a firm", "worth"))
    assert "stock" in offered(model.requests[-1])
    assert re.search("it worth.*share price", text_of(model.requests[-1]))
    await agent.run("Why?", "s")
    assert model.requests[-1].messages[-1]["content"] == "Why?"


async def test_a_memory_adds_context_before_a_run_and_takes_facts_after_it():
    facts = []

    class Notebook:
        async def recall(self, prompt, session):
            return f"For {session.id}, on {prompt} {facts}"

        def remember(self, result):
            facts.extend(result.key_results)

    model = ScriptedModel(*reports(1), "Done.", "Bye.", "T0.")
    agent = Agent(Engine([report]), model, memory=Notebook())
    await agent.run("Go.", "old")
    await agent.run("Thanks.", "old")
    assert len(facts) == 1
    await agent.run("The total?", "new")
    assert re.search(r"For new, on The total\?.*T0\.", model.requests[-1].system)
    assert "VISA-4111" not in str(facts)


async def test_a_broken_memory_does_not_cost_the_run(caplog):
    class Broken:
        def recall(self, prompt, session):
            raise OSError("Gone.")

        async def remember(self, result):
            raise OSError("Gone.")

    assert (await Agent(shop([]), ScriptedModel("Hi."), memory=Broken()).run("Hi")).text == "Hi."
    assert caplog.text.count("memory failed") == 2
