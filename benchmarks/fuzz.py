"""Coverage-guided fuzzing of the parsers that read a model's text or a user's file.

    pip install atheris
    python benchmarks/fuzz.py {repair,text,streams,plans,contracts} [--seconds N]

A parser may refuse its input, but only in its documented way, and must keep the properties that
its target asserts. Prints the first input for each distinct failure, and exits 1 if there is any.
"""

import argparse
import asyncio
import copy
import json
import logging
import os
import random
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import atheris

with atheris.instrument_imports(include=["toolrail"]):
    from toolrail import DefinitionError, Engine, Limits, dialects, load, run_plan, tool
    from toolrail.arguments import parse, repair  # noqa: F401
    from toolrail.builtins.plans import running  # noqa: F401
    from toolrail.core.errors import Refusal
    from toolrail.dialects import anthropic, gemini, openai_chat, openai_responses  # noqa: F401
    from toolrail.dialects import text as text_dialect  # noqa: F401
    from toolrail.engine import session  # noqa: F401
    from toolrail.sources import loading  # noqa: F401
    from toolrail.testing import ScriptedTurn

LIMITS = Limits()
PROVIDERS = ("openai-chat", "openai-responses", "anthropic", "gemini")
ODD_VALUES = [None, True, 0, -1, 1.5, 10**30, "", "x", "\ud83d", "{", [], [None], [[]], {}, {"": 0}]
TURN = ScriptedTurn(
    ("echo", {"value": [1, "a}"]}), ("echo", {"value": {}}), text="Hi", reasoning="Hm"
)
CONTRACT = """\
name: get_weather
description: Get the weather.
version: 1.0.0
effect: read
scopes: [weather]
parameters:
  city: &city {type: string, enum: [a, b], required: true, aliases: {c: a}}
  days: {type: integer, minimum: 1, default: 3}
  tags: {type: array, items: {type: string, pattern: "^a+$"}}
output_schema: {type: object, properties: {degrees: {type: number, maximum: 60}}}
http: {method: GET, url: "https://weather.example/{city}", headers: {Accept: text/plain}}
policies:
  timeout: 3s
  retry: {max_attempts: 2, backoff: exponential, jitter: true}
  fallback: {strategy: cache, cache_key: "weather_{city}", ttl: 300}
  rate_limit: {requests_per_minute: 60}
"""
PLAN = {
    "steps": [
        {"id": "step_a", "tool": "echo", "args": {"value": {"rows": [{"n": 1}, {"n": 2.5}]}}},
        {"id": "step_b", "tool": "echo", "args": {"value": ["{step_a.rows[-1].n}"]}},
        {
            "id": "step_c",
            "tool": "echo",
            "for_each": "{step_a.rows[*].n}",
            "args": {"value": "{item}"},
            "when": {"value": "{item}", "op": "<", "to": "{step_b[0]}"},
        },
    ],
    "show": ["step_c"],
    "atomic": False,
}


@tool(effect="read")
async def echo(value: Any = None) -> Any:
    return value


ENGINE = Engine([echo, run_plan])
LOOP = asyncio.new_event_loop()


def fuzz_repair(text: str, _: Path) -> None:
    with suppress(Refusal):
        data, repairs = parse(text, LIMITS)
        assert parse(json.dumps(data, allow_nan=False), LIMITS) == (data, ()), "it is not stable"
        assert repairs or not text.strip() or json.loads(text) == data, "a repair is not reported"


def fuzz_text(text: str, _: Path) -> None:
    """How the text is divided into pieces must make no difference."""
    readings = []
    for size in (len(text) or 1, 1, 7):
        reader = dialects.empty_reader("text", LIMITS)
        for start in range(0, len(text), size):
            reader.feed({"choices": [{"delta": {"content": text[start : start + size]}}]})
        reader.feed({"choices": [{"delta": {}, "finish_reason": "stop"}]})
        reader.close()
        readings.append([(call.name, call.arguments, call.cut) for call in reader.calls])
    assert readings[0] == readings[1] == readings[2], "the calls depend on the pieces"
    answer(ScriptedTurn(text=text).body(), "text")


def fuzz_streams(text: str, _: Path) -> None:
    with suppress(json.JSONDecodeError):
        dialect, *events = json.loads(text) if text.startswith('["') else [None]
        if dialect in PROVIDERS:
            try:
                answer(iterate(events), dialect)
            except ValueError as error:
                if "dialect" not in str(error):
                    raise


def fuzz_plans(text: str, _: Path) -> None:
    answer(ScriptedTurn(("run_plan", text)).body(), "openai-chat")


def fuzz_contracts(text: str, folder: Path) -> None:
    (path := folder / "contract.yaml").write_text(text, encoding="utf-8")
    if "handler" not in text:  # which would import whatever it names
        with suppress(DefinitionError):
            Engine(load(path)).session().schemas("openai-chat")


async def iterate(events: list[Any]) -> Any:
    for event in events:
        yield event


def answer(response: Any, dialect: Any) -> None:
    turn = LOOP.run_until_complete(ENGINE.session().respond(response, dialect))
    json.dumps(turn.messages, ensure_ascii=False, allow_nan=False).encode()
    assert len({result.call_id for result in turn.results}) == len(turn.results), "an id repeats"


def seeds(target: str) -> list[str]:
    import yaml

    return {
        "repair": [
            '{"a": [1, 2.5e3, "\\u00e9\\n"], "b": {"c": null}}',
            "Here: ```json\n{'a': True, b: None, /* c */ \"d\": (1, 2,), // e\n}\n```",
            '"{\\"a\\": \\"\\\\d\\"}"',
            "{“a”: “b”}{“a”: “b”}",
        ],
        "text": [
            TURN.body("text")["choices"][0]["message"]["content"],
            '```json\n{"tool_calls": [{"name": "echo", "arguments": {"value": 1}}]}\n```',
            "<tool_call><function=echo><parameter=value>1</parameter></function></tool_call>",
            "a</think>`<tool_call>` <tool_call>echo<arg_key>value</arg_key><arg_value>1"
            "</arg_value></tool_call><tool_response>",
        ],
        "streams": [json.dumps([name, *TURN.events(name, fragment=12)]) for name in PROVIDERS],
        "plans": [json.dumps(PLAN)],
        "contracts": [CONTRACT, json.dumps(yaml.safe_load(CONTRACT))],
    }[target]


def mutate(data: bytes, most: int, seed: int) -> bytes:
    """Changing bytes seldom leaves valid JSON, so most changes to JSON are made to its tree."""
    chance, places = random.Random(seed), []
    with suppress(ValueError, RecursionError):
        places = list(places_in(tree := json.loads(data)))
    if not places or chance.random() < 0.25:
        return atheris.Mutate(data, most)
    (parent, key), (other, other_key) = chance.choices(places, k=2)
    value, moved = parent[key], copy.deepcopy(other[other_key])
    match chance.randrange(4):
        case 0:
            del parent[key]
        case 1:
            parent[key] = moved
        case 2 if isinstance(value, str):
            raw = value.encode(errors="replace")
            parent[key] = atheris.Mutate(raw, len(raw) + 20).decode(errors="replace")
        case 2 if isinstance(parent, list):
            parent.insert(key, moved)
        case _:
            parent[key] = chance.choice(ODD_VALUES)
    return json.dumps(tree).encode()[:most]


def places_in(tree: Any) -> Any:
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            yield from places_in(tree[key])


class Faults(logging.Handler):
    """The engine turns its own exceptions into results, and logs them."""

    def __init__(self) -> None:
        super().__init__()
        self.errors: list[BaseException] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and record.exc_info[1]:
            self.errors.append(record.exc_info[1])


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("target", choices=["repair", "text", "streams", "plans", "contracts"])
    parser.add_argument("--seconds", type=float, default=600)
    options = parser.parse_args()
    target, folder = globals()[f"fuzz_{options.target}"], tempfile.TemporaryDirectory()
    (corpus := Path(folder.name, "corpus")).mkdir()
    for number, seed in enumerate(seeds(options.target)):
        (corpus / str(number)).write_text(seed, encoding="utf-8")
    logging.getLogger("toolrail").addHandler(faults := Faults())
    seen, runs, end = set(), 0, time.monotonic() + options.seconds

    def run(data: bytes) -> None:
        nonlocal runs
        runs += 1
        try:
            target(text := data.decode(errors="replace"), Path(folder.name))
        except Exception as error:
            faults.errors.append(error)
        while faults.errors:
            frame = traceback.extract_tb((fault := faults.errors.pop()).__traceback__)[-1]
            if (place := (type(fault), frame.filename, frame.lineno)) not in seen:
                seen.add(place)
                print(f"Input: {text!r}", "".join(traceback.format_exception(fault, limit=-4)))
        if time.monotonic() > end:
            print(f"{options.target}: {runs:,} inputs, {len(seen)} distinct failures", flush=True)
            folder.cleanup()
            os._exit(bool(seen))  # libFuzzer never returns, and takes SystemExit for a crash

    flags = ["-timeout=10", "-max_len=8000", f"-artifact_prefix={tempfile.gettempdir()}/"]
    atheris.Setup([sys.argv[0], str(corpus), *flags], run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
