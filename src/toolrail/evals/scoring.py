"""Holds an attempt against what its case expects."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from toolrail.core.result import Failure, Json
from toolrail.evals import matching
from toolrail.evals.attempt import Attempt, Made
from toolrail.evals.cases import Case, Expectation, ExpectedCall
from toolrail.evals.matching import ARGUMENTS, FORBIDDEN, RESULT, Mismatch, shown
from toolrail.results.data import dump, parse
from toolrail.results.encode import encode

SLIPS = ("unknown_tool", "unparsable", "truncated", "invalid_arguments")
"""The codes of a call that the model got wrong."""


class Score(NamedTuple):
    """What a scorer of your own makes of an attempt."""

    value: float
    """From 0 to 1."""
    problems: Sequence[str] = ()
    """Any fails the case."""


Scorer = Callable[[Case, Attempt], Score | Awaitable[Score | None] | None]
"""None leaves the case out of its score."""


@dataclass
class Outcome:
    """One attempt, scored. It is kept in files, so its names stay."""

    case: str
    repeat: int
    problems: list[str] = field(default_factory=list)
    """Each begins with the field at fault."""
    scores: dict[str, float] = field(default_factory=dict)
    fields: dict[str, float] = field(default_factory=dict)
    """For each expected `tool.argument`, the share of its calls that had it right."""


def score(case: Case, attempt: Attempt, repeat: int) -> Outcome:
    expect, outcome = case.expect, Outcome(case.name, repeat)
    if expect.calls is None:
        problems = [*_crashes(attempt.calls), *_slips_left(attempt.calls, expect.allow)]
    else:
        problems = _score_calls(expect, attempt, outcome)
    problems += _forbidden(expect, attempt)
    if attempt.turns_left:
        problems.append(Mismatch("turns", f"the run ended with {attempt.turns_left} not played"))
    if attempt.status != expect.status:
        problems += matching.mismatches(expect.status, attempt.status, RESULT, "status")
    if expect.answer is not None:
        wanted = expect.answer if isinstance(expect.answer, dict) else str(expect.answer)
        problems += matching.mismatches(wanted, attempt.answer.strip(), RESULT, "answer")
    outcome.problems = [f"{path}: {message}" for path, message in problems]
    outcome.scores |= {"rounds": attempt.rounds, "latency_ms": round(attempt.seconds * 1000, 3)}
    if attempt.tokens:
        outcome.scores["tokens"] = attempt.tokens
    if attempt.cost is not None:
        outcome.scores["cost"] = attempt.cost
    return outcome


def _score_calls(expect: Expectation, attempt: Attempt, outcome: Outcome) -> list[Mismatch]:
    expected, calls = expect.calls or [], attempt.calls
    faults = [
        {n: _faults(each, made, attempt) for n, made in enumerate(calls) if made.tool == each.tool}
        for each in expected
    ]
    pairs = _paired(faults, expect.ordered)
    problems: list[Mismatch] = []
    right: dict[str, list[bool]] = {}
    for index, each in enumerate(expected):
        if index not in pairs:
            problems.append(Mismatch(each.tool, _missing(each, attempt)))
            continue
        place = pairs[index]
        problems += faults[index][place]
        for name, is_right in _fields(each, calls[place], faults[index][place]):
            right.setdefault(f"{each.tool}.{name}", []).append(is_right)
        before = {made.tool for made in calls[:place]} if each.after else set()
        late = [name for name in each.after if name not in before]
        if expect.ordered and pairs.get(index - 1, -1) > place:
            late.append(expected[index - 1].tool)
        problems += [Mismatch(each.tool, f"was not called after {name}") for name in late]
    taken = set(pairs.values())
    needless = [
        place
        for place, made in enumerate(calls)
        if made.by_model and place not in taken and made.tool not in expect.allow
    ]
    unwanted = [calls[n] for n in needless if not _was_put_right(calls, n, taken)]
    problems += [Mismatch(made.tool, f"needless call with {_told(made)}") for made in unwanted]
    problems += _crashes(made for place, made in enumerate(calls) if place not in taken)
    wanted = {each.tool for each in expected}
    chosen = {calls[place].tool for place in taken} | {made.tool for made in unwanted}
    outcome.scores["tool_choice"] = float(chosen == wanted)
    if every := [each for verdicts in right.values() for each in verdicts]:
        outcome.scores["arguments"] = sum(every) / len(every)
    outcome.scores |= {"missing_calls": len(expected) - len(pairs), "needless_calls": len(needless)}
    outcome.fields = {name: sum(verdicts) / len(verdicts) for name, verdicts in right.items()}
    return problems


def _faults(expected: ExpectedCall, made: Made, attempt: Attempt) -> list[Mismatch]:
    name, result, error = made.tool, made.result, made.result.error
    faults: list[Mismatch] = []
    if expected.arguments is not None:
        arguments = _with_defaults(expected.arguments, made, attempt)
        faults += matching.mismatches(expected.arguments, arguments, ARGUMENTS, f"{name}.arguments")
    if error is None and expected.error is not None:
        faults.append(Mismatch(f"{name}.error", f"expected {expected.error}, but it succeeded"))
    elif error is None and expected.gives("result"):
        value = parse(encode(result.value, []))
        faults += matching.mismatches(expected.result, value, RESULT, f"{name}.result")
    elif error is not None and error.code != expected.error:
        faults.append(_unexpected(name, error, expected.error))
    elif error is not None and expected.message is not None:
        faults += matching.mismatches(expected.message, error.message, RESULT, f"{name}.message")
    return faults


def _with_defaults(expected: Json, made: Made, attempt: Attempt) -> Json:
    """Sending a default and leaving it out are the same call."""
    defaults = attempt.defaults[made.tool]
    if not defaults:
        return made.arguments
    return {
        name: value
        for name, value in (defaults | made.arguments).items()
        if name in expected or dump(value) != dump(defaults.get(name, [value]))
    }


def _paired(faults: list[dict[int, list[Mismatch]]], ordered: bool) -> dict[int, int]:
    """Gives expected calls their calls: as many faultless pairs as can be, then the nearest."""
    faultless = [[place for place, found in each.items() if not found] for each in faults]
    owner: dict[int, int] = {}

    def seat(index: int, tried: set[int]) -> bool:
        for place in sorted(faultless[index], key=owner.__contains__):
            if place not in tried:
                tried.add(place)
                if place not in owner or seat(owner[place], tried):
                    owner[place] = index
                    return True
        return False

    last = -1
    for index, places in enumerate(faultless if ordered else ()):
        if later := [place for place in places if place > last]:
            owner[last := later[0]] = index
    for index in sorted(set(range(len(faults))) - set(owner.values())):
        seat(index, set())
    pairs = {index: place for place, index in owner.items()}
    # Of equally near calls the later counts, as the model's last word.
    left = [(len(f), i, -place) for i, each in enumerate(faults) for place, f in each.items()]
    for _, index, place in sorted(left) if len(pairs) < len(faults) else ():
        if index not in pairs and -place not in owner:
            pairs[index], owner[-place] = -place, index
    return pairs


def _fields(
    expected: ExpectedCall, made: Made, faults: list[Mismatch]
) -> Iterator[tuple[str, bool]]:
    for name, wanted in (expected.arguments or {}).items():
        if not name.startswith("$") and wanted != {"$ignore": True}:
            start = f"{made.tool}.arguments.{name}"
            below = (f"{start}.", f"{start}[")
            yield name, not any(path == start or path.startswith(below) for path, _ in faults)


def _was_put_right(calls: list[Made], place: int, taken: set[int]) -> bool:
    """The engine refused it as malformed, and the model then made the expected call."""
    slip = calls[place]
    code = _code(slip)
    return code in SLIPS and any(
        calls[n].round > slip.round and (calls[n].tool == slip.tool or code == "unknown_tool")
        for n in taken
    )


def _slips_left(calls: list[Made], allowed: list[str]) -> Iterator[Mismatch]:
    """Or a case that lists no calls would pass with its tools renamed or gone."""
    accepted = {n for n, made in enumerate(calls) if _code(made) not in SLIPS}
    for place, made in enumerate(calls):
        error, is_excused = made.result.error, place in accepted or made.tool in allowed
        if error and not (is_excused or _was_put_right(calls, place, accepted)):
            yield _unexpected(made.tool, error, None)


def _code(made: Made) -> str | None:
    return made.result.error.code if made.result.error else None


def _crashes(calls: Iterable[Made]) -> Iterator[Mismatch]:
    """A tool that crashes or breaks its contract fails the case, even if it is not asked about."""
    for made in calls:
        error = made.result.error
        if error and (error.reference or (error.code == "invalid_result" and error.fields)):
            yield _unexpected(made.tool, error, None)


def _unexpected(tool: str, error: Failure, expected: str | None) -> Mismatch:
    part = "result" if error.code == "invalid_result" else "arguments"
    path = f"{tool}.{part}.{error.fields[0]}" if error.fields else f"{tool}.error"
    return Mismatch(path, f"expected {expected or 'success'}, got {error.code}: {error.message}")


def _forbidden(expect: Expectation, attempt: Attempt) -> Iterator[Mismatch]:
    for pattern in expect.never:
        for made in attempt.calls:
            if made.tool == pattern.tool and matching.fits_call(
                pattern.arguments, made.arguments, attempt.defaults[made.tool], FORBIDDEN
            ):
                yield Mismatch(made.tool, f"must not be called, and was, with {_told(made)}")


def _missing(expected: ExpectedCall, attempt: Attempt) -> str:
    if expected.tool not in attempt.tools:
        return "there is no such tool"
    return "missing call" + (f" with {shown(expected.arguments)}" if expected.arguments else "")


def _told(made: Made) -> str:
    error = made.result.error
    return shown(made.arguments) + (f" ({error.code})" if error else "")
