"""One trace: a waterfall, the details of each step, and what the answer cited."""

import math
from typing import Any

from toolrail.core.result import Json
from toolrail.gateway.dashboard.page import Page, Visit
from toolrail.gateway.replies import Refused, invalid

STEPS_SHOWN = 200
"""On one page."""
UNSURE_TOKENS = 8


async def show(visit: Visit) -> dict[str, Any]:
    id, first = visit.fields.get("id"), visit.fields.get("first", "0")
    if id is None:
        raise invalid("Give the id of a trace or a call, or an error's reference.")
    trace = await visit.read(lambda records: records.trace(id))
    if trace is None:
        message = "No trace has that id. Ordinary calls are only sampled, and old ones are pruned."
        raise Refused(404, "not_found", message)
    steps = _steps(trace)
    start = int(first) if first.isdecimal() and len(first) < 9 else -1
    if not 0 <= start < max(len(steps), 1):
        raise invalid(f"The trace has {len(steps)} steps, counted from 0.")
    shown = steps[start : start + STEPS_SHOWN]
    return {
        "trace": trace,
        "steps": shown,
        "step_count": len(steps),
        "per_page": STEPS_SHOWN,
        "edges": _edges(shown),
        "failures": [step for step in steps if step["call"] and step["call"]["error"]],
        "answer": _marked(trace),
        "step_of": {step["call"]["call_id"]: step["number"] for step in steps if step["call"]},
    }


def _steps(trace: Json) -> list[Json]:
    """A row for each model turn and call. `left` and `width` are in percent of the whole."""
    scale = 100 / (trace["ms"] or 1)

    def bar(kind: str, start: float, ms: float) -> Json:
        left = min(start * scale, 99.6)
        return {"kind": kind, "left": round(left, 2), "width": round(max(ms * scale, 0.4), 2)}

    steps: list[Json] = []
    offered = None
    for each in trace["rounds"]:
        for part in filter(None, [each["turn"], *each["calls"]]):
            call, start = (part if part["kind"] == "call" else None), part["start_ms"]
            kind = _kind(call) if call else "bad" if part["error"] else "model"
            attempts = part.get("attempts", ())
            bars = [bar("wait" if attempts else kind, start, part["ms"])]
            for attempt in attempts:
                its_kind = kind if attempt is attempts[-1] else "bad"
                bars.append(bar(its_kind, start + attempt["start_ms"], attempt["ms"]))
            opens = not steps or steps[-1]["round"] != each["round"]
            steps.append(
                {
                    "number": len(steps),
                    "round": each["round"],
                    "opens": opens,
                    "offered": each["offered"] if opens and each["offered"] != offered else [],
                    "call": call,
                    "turn": None if call else part,
                    "unsure": [] if call else _least_sure(part),
                    "kind": kind,
                    "ms": part["ms"],
                    "bars": bars,
                }
            )
        offered = each["offered"]
    return steps


def _kind(call: Json) -> str:
    if call["error"]:
        return "warn" if call["error"]["code"] == "pending_approval" else "bad"
    return "warn" if call["degraded"] else "ok"


def _least_sure(turn: Json) -> list[tuple[str, float]]:
    known = [(token, value) for token, value in turn["logprobs"] if value is not None]
    known.sort(key=lambda pair: pair[1])
    return [(token, math.exp(min(value, 0))) for token, value in known[:UNSURE_TOKENS]]


def _edges(steps: list[Json]) -> list[Json]:
    """From the end of a call to the start of one that used its result. Ids recur across rounds."""
    rows = {(s["round"], s["call"]["call_id"]): n for n, s in enumerate(steps) if s["call"]}
    edges = []
    for row, step in enumerate(steps):
        for id in step["call"]["inputs"] if step["call"] else ():
            if (source := rows.get((step["round"], id))) is not None:
                bar, to = steps[source]["bars"][0], step["bars"][0]["left"]
                start = min(round(bar["left"] + bar["width"], 2), to)
                edges.append({"x1": start, "row1": source, "x2": to, "row2": row})
    return edges


def _marked(trace: Json) -> list[tuple[str, Json | None]]:
    """The answer in pieces, each with its citation or flag if it has one."""
    answer, done = trace["answer"] or "", 0
    pieces: list[tuple[str, Json | None]] = []
    for mark in sorted(trace["citations"] + trace["ungrounded"], key=lambda mark: mark["start"]):
        if mark["start"] >= done:
            pieces += [(answer[done : mark["start"]], None)]
            pieces += [(answer[mark["start"] : mark["end"]], mark)]
            done = mark["end"]
    return [*pieces, (answer[done:], None)]


PAGE = Page("trace", "trace", show)
