"""Turns what the model sent into steps, and starts reads while the stream is still arriving."""

from collections.abc import Awaitable, Sequence

from jiter import to_json

from toolrail.arguments import parse
from toolrail.arguments.parameters import LONG_TEXT
from toolrail.core.call import Call, Origin, TurnState
from toolrail.core.errors import Refusal
from toolrail.core.events import Preparing
from toolrail.core.result import Result
from toolrail.dialects import ModelCall
from toolrail.engine.repeats import Repeats
from toolrail.engine.runtime import Runtime
from toolrail.engine.scheduler import Check, Scheduler, Step

EARLY_STARTS = 2
"""A call that keeps changing waits for the end of the stream after this many starts."""
REFERENCE_START = "{ctx_"
JSON_SPACE = " \t\r\n"


class Steps:
    def __init__(self, runtime: Runtime, origin: Origin, transaction_id: str | None) -> None:
        self.catalog = runtime.catalog_for(origin)
        self.state = TurnState()
        self.scheduler = Scheduler()
        self.too_large: str | None = None
        """Why the whole turn is refused, if it is."""
        self.has_write = False
        self.is_linked = False
        """Its calls may depend on each other, or on the session's entries."""
        self.max_calls: int | None = None
        self.repeats = Repeats.of(runtime, origin.conversation)
        self._runtime = runtime
        self._origin = origin
        self._transaction_id = transaction_id
        self._early: dict[int, tuple[Step, int]] = {}
        self._announced = self._mended = 0

    def start_early(self, calls: list[ModelCall]) -> None:
        catalog = self.catalog
        if self.repeats.stops or self.is_too_many(len(calls)):
            return
        if self._runtime.events.subscriptions:
            self._steps(calls[self._announced :], self._announced)
        for position, sent in enumerate(calls):
            step, starts = self._early.get(position, (None, 0))
            if step is not None and _is_same(step[1], sent):
                continue
            if not catalog.is_read(sent.name):
                if catalog.has(sent.name) or not sent.whole:
                    return  # a write, or a name that may yet grow into one
                continue
            if catalog.find(sent.name).waits or may_refer(sent.arguments):
                continue
            if starts < EARLY_STARTS and (sent.whole or self._is_mendable(position, calls)):
                if step is not None:
                    self.scheduler.drop(step[1])
                [step] = self._steps([sent], position)
                self._early[position] = (step, starts + 1)
                self.scheduler.start_early(step)

    def final(self, calls: list[ModelCall]) -> list[Step]:
        """A step for each call, keeping the early starts that still hold."""
        self.has_write = False
        steps = self._steps(calls, 0)
        if self._early:
            first_write = next(
                (n for n, (route, _) in enumerate(steps) if route.ordered), len(steps)
            )
            for position, (early, _) in self._early.items():
                if position < first_write and _is_same(early[1], calls[position]):
                    steps[position] = early
                else:
                    self.scheduler.drop(early[1])
        return steps

    def run(self, steps: Sequence[Step], check: Check | None) -> Awaitable[list[Result]]:
        if not self.is_linked:
            return self.scheduler.run(steps, check)
        from toolrail.engine.linked import LinkedTurn

        return LinkedTurn(self._runtime, self._origin, self, check).run(steps)

    async def publish(self, steps: Sequence[Step], results: Sequence[Result]) -> list[str]:
        """Keep the entries that the calls have offered. Returns notes for the model."""
        from toolrail.policies.published import Published

        published = Published.of(self.state)
        for (_, call), result in zip(steps, results, strict=True):
            published.add(call, result, (call.position,))
        await published.save(self._origin, self._runtime)
        return published.conflicts()

    def is_too_many(self, calls: int) -> bool:
        most = self.max_calls
        return calls > self._runtime.limits.turn_calls or (most is not None and calls > most)

    def over_limit(self, step: Step, earlier: Sequence[Result]) -> Result | None:
        call = step[1]
        if self.too_large:
            return call.refuse("too_large", f"{self.too_large} Send less at once.")
        if call.position >= (limit := self._runtime.limits.turn_calls):
            return call.refuse("too_large", f"a turn takes {limit} calls. Make it next turn.")
        if self.max_calls is not None and call.position >= self.max_calls:
            return call.refuse("over_budget", "the limit on tool calls has been reached.")
        return self.repeats.refusal(call, earlier) if self.repeats.stops else None

    def _is_mendable(self, position: int, calls: list[ModelCall]) -> bool:
        """Faulty text is whole if it can be repaired. That is tried once the next call begins."""
        if position < self._mended or position == len(calls) - 1:
            return False
        self._mended = position + 1
        if len(calls[position].arguments) > LONG_TEXT:
            return False
        try:
            parse(calls[position].arguments, self._runtime.limits)
        except Refusal:
            return False
        return not calls[position].blank

    def _steps(self, calls: list[ModelCall], first: int) -> list[Step]:
        """For the calls from position `first` on."""
        origin, state, steps = self._origin, self.state, []
        name = None
        for position, sent in enumerate(calls, first):
            arguments = sent.arguments
            if sent.name != name:  # calls that come together are often of one tool
                name = sent.name
                found = self.catalog.find(name).dry if origin.dry_run else self.catalog.find(name)
                waits = found.waits
            route = found
            if waits:
                self.is_linked = True
                route = self._runtime.relations.narrowed(found, arguments, self.catalog)
            elif REFERENCE_START in arguments if type(arguments) is str else may_refer(arguments):
                self.is_linked = True
            call = Call(sent.id, sent.name, route.tool, arguments, origin)
            call.turn, call.position = state, position
            if sent.cut:
                call.cut = True
            if route.ordered:
                self.has_write = True
            steps.append((route, call))
        if self._transaction_id or self._runtime.events.subscriptions:
            self._introduce(steps)
        return steps

    def _introduce(self, steps: list[Step]) -> None:
        for _, call in steps:
            if self._transaction_id:
                call.transaction_id = self._transaction_id
            if self._runtime.events.subscriptions and call.position >= self._announced:
                self._announced = call.position + 1
                call.emit(Preparing)


def may_refer(arguments: object) -> bool:
    if isinstance(arguments, str):
        return REFERENCE_START in arguments
    try:
        return REFERENCE_START.encode() in to_json(arguments)
    except (TypeError, ValueError, RecursionError):
        return True  # a closer look will tell


def _is_same(call: Call, sent: ModelCall) -> bool:
    if (call.id, call.name, call.cut) != (sent.id, sent.name, sent.cut):
        return False
    before, now = call.sent, sent.arguments
    if isinstance(before, str) and isinstance(now, str) and len(now) > len(before):
        return before.rstrip(JSON_SPACE) == now.rstrip(JSON_SPACE)  # some models trail off so
    return before == now
