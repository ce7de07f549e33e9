"""Recorded traffic and real tool definitions, from end to end through the public interface."""

import asyncio
import json

import pytest

from tests import corpus
from tests.support import said
from toolrail import Engine, Tool

DIALECTS = ["openai-chat", "openai-responses", "anthropic", "gemini"]


def echo(name, ran, parameters=None, **options):
    async def handler(**arguments):
        ran.append(arguments)
        return arguments

    schema = parameters or {"type": "object"}
    return Tool.from_schema(handler, name=name, parameters=schema, effect="read", **options)


def exact(value):
    """Tells true from 1, which == does not."""
    return json.dumps(value, sort_keys=True)


async def live(events):
    for event in events:
        yield event
        for _ in range(3):  # in which a read that starts early gets to run
            await asyncio.sleep(0)


async def respond(case, form, calls, ran):
    engine = Engine([echo(name, ran) for name in {call["name"] for call in calls if call["name"]}])
    return await engine.session().respond(case.get("response") or form(case["events"]))


@pytest.mark.parametrize("form", [list, live, iter])
async def test_recorded_calls_run_and_broken_ones_do_not(form):
    for case in corpus.rows("wire/calls.jsonl"):
        ran = []
        turn = await respond(case, form, case["expect"] + case["broken"], ran)
        good = [result for result in turn.results if result.ok]
        expected = [(call["name"], exact(call["arguments"])) for call in case["expect"]]
        assert [(result.name, exact(result.value)) for result in good] == expected, case["id"]
        assert (len(ran), len(turn.results) - len(good)) == (len(good), len(case["broken"]))
        json.dumps(turn.messages)


@pytest.mark.parametrize("form", [list, live])
async def test_faulty_streams(form):
    for case in corpus.rows("quirks/streams.jsonl"):
        turn = await respond(case, form, case["expect"], [])
        expected = [(call["name"], exact(call.get("arguments"))) for call in case["expect"]]
        assert [(r.name, exact(r.value)) for r in turn.results] == expected, case["id"]


async def test_faulty_arguments():
    for case in corpus.rows("quirks/arguments.jsonl"):
        ran = []
        await Engine([echo("t", ran, case["schema"])]).session().respond(said(("t", case["raw"])))
        expected = [case["expect"]["arguments"]] if "arguments" in case["expect"] else []
        assert exact(ran) == exact(expected), case["id"]


async def test_real_tools_export_and_their_calls_run_unchanged():
    rows = corpus.rows("bfcl/tools.jsonl")
    engine = Engine(
        [echo(row["name"], [], row["parameters"], description=row["description"]) for row in rows]
    )
    for dialect in DIALECTS:
        exported = engine.schemas(dialect)
        assert len(exported[0].get("functionDeclarations", exported)) == len(rows)
    offered = [schema["name"] for schema in engine.schemas("anthropic")]
    wire_name = dict(zip(engine.tools, offered, strict=True))
    session = engine.session()
    for call in corpus.rows("bfcl/calls.jsonl"):
        turn = await session.respond(said((wire_name[call["tool"]], call["arguments"])))
        (result,) = turn.results
        assert (result.name, result.repairs) == (call["tool"], ())
        assert exact(result.value) == exact(call["arguments"])
