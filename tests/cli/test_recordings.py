import json

import pytest

from tests import corpus
from toolrail.cli.recordings import Recorded, turns
from toolrail.cli.records import Problem
from toolrail.testing import ScriptedTurn

DIALECTS = ["openai-chat", "openai-responses", "anthropic", "gemini"]
SCRIPTS = [ScriptedTurn(("tide", {"port": port}), text="Looking.") for port in ("Oban", "Tromsø")]


def lines(objects):
    return "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in objects)


def sse(events, gap="\n\n"):
    return "".join(f"event: e\ndata: {json.dumps(event)}{gap}" for event in events)


def responses(text):
    found = list(turns(text if isinstance(text, bytes) else text.encode()))
    assert not [item for item in found if isinstance(item, Problem)]
    return [item.response for item in found]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "save",
    [
        lines,
        json.dumps,
        lambda bodies: json.dumps(bodies, indent=2),
        lambda bodies: "".join(json.dumps(body, indent=2) for body in bodies),
        lambda bodies: lines({"id": 1, "response": body} for body in bodies),
        lambda bodies: lines({"response": {"status_code": 200, "body": b}} for b in bodies),
        lambda bodies: lines(bodies).replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        lambda bodies: lines(bodies).encode("utf-16"),
    ],
)
def test_bodies_are_found_however_they_were_saved(save, dialect):
    bodies = [script.body(dialect) for script in SCRIPTS]
    # A Gemini body is also a stream of one event.
    assert responses(save(bodies)) in (bodies, [[body] for body in bodies])


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "save",
    [
        lambda streams: "".join(map(lines, streams)),
        lambda streams: "".join(map(sse, streams)),
        lambda streams: "".join(sse(stream, gap="\n") for stream in streams),
        lambda streams: "".join(f"HTTP/2 200\n\n: hi\n\n{sse(s)}data: [DONE]\n\n" for s in streams),
        lambda streams: lines({"events": stream} for stream in streams),
        lines,
        json.dumps,
    ],
)
def test_streams_are_kept_apart(save, dialect):
    streams = [script.events(dialect) for script in (*SCRIPTS, SCRIPTS[1])]
    assert responses(save(streams)) == streams


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_stream_that_stops_short_does_not_swallow_the_next(dialect):
    streams = [SCRIPTS[0].events(dialect)[:2], SCRIPTS[1].events(dialect)]
    assert responses("".join(map(lines, streams))) == streams


@pytest.mark.parametrize("name", ["wire/calls.jsonl", "quirks/streams.jsonl"])
def test_no_recorded_stream_is_split(name):
    streams = {row["id"]: row["events"] for row in corpus.rows(name) if "events" in row}
    assert [id for id, events in streams.items() if responses(lines(events)) != [events]] == []


def test_recorded_streams_are_told_apart_with_nothing_between_them():
    streams = [row["events"] for row in corpus.rows("wire/calls.jsonl") if "events" in row]
    assert len(responses("".join(map(lines, streams)))) == len(streams)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"choices": [', "not valid JSON"),
        (b'{"choices": "cut', "Unterminated string"),
        (b"Recorded on Monday", "not valid JSON"),
        (b"42", "expected a JSON object"),
        (b'{"text": "Troms\xf8"}', "not UTF-8"),
        (b'{"a":' * 100_000, "nested too deeply"),
    ],
    ids=range(6),
)
def test_a_bad_line_is_named_and_spares_the_rest(bad, cause):
    body = SCRIPTS[0].body()
    good = lines([body]).encode()
    first, problem, last = turns(good + bad + b"\n" + good)
    assert (first, last) == (Recorded(1, body), Recorded(3, body))
    assert problem.line == 2
    assert cause in problem.cause


def test_a_fault_in_an_indented_array_is_placed_on_its_line():
    text = json.dumps([script.body() for script in SCRIPTS], indent=2)
    problem, turn = turns(text.replace('"created":', "created:", 1).encode())
    assert (problem.line, turn.response) == (5, SCRIPTS[1].body())


@pytest.mark.parametrize("save", [lines, sse])
def test_a_stream_breaks_off_at_a_bad_line(save):
    events, following = (script.events() for script in SCRIPTS)
    text = save(events[:5]) + save(events[5:6]).replace("{", "{{", 1) + save(events[6:] + following)
    problem, damaged, intact = turns(text.encode())
    error = {"error": {"message": f"Line {problem.line} is unreadable."}}
    assert (damaged.response, intact.response) == ([*events[:5], error], following)
