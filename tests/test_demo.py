import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.gateway.support import client_for

DEMO = Path(__file__).resolve().parents[1] / "examples" / "support_desk" / "demo.py"


async def test_the_demo_pays_each_refund_once_and_ends_with_its_dashboard(tmp_path):
    (tmp_path / "toolrail-demo.db").write_text("left by an earlier run")
    ran = subprocess.run(
        [sys.executable, DEMO], cwd=tmp_path, capture_output=True, text=True, check=True
    )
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
    assert re.search(r"^get_order +3 +66\.7%.*^Fix these first", ran.stdout, re.M | re.S)

    command = [*shlex.split(ran.stdout.splitlines()[-1]), "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as dashboard:
        try:
            link = dashboard.stdout.readline().split()[1]
            async with client_for(link.partition("login")[0], headers={}) as client:
                assert (await client.get("/")).status_code == 401
                assert "list_orders" in (await client.get(link, follow_redirects=True)).text
                assert "A-1003" in (await client.get("/inbox")).text
        finally:
            dashboard.terminate()
