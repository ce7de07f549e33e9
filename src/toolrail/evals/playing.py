"""Plays a case through an agent."""

from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager

from toolrail.agent import Agent, RunResult
from toolrail.core.call import Call
from toolrail.core.caller import Caller
from toolrail.core.errors import DefinitionError
from toolrail.core.result import Json
from toolrail.engine.engine import Engine
from toolrail.evals.attempt import Attempt
from toolrail.evals.cases import CallPattern, Case
from toolrail.evals.matching import fields_in
from toolrail.evals.rehearsal import rehearsal_of
from toolrail.evals.take import Take, defaults_of, take
from toolrail.models import Model, ModelError, Request, Usage
from toolrail.models.base import Response
from toolrail.policies.budget import Cost
from toolrail.testing import ScriptedModel, ScriptedTurn

ENGINES_KEPT = 32
"""Idle ones, each for the cases that name the same `tools`."""
_OF_THE_CASE = ("context_length", "tool_use_failed")
"""Other failures of a model say nothing about the case, and stop the run."""
_DECIDER = "the suite"


class Player:
    def __init__(
        self,
        engine: Engine,
        model: Model | None,
        real: Collection[str],
        max_rounds: int,
        deps: object,
    ) -> None:
        if unknown := [name for name in real if name not in engine.tools]:
            raise DefinitionError(f"There is no tool {unknown[0]!r} to run for real.")
        self._engine, self._model, self._real = engine, model, frozenset(real)
        self._max_rounds, self._deps = max_rounds, deps
        self._copies: OrderedDict[tuple[str, ...] | None, Engine] = OrderedDict()
        self._in_use: Counter[tuple[str, ...] | None] = Counter()

    def obstacles(self, case: Case) -> list[str]:
        """Why it cannot be played. A misspelt name must not make a check that cannot fail."""
        scopes_of = case.caller.scopes_of if case.caller else ()
        parts: dict[str, Sequence[CallPattern]] = {
            "caller.scopes_of": [CallPattern(tool=name) for name in scopes_of],
            "tools": [CallPattern(tool=name) for name in case.tools or ()],
            "results": case.results,
            "expect.never": case.expect.never,
        }
        found = [
            f"{key}: {problem}"
            for key, patterns in parts.items()
            for problem in dict.fromkeys(map(self._misspelt, patterns))
            if problem
        ]
        if self._model is None and not case.turns:
            found.append("turns: none is recorded, so this case needs a live model")
        return found

    def _misspelt(self, pattern: CallPattern) -> str | None:
        if (tool := self._engine.tools.get(pattern.tool)) is None:
            return f"there is no tool {pattern.tool!r}"
        schema = self._engine._runtime.parameters(tool).schema
        if "properties" in schema and not schema.get("additionalProperties"):
            for name in fields_in(pattern.arguments or {}):
                if name not in schema["properties"]:
                    return f"{tool.name} has no argument {name!r}"
        return None

    async def play(self, case: Case) -> Attempt:
        """Raises ModelError if the model is out of reach."""
        seen = Take(case.results)
        token = take.set(seen)
        try:
            async with self._copy_for(case) as engine:
                return await self._play(case, engine, seen)
        finally:
            take.reset(token)

    async def aclose(self) -> None:
        while self._copies:
            await self._copies.popitem()[1].aclose()

    @asynccontextmanager
    async def _copy_for(self, case: Case) -> AsyncIterator[Engine]:
        key = None if case.tools is None else tuple(dict.fromkeys(case.tools))
        if key not in self._copies:
            self._copies[key] = rehearsal_of(self._engine, key, self._real)
        self._copies.move_to_end(key)
        self._in_use[key] += 1
        try:
            yield self._copies[key]
        finally:
            self._in_use -= Counter([key])
        if len(self._copies) > ENGINES_KEPT + len(self._in_use):
            idle = next(each for each in self._copies if each not in self._in_use)
            await self._copies.pop(idle).aclose()

    async def _play(self, case: Case, engine: Engine, seen: Take) -> Attempt:
        runtime, model = engine._runtime, _Counting(self._model or _script(case), seen)
        rounds = self._max_rounds if self._model else len(case.turns) + 1
        agent = Agent(engine, model, instructions=case.instructions, max_rounds=rounds)
        session = engine.session(seen.id, self._caller(case), self._deps)
        decide = engine.approve if case.approvals == "approve" else engine.reject
        runs: list[RunResult] = []
        began, failure = runtime.clock.monotonic(), None
        try:
            for prompt in case.request:
                run = await agent.run(prompt, session)
                while run.pending and case.approvals != "wait":
                    for request in run.pending:
                        await decide(request.id, _DECIDER)
                    run = await agent.resume(session)
                runs.append(run)
        except ModelError as error:
            if error.kind not in _OF_THE_CASE:
                raise
            failure = error.kind
        seconds, calls = runtime.clock.monotonic() - began, seen.calls(runtime.limits)
        costs = [run.cost for run in runs if run.cost is not None]
        costs += [cost for _, call, _ in seen.finished if (cost := _cost(call, engine))]
        is_cut_short = self._model is None and runs and not runs[-1].pending
        left = case.turns[seen.round :] if is_cut_short else []
        return Attempt(
            calls=calls,
            answer=runs[-1].text if runs else "",
            status=failure or runs[-1].status,
            rounds=len({call.round for call in calls}),
            seconds=seconds,
            tokens=sum(run.usage.total for run in runs),
            cost=sum(costs) if costs else None,
            tools=engine.tools,
            defaults={call.tool: _defaults(engine, call.tool) for call in calls},
            turns_left=sum(bool(turn.calls) for turn in left),
        )

    def _caller(self, case: Case) -> Caller | None:
        if case.caller is None:
            return None
        tools = (tool for name in case.caller.scopes_of for tool in self._engine.versions(name))
        return Caller(case.caller.id, set(case.caller.scopes).union(*(t.scopes for t in tools)))


class _Counting(Model):
    def __init__(self, model: Model, seen: Take) -> None:
        self.name, self.dialect = model.name, model.dialect
        self._model, self._seen = model, seen

    def stream(self, request: Request) -> Response:
        self._seen.round += 1
        return self._model.stream(request)

    def cost(self, usage: Usage | None) -> float | None:
        return self._model.cost(usage)


def _script(case: Case) -> Model:
    turns = (
        ScriptedTurn(*((call.tool, call.arguments) for call in turn.calls), text=turn.text)
        for turn in case.turns
    )
    return ScriptedModel(*turns, lambda _: "")


def _cost(call: Call, engine: Engine) -> float:
    prices = [p.amount for p in engine._runtime.applied.get(call.tool, ()) if isinstance(p, Cost)]
    return call.cost or (float(prices[-1]) if prices and call.attempts else 0.0)


def _defaults(engine: Engine, name: str) -> Json:
    return defaults_of(engine.tools[name], engine._runtime) if name in engine.tools else {}
