import re

import pytest

from benchmarks.gauntlet import scenarios
from benchmarks.gauntlet.drivers import FRAMEWORKS
from benchmarks.gauntlet.scenarios import ROOT, SCENARIOS, verdict

MANUAL = (ROOT / "docs" / "frameworks.md").read_text(encoding="utf-8")
ROWS = re.findall(r"^\| (.+?) \| (.+) \| safe in all \|$", MANUAL, re.MULTILINE)
# Streaming changes how calls arrive and how a run pauses. `make gauntlet` streams the rest too.
STREAMED = (scenarios.cut_off, scenarios.hidden_tool, scenarios.resumed_at_once)
CASES = [
    pytest.param(title, stream, id=f"{run.__name__}{'-streamed' * stream}")
    for title, run in SCENARIOS.items()
    for stream in ([False, True] if run in STREAMED else [False])
]


@pytest.mark.parametrize(("title", "stream"), CASES)
async def test_a_scenario_is_safe_with_toolrail(framework, title, stream):
    assert await verdict(title, framework, True, stream) is None


@pytest.mark.parametrize("title", SCENARIOS)
async def test_a_scenario_shows_the_harm_that_the_manual_reports(title):
    cells = zip(FRAMEWORKS, dict(ROWS)[title].split(" | "), strict=True)
    framework, harm = next(cell for cell in cells if not re.search("safe|run aborts|;", cell[1]))
    assert await verdict(title, framework, False, False) == harm


def test_the_manual_has_a_row_for_each_scenario():
    assert [title for title, _ in ROWS] == list(SCENARIOS)
