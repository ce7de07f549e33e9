"""Puts the records of one trace together, on one time axis."""

from collections import Counter, defaultdict

from toolrail.core.result import Json
from toolrail.observe import grounding
from toolrail.observe.details import milliseconds

_OF_A_RUN = ("answer", "outcome")
_AFTERWARDS = ("verdict", "late")
_SUMS = ("input_tokens", "output_tokens")


def waterfall(records: list[Json], whole: bool) -> Json:
    """`records` are in the order of their start."""
    began = records[0]["at"]
    kinds: defaultdict[str, list[Json]] = defaultdict(list)
    for record in records:
        record["start_ms"] = milliseconds(record["at"] - began)
        kinds[record["kind"]].append(record)
    calls, turns, starts = kinds["call"], kinds["turn"], kinds["start"]
    ending = kinds["run"][-1] if kinds["run"] else {}
    cited = {s["call_id"] for c in ending.get("citations", ()) for s in c["sources"]}
    verdicts = defaultdict(list)
    for verdict in kinds["verdict"]:
        verdicts[verdict["call_id"]].append(verdict)
    late = {end["call_id"]: end for end in kinds["late"]}
    timed = [each for each in records if each["kind"] not in _AFTERWARDS] or records
    for call in calls:
        call["cited"] = call["call_id"] in cited
        call["verdicts"] = verdicts[call["call_id"]]
        call["late"] = late.pop(call["call_id"], None) if _may_run_on(call) else None
    return {
        "trace_id": records[0]["trace_id"],
        "at": began,
        "ms": round(max(each["start_ms"] + each.get("ms", 0) for each in timed), 4),
        "session_id": records[0]["session_id"],
        "caller_id": records[0]["caller_id"],
        "request": next((each["request"] for each in starts if each["request"]), None),
        "model": next((each["model"] for each in starts + turns if each["model"]), None),
        **{name: ending.get(name) for name in _OF_A_RUN},
        **{name: sum(turn[name] for turn in turns) for name in _SUMS},
        "model_cost": sum(run["model_cost"] for run in kinds["run"]),
        "tool_cost": sum(call["cost"] for call in calls),
        "faults": dict(Counter(c["error"]["fault"] for c in calls if c["error"]).most_common()),
        "rounds": _rounds(records),
        "edges": _edges(calls),
        "citations": ending.get("citations", []),
        "ungrounded": ending.get("ungrounded", []),
        "citation_note": grounding.NOTE,
        "whole": whole,
    }


def _may_run_on(call: Json) -> bool:
    """Its id is also that of the same call when it waited for approval, or was replayed."""
    return bool(call["error"] and call["attempts"])


def _rounds(records: list[Json]) -> list[Json]:
    """A trace that is taken up again counts its rounds anew, so each start opens a part."""
    parts = sorted(record["at"] for record in records if record["kind"] == "start")[1:]
    rounds: dict[tuple[int, int], Json] = {}
    for record in records:
        if "round" not in record:
            continue
        place = (sum(at <= record["at"] + 1e-4 for at in parts), record["round"])
        its = rounds.setdefault(place, {"offer": None, "turn": None, "calls": []})
        if record["kind"] == "call":
            its["calls"].append(record)
        else:
            its[record["kind"]] = record
    ordered: list[Json] = []
    offer = None
    for place in sorted(rounds):
        its = rounds[place]
        offer = its["offer"] or offer
        if its["turn"] or its["calls"]:
            ordered.append(
                {
                    "round": len(ordered) + 1,
                    "offered": offer["tools"] if offer else [],
                    "turn": its["turn"],
                    "calls": _below_their_parents(its["calls"]),
                }
            )
    return ordered


def _below_their_parents(calls: list[Json]) -> list[Json]:
    ids = {call["call_id"] for call in calls}
    children: defaultdict[str | None, list[Json]] = defaultdict(list)
    for call in calls:
        parent = call["parent_id"]
        children[parent if parent in ids and parent != call["call_id"] else None].append(call)
    ordered, pending = [], [(call, 0) for call in reversed(children.pop(None, []))]
    while pending:
        call, call["depth"] = pending.pop()
        ordered.append(call)
        pending += [(c, call["depth"] + 1) for c in reversed(children.pop(call["call_id"], []))]
    return ordered


def _edges(calls: list[Json]) -> list[Json]:
    return [
        {"from": source, "to": call["call_id"], "kind": kind}
        for call in calls
        for kind, sources in (("made", [call["parent_id"]]), ("input", call["inputs"]))
        for source in sources
        if source is not None
    ]
