import asyncio
import os
from pathlib import Path

import jsonschema_rs
import pytest
from openapi_spec_validator import validate
from pydantic import BaseModel

from tests.gateway.support import make_key, operator_key, serving
from tests.support import said
from toolrail import Engine, tool

SCHEMATHESIS = Path(__file__).parents[2] / ".venv-schemathesis/bin/schemathesis"


class Part(BaseModel):
    default: list["Part"] = []


@tool(effect="pure")
def count(part: Part) -> int:
    """Count the parts."""
    return 1 + sum(map(count, part.default))


async def test_the_document_is_valid_and_has_only_the_callers_tools(shop):
    async with serving([*shop.tools(), count]) as client:
        document = (await client.get("/openapi.json")).json()
        bobs = await client.get("/openapi.json", headers=await make_key(client.engine, "bob"))
    validate(document)
    assert "/v1/tools/pay" in document["paths"]
    assert "invoice" not in bobs.text
    arguments = jsonschema_rs.validator_for({**document, "$ref": "#/components/schemas/tool.count"})
    assert arguments.is_valid({"part": {"default": [{"default": []}]}})
    assert not arguments.is_valid({"part": {"default": [{"default": 1}]}})


async def test_schemathesis_finds_no_5xx_and_no_undocumented_answer(shop, sqlite_url, tmp_path):
    if not SCHEMATHESIS.exists():
        pytest.skip("Schemathesis is not installed. Run: make .venv-schemathesis/ready")
    async with serving(Engine([*shop.tools(), count], sqlite_url)) as client:
        turn = said(("ship", {"order": "lost"}), ("refund", {"amount": 1}))
        await client.post("/v1/sessions/s/turns", json=turn)
        key = await operator_key(client.engine, "olga", "money")
        checks = "not_a_server_error,response_schema_conformance,content_type_conformance"
        run = await asyncio.create_subprocess_exec(
            *(SCHEMATHESIS, "run", str(client.base_url.join("/openapi.json")), "--no-color"),
            *("--header", f"Authorization: {key['Authorization']}", "--checks", checks),
            *("--exclude-path-regex", "/events$"),  # which never end
            *("--phases", "coverage,fuzzing", "--seed", "1", "--suppress-health-check", "all"),
            *("--max-examples", os.environ.get("TOOLRAIL_TEST_EXAMPLES", "5")),
            *("--request-timeout", "60"),
            cwd=tmp_path,
            stdout=asyncio.subprocess.PIPE,
        )
        output = (await run.communicate())[0].decode()
    print(output)
    assert run.returncode == 0
    assert shop.paid, "It should have reached the tools."
