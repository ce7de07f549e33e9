"""The example's suite, on a copy that is broken on purpose."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from toolrail.observe import Records

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "support_desk"
TOOLS = ("--tools", "staging.py")


@pytest.fixture
def edit(folder, monkeypatch):
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__py*"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def edit(name, old, new):
        text = (folder / name).read_text()
        assert old in text
        (folder / name).write_text(text.replace(old, new))
        sys.modules.pop("desk", None)

    edit("desk.py", "CARRIER_SECONDS = 0.9", "CARRIER_SECONDS = 0")
    return edit


def test_it_passes(edit, toolrail):
    ran = toolrail("eval", "suite.yaml", *TOOLS)
    assert (ran.exit_code, "36 of 36 cases passed" in ran.stdout) == (0, True)


@pytest.mark.parametrize(
    ("file", "old", "new", "case", "field"),
    [
        ("desk.py", "total, status FROM", "total FROM", "an order's status", "result.status"),
        ("desk.py", "id = ? AND customer", "id = ? OR customer", "stays hidden", "order.error"),
        ("desk.py", '"shipped", "deliv', '"sent", "deliv', "next round", "arguments.status"),
        ("desk.py", '"days_late": 6', '"late": 6', "a late parcel", "result.days_late"),
        ("desk.py", "> 100", "> 1000", "waits for approval", "refund.error"),
        ("desk.py", 'scopes={"refunds"},', "", "needs its scope", "refund.error"),
        ("desk.py", "item(sku: str)", "item(code: str)", "is reserved", "arguments.sku"),
        ("carrier.yaml", "[price, days]", "[price, days, vat]", "of a return", "result.vat"),
        ("carrier.yaml", "[DE, FR, GB]", "[FR, GB]", "of a return", "arguments.country"),
        ("carrier.yaml", "maximum: 30, ", "", "too heavy", "quote_return.error"),
        ("carrier.yaml", 'once: "{order_id}"', "timeout: 9s", "one pickup", "book_pickup.error"),
    ],
)
def test_it_names_what_is_broken(edit, toolrail, file, old, new, case, field):
    edit(file, old, new)
    ran = toolrail("eval", "suite.yaml", *TOOLS)
    failures = [part for part in ran.stdout.split("\n\n") if case in part]
    assert ran.exit_code == 1
    assert any(part.startswith("FAILED") and f"{field}: " in part for part in failures), ran.stdout


def test_a_failure_in_the_demo_becomes_a_test_that_passes_once_it_is_fixed(edit, toolrail):
    subprocess.run([sys.executable, "demo.py"], capture_output=True, check=True)
    store = "sqlite:///toolrail-demo.db"
    (failure,) = Records(store).search(tool="loyalty_points")
    assert toolrail("eval", "add", failure["trace_id"], "--store", store).exit_code == 0
    ran = toolrail("eval", "recorded.yaml", *TOOLS)
    assert (ran.exit_code, "loyalty_points.error: expected success" in ran.stdout) == (1, True)
    edit("desk.py", "FROM loyalty", "FROM customers")
    assert toolrail("eval", "recorded.yaml", *TOOLS).exit_code == 0
    assert toolrail("eval", "add", "0" * 32, "--store", store).exit_code == 1
