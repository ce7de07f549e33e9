"""Runs a suite: several cases at once, going on where an interrupted run stopped."""

import asyncio
import hashlib
import inspect
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress

from toolrail import models
from toolrail.core.errors import DefinitionError
from toolrail.engine.engine import Engine
from toolrail.evals.cases import Case
from toolrail.evals.history import History
from toolrail.evals.playing import Player
from toolrail.evals.report import LABELS, Report
from toolrail.evals.scoring import Outcome, Scorer, score
from toolrail.evals.suite import Suite
from toolrail.models import Model


async def evaluate(
    suite: Suite,
    engine: Engine,
    model: str | Model | None = None,
    *,
    repeat: int = 1,
    concurrency: int = 8,
    max_rounds: int = 10,
    real: Collection[str] = (),
    deps: object = None,
    scorers: Mapping[str, Scorer] | None = None,
    runs: str | os.PathLike[str] | None = None,
    variant: str = "",
    on_outcome: Callable[[Outcome], object] | None = None,
) -> Report:
    """Play every case on a copy of `engine` that shares none of its state.

    Args:
        model: None plays each case's recorded turns.
        real: The tools that run whatever is recorded. No other write ever runs.
        deps: What tools find on their `Context`.
        scorers: Scores of your own, by the name to show.
        runs: A folder in which to keep the run, and from which to resume an interrupted one.
        variant: Names what else the outcomes depend on. Only the same variant is resumed.
        on_outcome: Hears each outcome, also those that an interrupted run has left.

    Raises:
        DefinitionError: A setting cannot work, or a case cannot be played.
        ModelError: The model is out of reach. With `runs`, nothing done so far is lost.
    """
    scorers, clock = scorers or {}, engine._runtime.clock
    if min(repeat, concurrency) < 1:
        raise DefinitionError("repeat and concurrency must be at least 1.")
    if taken := scorers.keys() & LABELS:
        raise DefinitionError(f"There is a score named {taken.pop()!r} already. Rename yours.")
    if isinstance(model, str):
        model = models.connect(model, clock=clock)
    real = [real] if isinstance(real, str) else real
    player, name = Player(engine, model, real, max_rounds, deps), model.name if model else None
    history = None if runs is None else History(runs, suite.name, name)
    earlier = history.unfinished() if history else {}
    setting = variant + _setting(engine, max_rounds, real, scorers) if history else ""
    outcomes: dict[tuple[int, int], Outcome] = {}

    async def work(jobs: Iterator[tuple[int, Case, int]]) -> None:
        for index, case, number in jobs:
            key = (
                _digest(f"{setting} {number} {case.model_dump_json(exclude_unset=True)}")
                if history
                else ""
            )
            if (outcome := earlier.get(key)) is None:
                outcome = await _outcome(player, case, number, scorers)
                if history:
                    history.note(key, outcome)
            outcomes[index, number] = outcome
            if on_outcome:
                on_outcome(outcome)
            await asyncio.sleep(0)  # a case may never wait, and the run must stay interruptible

    jobs = ((i, case, n + 1) for n in range(repeat) for i, case in enumerate(suite.cases))
    count = min(concurrency, repeat * len(suite.cases))
    workers = [asyncio.create_task(work(jobs)) for _ in range(count)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
        await player.aclose()
    report = Report(suite.name, name, clock.now(), [outcomes[key] for key in sorted(outcomes)])
    if history:
        history.keep(report)
    return report


async def _outcome(
    player: Player, case: Case, number: int, scorers: Mapping[str, Scorer]
) -> Outcome:
    if problems := player.obstacles(case):
        return Outcome(case.name, number, problems)
    attempt = await player.play(case)
    outcome = score(case, attempt, number)
    for name, scorer in scorers.items():
        given = scorer(case, attempt)
        if (own := await given if inspect.isawaitable(given) else given) is not None:
            if not 0 <= own.value <= 1:
                raise DefinitionError(f"The scorer {name!r} gave {own.value!r}, not 0 to 1.")
            outcome.scores[name] = float(own.value)
            outcome.problems += [f"{name}: {problem}" for problem in own.problems]
    return outcome


def _setting(
    engine: Engine, max_rounds: int, real: Collection[str], scorers: Collection[str]
) -> str:
    """Outcomes from before a change to any of this are not taken over."""
    tools = []
    for tool in engine.tools.values():
        parameters, edited = engine._runtime.parameters(tool), 0
        with suppress(OSError, TypeError):
            edited = os.stat(inspect.getfile(tool.function)).st_mtime_ns
        tools.append((tool.name, tool.effect, parameters.description, parameters.schema, edited))
    return _digest(repr((tools, max_rounds, sorted(real), sorted(scorers))))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
