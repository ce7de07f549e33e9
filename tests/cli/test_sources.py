import json
import sys
from pathlib import Path

import pytest

from toolrail.cli.sources import SourceError, load_engine

TOOLS = """
from toolrail import Engine, tool

@tool
def first() -> None: ...

@tool
def second() -> None: ...
"""


def load(text, name="source.py"):
    Path(name).write_text(text)
    return load_engine(Path(name))


@pytest.mark.parametrize(
    ("more", "names"),
    [
        ("alias = first", ["first", "second"]),
        ("more = [tool(lambda: 1, name='third')]", ["first", "second", "third"]),
        ("app = Engine([second])", ["second"]),
        ("other = Engine([second]); engine = Engine([first])", ["first"]),
        ("if __name__ == '__main__': engine = Engine([])", ["first", "second"]),
    ],
)
def test_the_engine_comes_before_the_tools(more, names):
    assert list(load(TOOLS + more).tools) == names


def test_siblings_can_be_imported_and_no_module_is_displaced():
    Path("sibling.py").write_text(TOOLS)
    assert list(load("from sibling import first", "json.py").tools) == ["first"]
    assert sys.modules["json"] is json


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1", "no Engine and no tools"),
        (TOOLS + "a = Engine([]); b = Engine([])", r"several engines \(a, b\)"),
        ("\nimport absent_module", "source.py:2: ModuleNotFoundError"),
        ("def (", r"SyntaxError: .*line 1"),
        ("raise SystemExit", "source.py:1: it exits"),
        (TOOLS + "Engine([first, first])", "source.py:9: Two tools"),
    ],
)
def test_a_faulty_source_is_explained(text, message):
    with pytest.raises(SourceError, match=message):
        load(text)


def test_a_missing_source_is_named():
    with pytest.raises(SourceError, match="no file or folder absent"):
        load_engine("absent")


def test_only_a_call_needs_to_know_the_server(toolrail):
    Path("api.yaml").write_text("{openapi: 3.1.0, paths: {/pets: {get: {operationId: pets}}}}")
    for command in (["list"], ["schemas"], ["lint"], ["diff", "api.yaml"]):
        assert toolrail(*command, "api.yaml").exit_code == 0
    refused = toolrail("call", "api.yaml", "pets")
    assert refused.exit_code == 2 and "Pass base_url" in refused.output
