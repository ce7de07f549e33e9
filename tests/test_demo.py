import re
import subprocess
import sys
from pathlib import Path

DEMO = Path(__file__).resolve().parents[1] / "examples" / "support_desk" / "demo.py"


def test_the_demo_shows_its_faults_and_pays_each_refund_once():
    ran = subprocess.run([sys.executable, DEMO], capture_output=True, text=True, check=True)
    for status in ("repaired", "truncated", "outcome_unknown", "replayed", "pending_approval"):
        assert status in ran.stdout
    assert re.findall("refunds paid: (.*)", ran.stdout) == [
        "A-1001 49.90",
        "A-1001 49.90, A-1002 389",
    ]
    assert "order: A-1003 open" in ran.stdout
    steps = re.findall(r"\(step_\w+\) +(\w+)", ran.stdout)
    assert steps == ["ok", "ok", "failed", "dependency_failed"]
    assert "no such table" not in ran.stdout + ran.stderr
