"""A quick sample of the crashes and races. They fork, so they get a process without threads."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and SIGKILL")


def run(module, url, *options):
    done = subprocess.run(
        [sys.executable, "-m", f"payments.{module}", "--store", url, *options],
        cwd=Path(__file__).parents[2] / "benchmarks",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    (found,) = json.loads(done.stdout).values()
    return found


def test_no_kill_breaks_an_invariant(durable_url):
    found = run("crashes", durable_url, "--kills", "40")
    assert found["breaches"] == []
    assert found["kills"] >= 40
    assert min(found["kill_points"].values()) > 20


def test_eight_processes_pay_once(durable_url):
    races = {name: race for name, (race,) in run("races", durable_url).items()}
    rollback = races.pop("rollback")
    assert races == {
        "turn": {"effects": ["pay A", "pay B"], "told": {"1, 2": 8}},
        "approval": {"effects": ["pay A"], "told": {"1": 8}},
        "once": {"effects": ["pay A"], "told": {"1": 1, "duplicate": 7}},
    }
    assert rollback["effects"] == ["pay A", "pay B", "undo B", "undo A"]
    # One that lags finds the first write undone, and skips the call that failed.
    assert all(told.startswith("cancelled, cancelled, ") for told in rollback["told"])
