import json
from pathlib import Path

import pytest

from tests import corpus

CONTRACT = """
name: stock
version: %s
effect: read
parameters: {item: {type: string, enum: [%s], required: true}}
http: {method: GET, url: "https://shop.example/stock"}
"""


@pytest.fixture(autouse=True)
def contracts(folder):
    Path("old.yaml").write_text(CONTRACT % ("1.0.0", "tea"))
    Path("new.yaml").write_text(CONTRACT % ("1.1.0", "tea, rice"))


def test_a_compatible_change(toolrail):
    result = toolrail("diff", "old.yaml", "new.yaml")
    assert result.exit_code == 0
    assert result.stdout.splitlines() == [
        "stock 1.0.0 -> 1.1.0",
        '  compatible: parameter item can now be "rice"',
        "1 change, 0 breaking",
    ]


def test_a_breaking_change_as_json(toolrail):
    result = toolrail("diff", "new.yaml", "old.yaml", "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["ok"]) == (1, False)
    assert report["changes"][0] == {
        "tool": "stock 1.1.0 -> 1.0.0",
        "breaking": True,
        "message": 'parameter item can no longer be "rice"',
    }


def test_sources_of_different_kinds(toolrail):
    Path("tools.py").write_text(
        "from toolrail import tool\n@tool(effect='read')\ndef stock(item: str): ..."
    )
    assert toolrail("diff", "old.yaml", "tools.py").exit_code == 0
    result = toolrail("diff", "tools.py", corpus.path("openapi/museum.yaml"))
    assert result.exit_code == 1 and "breaking: the tool was removed" in result.stdout


def test_a_source_that_does_not_load(toolrail):
    Path("new.yaml").write_text("name: stock")
    result = toolrail("diff", "old.yaml", "new.yaml")
    assert result.exit_code == 2 and "new.yaml:1" in result.stderr
