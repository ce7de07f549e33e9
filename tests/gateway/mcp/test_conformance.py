"""The official conformance suite, against the whole gateway."""

import json
import re
from datetime import date
from fnmatch import fnmatch

import pytest
import yaml

from tests.gateway.mcp.conformance_tools import TOOLS
from tests.gateway.mcp.support import HERE, MODERN, OLDER, TOKEN, node, on_loopback, output_of
from toolrail import Engine
from toolrail.gateway.app import Gateway

SUITE = HERE / "node_modules/@modelcontextprotocol/conformance/dist/index.js"


def with_token(app):
    """The suite cannot send one."""

    async def authorised(scope, receive, send):
        scope["headers"].append((b"authorization", f"Bearer {TOKEN}".encode()))
        await app(scope, receive, send)

    return authorised


def checks_in(folder):
    """The status of each check, by "scenario/check"."""
    return [
        (
            re.sub(r"^server-|-\d{4}-\d\d-\d\dT.*", "", report.parent.name) + "/" + c["id"],
            c["status"],
        )
        for report in folder.glob("*/checks.json")
        for c in json.loads(report.read_text())
    ]


def is_under(check, entry):
    return fnmatch(check, entry if "/" in entry else f"{entry}/*")


@pytest.mark.parametrize("revision", [MODERN, OLDER])
async def test_only_what_is_no_part_of_a_tools_server_fails(revision, tmp_path):
    command = [node(), SUITE, "server", "--requirements", revision, "--output-dir", tmp_path]
    gateway = Gateway(Engine(TOOLS), token=TOKEN)
    async with gateway, on_loopback(with_token(gateway)) as port:
        _, out, err = await output_of(*command, "--url", f"http://127.0.0.1:{port}/mcp")
    checks = checks_in(tmp_path)
    required = yaml.safe_load((SUITE.parents[1] / f"requirements/{revision}.yaml").read_text())
    assert set(required["server"]) <= {check.partition("/")[0] for check, _ in checks}, out + err
    groups = yaml.safe_load((HERE / "expected_failures.yaml").read_text())
    expected = [entry for group in groups for entry in group.get(date.fromisoformat(revision), ())]
    failed = [check for check, status in checks if status in ("FAILURE", "WARNING")]
    assert [check for check in failed if not any(is_under(check, e) for e in expected)] == []
    assert [e for e in expected if not any(is_under(check, e) for check in failed)] == []
