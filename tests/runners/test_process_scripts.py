"""Process tools in whole programs: where their code is found, and how their workers end."""

import asyncio
import json
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.runners.process_support import gate, variant
from toolrail import Engine
from toolrail.testing import FakeClock, ScriptedTurn

TOOLS = """
import os, sys
from pydantic import BaseModel
from toolrail import Engine, tool

class Box(BaseModel):
    side: int

@tool(effect="pure", run="process")
def grow(box: Box) -> Box:
    return Box(side=box.side + 1)

@tool(effect="pure", run="process")
def pid() -> int:
    return os.getpid()

@tool(effect="write")
def pay() -> None:
    print("paid", file=sys.stderr)

engine = Engine([grow, pid, pay])
"""
GUARD = 'if __name__ == "__main__":'


def python(folder, *arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def run_script(folder, text):
    (folder / "app.py").write_text(text)
    return python(folder, "app.py")


def test_a_script_works_and_goes_on_working_after_a_fork(tmp_path):
    program = f"""{TOOLS}{GUARD}
    print(type(engine.call_sync("grow", {{"box": {{"side": 1}}}}).value) is Box, flush=True)
    worker = engine.call_sync("pid").value
    if not os.fork():
        print(engine.call_sync("pid").value not in (None, worker))
        sys.exit()
    os.wait()
    print(engine.call_sync("pid").value == worker)
    """
    assert run_script(tmp_path, program).stdout.split() == ["True"] * 3


def test_a_script_with_no_guard_is_refused(tmp_path):
    ran = run_script(tmp_path, TOOLS + 'engine.call_sync("pid")')
    assert "DefinitionError" in ran.stderr
    assert GUARD in ran.stderr


def test_a_script_needs_no_guard_for_imported_tools(tmp_path):
    (tmp_path / "shapes.py").write_text(TOOLS)
    calls = (
        'from shapes import engine; print(engine.call_sync("pay").ok, engine.call_sync("pid").ok)'
    )
    ran = run_script(tmp_path, calls)
    assert (ran.stdout, ran.stderr) == ("True True\n", "paid\n")


def test_calls_outside_the_guard_are_never_repeated(tmp_path):
    calls = 'engine.call_sync("pay"); print(engine.call_sync("pid").content)'
    ran = run_script(tmp_path, f"{TOOLS}{calls}\n{GUARD} pass")
    assert "did not run" in ran.stdout
    assert ran.stderr.count("paid") == 1
    assert GUARD in ran.stderr


def test_an_interactive_tool_is_refused(tmp_path):
    assert "Move it to a module" in python(tmp_path, "-c", TOOLS).stderr


async def test_a_file_that_was_loaded_by_path_works(tmp_path):
    (tmp_path / "by-path.py").write_text(TOOLS)
    names = runpy.run_path(str(tmp_path / "by-path.py"))
    async with names["engine"] as engine:
        assert (await engine.call("grow", {"box": {"side": 1}})).value == names["Box"](side=2)


def test_replay_runs_process_tools(tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source/sibling.py").write_text("print('imported')")
    (tmp_path / "source/json.py").write_text(f"import sibling{TOOLS}")
    script = ScriptedTurn(("grow", {"box": {"side": 1}}))
    (tmp_path / "turn.json").write_text(json.dumps(script.body()))
    ran = python(tmp_path, "-m", "toolrail.cli", "replay", "turn.json", "--tools=source/json.py")
    assert '{"side":2}' in ran.stdout
    assert "imported" not in ran.stdout


async def test_imports_are_bounded_but_not_on_the_tools_time(tmp_path):
    async with gate() as (address, connections):
        (tmp_path / "slow.py").write_text(
            f"import os, socket\nif os.getpid() != {os.getpid()}:\n"
            f"    s = socket.socket(socket.AF_UNIX); s.connect({address!r}); s.recv(1)\n"
            "def pay() -> None: ..."
        )
        pay = runpy.run_path(str(tmp_path / "slow.py"))["pay"]
        clock = FakeClock()
        async with Engine([variant(pay, "write", timeout=1)], clock=clock) as engine:
            call = asyncio.create_task(engine.call("pay"))
            reader, _ = await connections.get()
            await clock.advance(59)
            assert not call.done()
            await clock.advance(1)
            assert (await call).content.startswith("Error (failed): pay did not run")
            assert await reader.read() == b""


@pytest.mark.parametrize("stopped", [False, True])
async def test_workers_die_with_a_killed_parent(stopped):
    async with gate() as (address, connections):
        program = (
            "from tests.runners.process_support import *\n"
            "engine = Engine([variant(hold, timeout=100)])\n"
            "engine.subscribe(lambda e: isinstance(e, Progress) and print(e.message, flush=True))\n"
            f"engine.call_sync('hold', {{'gate': {address!r}}})"
        )
        command, root = [sys.executable, "-c", program], Path(__file__).parents[2]
        with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE) as parent:
            reader, _ = await connections.get()
            worker = int(parent.stdout.readline())
            if stopped:
                os.killpg(worker, signal.SIGSTOP)
            parent.kill()
        assert await reader.read() == b""
