import pytest

from benchmarks.gauntlet.scenarios import ROOT, SCENARIOS, death_after_paying, verdict

# The process that dies does not stream, and each one has a framework to import.
CASES = [
    pytest.param(title, stream, id=f"{run.__name__}{'-streamed' * stream}")
    for title, run in SCENARIOS.items()
    for stream in ([False] if run is death_after_paying else [False, True])
]


@pytest.mark.parametrize(("title", "stream"), CASES)
async def test_a_scenario_is_safe_with_toolrail(framework, title, stream):
    assert await verdict(title, framework, True, stream) is None


async def test_the_scenarios_tell_harm_from_safety(framework):
    assert await verdict("Same refund twice in one turn", framework, False, False) == "pays twice"


def test_the_manual_has_a_row_for_each_scenario():
    manual = (ROOT / "docs" / "frameworks.md").read_text(encoding="utf-8")
    rows = [line for line in manual.splitlines() if line.endswith("| safe in all |")]
    assert [row.split(" | ")[0].removeprefix("| ") for row in rows] == list(SCENARIOS)
