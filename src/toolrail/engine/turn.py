"""One model turn: its calls in, a result for each out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from toolrail.core.call import Call, Origin, TurnState
from toolrail.core.events import Preparing
from toolrail.core.result import Json, Result
from toolrail.dialects import Dialect, ModelCall
from toolrail.engine.intake import Intake
from toolrail.engine.route import CUT_OFF
from toolrail.engine.runtime import Runtime
from toolrail.engine.scheduler import Scheduler, Step

EARLY_STARTS = 2
"""A call that keeps changing waits for the end of the stream after this many starts."""


@dataclass
class Turn:
    results: list[Result]
    """One for each call, in call order."""
    messages: list[Json]
    """The assistant turn, then the results: append them to the history."""
    text: str
    """What the model said."""
    error: str | None = None
    """Why the response broke off, if it did. None of its writes has run."""


class TurnRun:
    def __init__(self, runtime: Runtime, origin: Origin) -> None:
        self._runtime = runtime
        self._origin = origin
        self._state = TurnState()
        self._scheduler = Scheduler()
        self._early: dict[int, tuple[Step, int]] = {}
        self._announced = 0
        self._error: str | None = None
        self._too_large: str | None = None

    async def respond(self, response: Any, dialect: Dialect | None) -> Turn:
        intake = Intake(dialect, self._runtime.limits, self._start_early)
        try:
            reader = await intake.read(response)
            self._error, self._too_large = reader.error, intake.too_large
            results = await self._scheduler.run(self._final_steps(reader.calls), self._gate)
        except BaseException:
            await self._scheduler.cancel()
            raise
        return Turn(results, reader.messages(results), reader.text, reader.error)

    def _step(self, position: int, sent: ModelCall) -> Step:
        route = self._runtime.catalog.find(sent.name)
        call = Call(sent.id, sent.name, route.tool, sent.arguments, self._origin)
        call.turn, call.position, call.cut = self._state, position, sent.cut
        if position >= self._announced and self._runtime.events.subscriptions:
            self._announced = position + 1
            call.emit(Preparing)
        return Step(route, call)

    def _start_early(self, calls: list[ModelCall]) -> None:
        calls = calls[: self._runtime.limits.turn_calls]
        if self._runtime.events.subscriptions:
            for position in range(self._announced, len(calls)):
                self._step(position, calls[position])
        for position, sent in enumerate(calls):
            step, starts = self._early.get(position, (None, 0))
            if step is not None and _is_same(step.call, sent):
                continue
            if not self._runtime.catalog.is_read(sent.name):
                return  # a write, or a name that may yet grow into one
            if sent.whole and starts < EARLY_STARTS:
                if step is not None:
                    self._scheduler.drop(step)
                step = self._step(position, sent)
                self._early[position] = (step, starts + 1)
                self._scheduler.start_early(step)

    def _final_steps(self, calls: list[ModelCall]) -> list[Step]:
        steps = [self._step(position, sent) for position, sent in enumerate(calls)]
        for position, (early, _) in self._early.items():
            after_write = any(step.route.ordered for step in steps[:position])
            if _is_same(early.call, calls[position]) and not after_write:
                steps[position] = early
            else:
                self._scheduler.drop(early)
        return steps

    def _gate(self, step: Step, earlier: Sequence[Result]) -> Result | None:
        call, limit = step.call, self._runtime.limits.turn_calls
        if self._too_large:
            return call.refuse("too_large", f"{self._too_large} Send less at once.")
        if call.position >= limit:
            return call.refuse("too_large", f"a turn takes {limit} calls. Make it in the next one.")
        if not step.route.ordered:
            return None
        if self._error:
            if call.cut:
                return call.refuse("truncated", CUT_OFF)
            return call.refuse("skipped", "the response broke off. Call it again if it is needed.")
        for result in earlier:
            if result.error and result.error.code == "outcome_unknown":
                return call.refuse(
                    "skipped",
                    f"the outcome of {result.name} ({result.call_id}), which comes before it, "
                    "is unknown.",
                )
        return None


def _is_same(call: Call, sent: ModelCall) -> bool:
    return (call.id, call.name, call.raw, call.cut) == (
        sent.id,
        sent.name,
        sent.arguments,
        sent.cut,
    )
