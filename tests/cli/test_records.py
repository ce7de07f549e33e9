import csv
import io
import json

import pytest

from tests.observe.watching import answer, weather
from tests.support import said
from toolrail import Engine, tool
from toolrail.cli import tail

FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =A1", "a;=A1"]


@pytest.fixture
def recorded(sqlite_url, monkeypatch):
    monkeypatch.setenv("TOOLRAIL_STORE", sqlite_url)
    with Engine([weather], sqlite_url) as engine:
        session = engine.session("chat")
        with session.trace("Oslo?\x1b[2J") as run:
            session.schemas("openai-chat")
            session.respond_sync(said(("weather", {"city": "Oslo"})))
            session.respond_sync(said(("weather", {"days": 1}), ("x\x1b[2J", "\x07")))
            session.respond_sync(answer("Light rain, wind 14."))
    return run.id


def test_the_json_report(toolrail, recorded, sqlite_url):
    counts = json.loads(toolrail("report", "--store", sqlite_url, "--json").output)["tools"][
        "weather"
    ]
    assert (counts["calls"], counts["ok"]) == (2, 1)
    assert (counts["errors"], counts["invalid_fields"]) == ({"invalid_arguments": 1}, {"city": 1})
    assert 0 < counts["p50_ms"] <= counts["p95_ms"] <= counts["p99_ms"]


def test_the_printed_report(toolrail, recorded):
    output = toolrail("report", "--since", "1h").output
    assert output.splitlines()[1].split()[:3] == ["weather", "2", "50.0%"]
    for part in (
        "weather: city, in 1 call",
        f"toolrail trace {recorded}",
        "heuristic",
        r"x\x1b[2J",
    ):
        assert part in output
    assert (
        toolrail("report", "--until", "2001-01-01").output
        == "No calls have been recorded in that time.\n"
    )


def test_formulas_stay_text(toolrail, sqlite_url):
    with Engine([tool(lambda: 1, name=name) for name in FORMULAS], sqlite_url) as engine:
        for name in FORMULAS:
            engine.call_sync(name)
    rows = list(
        csv.DictReader(io.StringIO(toolrail("report", "--store", sqlite_url, "--csv").output))
    )
    assert {row["tool"] for row in rows} == {*(f"'{name}" for name in FORMULAS[:-1]), "a;'=A1"}
    assert {row["calls"] for row in rows} == {"1"}


def test_a_trace(toolrail, recorded):
    output = toolrail("trace", recorded).output
    for part in (
        r"Request: Oslo?\x1b[2J",
        "offered: weather",
        "stage: validate; at fault: arguments",
        "Light rain <- weather sky",
        "From no result: 14",
        "heuristic",
    ):
        assert part in output
    assert output.replace("\n", "").isprintable()
    assert len(json.loads(toolrail("trace", recorded, "--json").output)["rounds"]) == 3


def test_tail_shows_the_latest_and_then_follows(toolrail, recorded, sqlite_url, monkeypatch):
    class Pauses:
        """Calls are made in the first, and the second is interrupted."""

        over = False

        def sleep(self, _):
            if self.over:
                raise KeyboardInterrupt
            self.over = True
            with Engine([weather], sqlite_url) as engine:
                engine.call_sync("weather", {"city": "Bergen"})
                engine.call_sync("weather", {"city": 3.5})

    monkeypatch.setattr(tail, "time", Pauses())
    result = toolrail("tail", "--code", "ok", "--json")
    cities = [
        json.loads(json.loads(line)["arguments"])["city"] for line in result.output.splitlines()
    ]
    assert (result.exit_code, cities) == (0, ["Oslo", "Bergen"])
    lines = toolrail("tail", "--no-follow", "--session", "chat", "-n", 2).output.splitlines()
    assert [line.split()[1] for line in lines] == [recorded] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["report", "--store", "sqlite:///typo.db"], "There is no store at"),
        (["report", "--since", "lately"], "15m, 2h or 7d"),
        (["report", "--since", "1h", "--until", "2h"], "must be before"),
        (["report", "--json", "--csv"], "not both"),
        (["trace", "nothing"], "No trace has the id nothing"),
    ],
)
def test_mistakes_are_named(toolrail, recorded, arguments, message):
    result = toolrail(*arguments)
    assert result.exit_code != 0
    assert message in result.output
