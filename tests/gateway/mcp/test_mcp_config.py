import json
import sys
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.gateway.mcp.support import call, line, output_of
from toolrail.cli import main

SOURCE = """
from toolrail import Engine, tool

print("loading")

@tool(effect="write")
def pay():
    return "paid"

engine = Engine([pay], store={store!r})
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / 'my "desk" 🙂').mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.delenv("TOOLRAIL_STORE", raising=False)
    return folder


def printed(*options, store=None):
    Path("till.py").write_text(SOURCE.format(store=store))
    result = CliRunner().invoke(main, ["mcp-config", "till.py", *options])
    assert result.exit_code == 0, result.output
    return result.stdout


def entry(*options, **settings):
    return json.loads(printed(*options, **settings))["mcpServers"]["till"]


async def test_the_entry_works_from_another_folder(folder, tmp_path):
    server = entry()
    assert not (folder / "toolrail.db").exists()
    (tmp_path / "click.py").write_text("raise SystemExit('the wrong module')")
    command = (server["command"], *server["args"])
    _, out, err = await output_of(*command, input=line(call("pay")), cwd=tmp_path)
    assert json.loads(out)["result"]["structuredContent"] == {"result": "paid"}, err
    assert (folder / "toolrail.db").exists()


def test_each_client_gets_the_same_server_in_its_own_form():
    server = entry("--search")
    assert "--search" in server["args"]
    assert entry("--search", "--client", "cursor") == server
    vscode = json.loads(printed("--search", "--client", "vscode"))
    assert vscode == {"servers": {"till": {"type": "stdio", **server}}}
    codex = tomllib.loads(printed("--search", "--client", "codex", "--name", "a.b"))
    assert codex == {"mcp_servers": {"a.b": server}}


def test_a_files_own_store_is_kept(folder):
    assert entry(store="sqlite:///own.db")["args"][-1] == f"sqlite:///{folder}/own.db"
    assert "--store" not in entry(store="postgresql://ann:secret@localhost/desk")["args"]
    assert entry("--store", "sqlite:///b.db", store="sqlite:///a.db")["args"][-1].endswith("/b.db")


def test_a_broken_source_is_reported_at_once():
    result = CliRunner().invoke(main, ["mcp-config", "missing.py"])
    assert (result.exit_code, result.stdout) == (2, "")
    assert "missing.py" in result.stderr
