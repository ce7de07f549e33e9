"""Turns a recorded run into an offline case. Records are redacted as they are made."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from toolrail.core.errors import DefinitionError
from toolrail.core.result import Json
from toolrail.engine.finder import FIND_TOOLS
from toolrail.evals.matching import literal
from toolrail.evals.scoring import SLIPS
from toolrail.evals.suite import is_json_lines, names_in
from toolrail.evals.take import UNDO
from toolrail.results.data import parse

REDACTED = "[redacted"
NO_REQUEST = "(The request was not recorded.)"
TALKED_ON = "(The conversation went on.)"
_DECISIONS = ("denied", "pending_approval", "rejected")
_CONSEQUENCES = ("skipped", "duplicate", "dependency_failed", "cancelled")


class TracedRun:
    """The failures to fix are expected to succeed, and the rest is answered as it was.

    Args:
        focus: If it names one of the trace's calls or errors, that is the failure to fix.
    """

    def __init__(self, trace: Json, focus: str | None = None) -> None:
        self._trace = trace
        self._decisions: set[str] = set()
        self._rounds = list(self._read_rounds())
        self._calls = [call for _, calls in self._rounds for call in calls]
        self._parents = {call["parent_id"] for call in self._calls}
        if not self._calls and not trace["answer"]:
            raise DefinitionError("That trace has neither a call nor an answer to make a case of.")
        self.to_fix = self._choose(focus)

    def case(self, name: str | None = None) -> Json:
        trace, calls = self._trace, self._calls
        case: Json = {"name": name or f"trace {trace['trace_id'][:12]}"}
        case["request"], turns, is_paused = self._conversation()
        if trace["caller_id"]:
            used = (c["tool"] for c in calls if _code(c) not in ("denied", "unknown_tool"))
            listed = [name for name in dict.fromkeys(used) if name != FIND_TOOLS]
            case["caller"] = {"id": trace["caller_id"], "scopes_of": listed}
        if self._decisions:
            case["approvals"] = "reject" if self._decisions == {"rejected"} else "approve"
        case["turns"] = turns
        if results := [result for call in calls if (result := self._result(call))]:
            case["results"] = results
        expected = [call for call in calls if self._is_expected(call)]
        case["expect"] = {"calls": list(map(_expectation, expected))}
        if others := [_tool(call) for call in calls if not self._is_expected(call)]:
            case["expect"]["allow"] = list(dict.fromkeys(others))
        if is_paused:
            case["expect"]["status"] = "paused"
        return case

    def notes(self) -> Iterator[str]:
        """What whoever adds it should know."""
        for tool, writes in {_tool(call): _writes(call) for call in self.to_fix}.items():
            how = f" It is a write, so it runs only with --real {tool}." if writes else ""
            yield f"It fails until {tool} succeeds.{how}"
        if not self.to_fix:
            yield "No call failed, so it passes as it is. Edit `expect` to say what was wrong."
        if any(REDACTED in (call["sent"] or call["arguments"] or "") for call in self._calls):
            yield "Some arguments are redacted. Replace them where a tool needs a real value."
        if not self._trace["whole"]:
            yield "The trace was too long to read whole, so its last calls are missing."

    def _read_rounds(self) -> Iterator[tuple[Json | None, list[Json]]]:
        """A turn that is resumed ends its calls a second time, and the last ending counts."""
        rounds: list[tuple[Json | None, dict[str, Json]]] = []
        for each in self._trace["rounds"]:
            if each["turn"] or not rounds:
                rounds.append((each["turn"], {}))
            calls = rounds[-1][1]
            for call in each["calls"]:
                if call["name"].startswith(UNDO) or any(
                    notice["kind"] == "dropped" for notice in call["notices"]
                ):
                    continue
                earlier = calls.get(call["call_id"])
                if earlier and _code(earlier) == "pending_approval" != _code(call):
                    self._decisions.add(_code(call) or "approved")
                if not (earlier and earlier["ok"] and call["replayed"]):
                    calls[call["call_id"]] = call
        return ((turn, list(calls.values())) for turn, calls in rounds)

    def _choose(self, focus: str | None) -> list[Json]:
        """The gravest kind of failure: a crash or outage, a tool's refusal, a model's slip."""
        failed = [call for call in self._calls if call["error"]]
        if named := [
            c for c in failed if focus and focus in (c["call_id"], c["error"]["reference"])
        ]:
            return named
        crashes, refusals, slips = list[Json](), list[Json](), list[Json]()
        for call in failed:
            code, error = _code(call), call["error"]
            if code in _DECISIONS + _CONSEQUENCES or error["rule"]:
                continue
            if code not in SLIPS and (code != "failed" or error["reference"]):
                crashes.append(call)
            elif not any(
                later["ok"] and later["at"] > call["at"] and later["round"] != call["round"]
                for later in self._calls
                if later["tool"] == call["tool"] or code == "unknown_tool"
            ):
                (slips if code in SLIPS else refusals).append(call)
        return crashes or refusals or slips

    def _conversation(self) -> tuple[str | list[str], list[Json], bool]:
        requests, turns, is_over = [self._trace["request"] or NO_REQUEST], list[Json](), False
        is_paused = False
        for turn, calls in self._rounds:
            requests += [TALKED_ON] * is_over
            text = (turn["text"] if turn else None) or ""
            sent = [
                {"tool": call["name"], "arguments": _sent(call)}
                for call in calls
                if call["depth"] == 0
            ]
            turns.append({key: value for key, value in (("text", text), ("calls", sent)) if value})
            is_paused = any(_code(call) == "pending_approval" for call in calls)
            is_paused = is_paused and not self._decisions
            is_over = is_paused or not sent
        if not is_over:
            turns.append({"text": self._trace["answer"] or ""})
        return requests[0] if len(requests) == 1 else requests, turns, is_paused

    def _is_to_fix(self, call: Json) -> bool:
        return any(call is each for each in self.to_fix)

    def _is_expected(self, call: Json) -> bool:
        if self._is_to_fix(call) or _code(call) == "denied":
            return True
        if _code(call) in _DECISIONS:
            return _code(call) == "rejected" or not self._decisions
        # What followed from a failure may go otherwise once that is fixed.
        return call["ok"] and not call["replayed"] and call["tool"] != FIND_TOOLS

    def _result(self, call: Json) -> Json | None:
        arguments = _arguments(call)
        ran = call["attempts"] or call["ok"]
        if arguments is None or not ran or call["replayed"] or call["tool"] == FIND_TOOLS:
            return None
        if call["call_id"] in self._parents and not (call["attempts"] or call["degraded"]):
            return None  # a plan, whose steps have results of their own
        rivals = [each for each in self.to_fix if each["tool"] == call["tool"]]
        if not _writes(call) and any(_arguments(each) == arguments for each in rivals):
            return None  # so that the tool itself runs
        pattern = {"$exact": arguments} if rivals else literal(arguments)
        recorded = {"tool": call["tool"], "arguments": pattern}
        if error := call["error"]:
            return recorded | {"error": {"code": error["code"], "message": error["message"]}}
        # It is what the model read, which may be cut, redacted or without its hidden fields.
        return recorded | {"result": parse(call["result"] or "null"), "checked": False}


def _expectation(call: Json) -> Json:
    expected: Json = {"tool": _tool(call)}
    if (arguments := _arguments(call)) is not None:
        expected["arguments"] = {
            name: {"$ignore": True} if REDACTED in json.dumps(value) else value
            for name, value in literal(arguments).items()
        }
    return expected | ({"error": _code(call)} if _code(call) in _DECISIONS else {})


def _code(call: Json) -> str | None:
    return call["error"]["code"] if call["error"] else None


def _tool(call: Json) -> str:
    return str(call["name"] if _code(call) == "unknown_tool" else call["tool"])


def _writes(call: Json) -> bool:
    return call["effect"] not in ("read", "pure") and _code(call) not in SLIPS


def _arguments(call: Json) -> Json | None:
    arguments = parse(call["arguments"] or "null")
    return arguments if isinstance(arguments, dict) else None


def _sent(call: Json) -> Json | str:
    text = (call["arguments"] or "{}") if call["sent"] is None else call["sent"]
    return data if isinstance(data := parse(text), dict) else text


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        """PyYAML writes YAML 1.1, in which `1e3` is text."""
        is_safe = text.isprintable() and not text.startswith(tuple("+-.0123456789"))
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if is_safe else '"')


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(case: Json) -> str:
    return yaml.dump(
        case, None, _Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=96
    )


def append(path: Path, case: Json) -> None:
    """Add to a suite file, or make it. What it holds stays as it is, comments included."""
    if path.suffix.lower() == ".json":
        raise DefinitionError(f"Cannot add to {path}. Name a .yaml or .jsonl file.")
    before = path.read_bytes() if path.exists() else b""
    if before and case["name"] in names_in(path):
        raise DefinitionError(f"{path} has a case named {case['name']!r} already.")
    encoding: str = json.detect_encoding(before)
    written = before.decode(encoding)
    if is_json_lines(path):
        text = json.dumps(case, ensure_ascii=False) + "\n"
    else:
        text = "---\n" * bool(written.strip()) + as_yaml(case)
    text = "\n" * (written[-1:] not in "\r\n") + text
    text = text.replace("\n", "\r\n") if "\r\n" in written else text
    if encoding in ("utf-16", "utf-32"):
        encoding += "-le" if before[0] == 0xFF else "-be"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(text.encode(encoding.removesuffix("-sig")))
