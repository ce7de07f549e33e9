"""A turn whose calls hold references, or have declared what they depend on."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from toolrail.arguments import parsing
from toolrail.core.call import Call, Origin
from toolrail.core.errors import Refusal
from toolrail.core.events import Done
from toolrail.core.result import Result
from toolrail.engine.catalog import NoRoute
from toolrail.engine.flow import Dependent, Entries
from toolrail.engine.gate import Gate
from toolrail.engine.order import arrange
from toolrail.engine.route import Route
from toolrail.engine.runtime import Runtime
from toolrail.engine.scheduler import Check, Step
from toolrail.engine.steps import Steps, may_refer
from toolrail.policies.published import Published
from toolrail.results.references import ENTRIES, Reference, Template


class LinkedTurn:
    def __init__(
        self, runtime: Runtime, origin: Origin, builder: Steps, check: Check | None
    ) -> None:
        self.limits = runtime.limits
        self.entries = Entries(runtime, origin, builder.state)
        self.published = Published.of(builder.state)
        self.gate: Gate | None = builder.state.shared.get(Gate)
        self.check = check
        self.finished: list[Result] = []
        self._relations = runtime.relations
        self._builder = builder

    async def run(self, steps: Sequence[Step]) -> list[Result]:
        scheduler = self._builder.scheduler
        jobs = [self._job(step) for step in steps]
        templates = (job.template for job in jobs if job.template)
        await self.entries.load({hole.name for each in templates for hole in each.holes})
        await scheduler.run_jobs(arrange(jobs.copy(), self._relations, keeps_write_order=False))
        return [job.result for job in jobs if job.result is not None]

    def _job(self, step: Step) -> "_Linked":
        route, call = step
        job = _Linked(route, call)
        job.turn, job.early = self, self._builder.scheduler.take(call)
        if call.cut or call.position >= self.limits.turn_calls:
            return job
        job.reads_entries = may_refer(call.sent)
        # A plan or a program fills in its own references, step by step.
        is_container = route.tool in self._relations.containers
        if (job.reads_entries or self._relations.after) and not is_container:
            with suppress(Refusal, RecursionError):  # which its route will report
                text = parsing.as_text(call.sent, self.limits)
                data = parsing.read_exactly(text, self.limits, job.repairs)
                job.template = Template(data, ENTRIES)
                job.reads_entries = bool(job.template.holes)
        return job


class _Linked(Dependent):
    turn: LinkedTurn
    early: asyncio.Task[Result] | None

    def __init__(self, route: Route | NoRoute, call: Call) -> None:
        super().__init__(route, call.position)
        self.call = call
        self.repairs: parsing.Repairs = {}

    async def run(self, _: object = None) -> Result:
        turn, route, call = self.turn, self.route, self.call
        result = turn.check((route, call), turn.finished) if turn.check else None
        if result is None and (refusal := self.unmet(call) or self._fill()):
            result = turn.gate.answer(route, call, refusal) if turn.gate else refusal
        if result is None:
            turn.published.orders[call] = (self.place,)
            result = await (self.early or route.run(call))
        else:
            call.emit(Done, result)
        turn.published.add(call, result, (self.place,))
        turn.finished.append(result)
        self.result = result
        return result

    def _fill(self) -> Result | None:
        call, template = self.call, self.template
        if template is None or not template.holes:
            return None
        try:
            call.raw = template.fill(self._value, self.turn.limits.argument_bytes)
        except Refusal as refusal:
            return call.refuse_for(refusal)
        call.repairs += tuple(self.repairs)
        return None

    def _value(self, reference: Reference) -> Any:
        return self.turn.entries.value(reference, self.call, (self.place,))
