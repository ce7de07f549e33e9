"""Six publishers' documents."""

import pytest

from tests import corpus
from tests.sources.openapi.samples import sample
from tests.sources.openapi.support import judge
from toolrail import Engine, load
from toolrail.sources import documents

OPERATIONS = {
    "museum.yaml": 8,
    "petstore.yaml": 19,
    "adyen-transfers.json": 12,
    "discord.json": 242,
    "twilio-api.yaml": 197,
    "openai.yaml": 288,
}
SAMPLED = 80


@pytest.mark.parametrize("name", OPERATIONS)
async def test_every_operation_becomes_a_tool_that_exports_and_sends_valid_requests(name, server):
    path = corpus.path(f"openapi/{name}")
    tools, data = load(path, server.url), documents.read(path)
    assert (len(tools), tools.skipped) == (OPERATIONS[name], [])
    complaints, judged = judge(data, server), []
    async with Engine(tools) as engine:
        for strict in (False, True):
            for dialect in ("openai-chat", "openai-responses", "anthropic"):
                assert len(engine.schemas(dialect, strict=strict)) == len(tools)
            (gemini,) = engine.schemas("gemini", strict=strict)
            assert len(*gemini.values()) == len(tools)
        chosen = tools[:: 1 + len(tools) // SAMPLED]
        for tool in chosen:
            for optional in (False, True):
                if (await engine.call(tool.name, sample(tool.parameters, optional))).ok:
                    judged.append((tool.name, server.requests[-1]))
    assert len(judged) > 0.95 * 2 * len(chosen)
    # In 3.1, openapi-core reads a file part as bytes and then finds that it is not a string.
    readable = [pair for pair in judged if "multipart" not in pair[1].headers.get_content_type()]
    assert {tool: found for tool, seen in readable if (found := complaints(seen))} == {}
