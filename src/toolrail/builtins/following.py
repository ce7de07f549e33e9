"""Follows a long call's handle, in any engine that shares the store."""

import asyncio
from contextlib import suppress
from typing import Any, cast

from toolrail.core.call import Call, Policy
from toolrail.core.errors import Code
from toolrail.core.result import Result
from toolrail.engine.runtime import Runtime
from toolrail.policies import ledger_answers
from toolrail.policies.collect import Collector
from toolrail.policies.handle import ending, still_running
from toolrail.policies.shape import DEFAULT_SHAPE
from toolrail.runners import runner_for
from toolrail.runners.temporal.wire import rebuilt
from toolrail.store import claims, handles, ledger

LOOK_SECONDS = 0.1


class Job:
    def __init__(self, call: Call, runtime: Runtime) -> None:
        self._call = call
        self._runtime = runtime
        self._handle: str = call.arguments["handle"]

    async def follow(self) -> Result:
        call, runtime = self._call, self._runtime
        notes = await self._update({})
        maker = notes and runtime.maker(notes["tool"], notes["version"])
        if not notes or not maker or not maker.scopes <= call.origin.scopes:
            return call.fail("failed", "That handle is unknown or has expired. Copy it exactly.")
        first = Call(call.id, maker.name, maker, notes["arguments"], call.origin)
        first.arguments_json, first.nested = notes["arguments"], call.nested
        first.secrets = tuple(map(tuple, notes["secrets"]))
        if call.arguments.get("cancel"):
            if notes["entry"]:
                return call.fail(
                    "denied", f"{maker.name} has begun, and cannot be stopped halfway."
                )
            notes = await self._cancel(first, notes)
        end = runtime.clock.monotonic() + call.arguments.get("wait", 10)
        look = self._of_write if notes["entry"] else self._of_read
        while (result := await look(first, notes, end)) is None:
            if runtime.clock.monotonic() >= end:
                return still_running(
                    call, "timeout", maker.name, self._handle, notes.get("progress")
                )
            await runtime.clock.sleep(LOOK_SECONDS)
            notes = await self._update({}) or notes
        shape = cast(Policy, DEFAULT_SHAPE.attach(maker, runtime))
        shaped = await shape(first, lambda _: _now(result))
        return shaped.replace(name=call.tool.name, arguments_json=call.arguments_json)

    async def _of_write(self, first: Call, notes: dict[str, Any], end: float) -> Result | None:
        runtime, id, conversation = self._runtime, notes["entry"], notes["conversation"]
        found = await runtime.store.run(
            conversation, False, claims.look_up, id, runtime.clock.now()
        )
        if found and found[1].state == "unknown":
            await runtime.find_out(found[1], first.origin)
            now = runtime.clock.now()
            found = await runtime.store.run(conversation, False, claims.look_up, id, now)
        if found is None:
            return ledger_answers.unknown(first)
        if (entry := found[1]).state == "running":
            return None
        if conversation == first.origin.conversation:  # so the same write again is deliberate
            await runtime.owed.ensure(
                conversation, False, ledger.deliver, [entry.id], runtime.terms()
            )
        result = ledger_answers.stored(first, entry, Collector.of(first.tool, runtime).return_type)
        return result.replace(replayed=False)

    async def _of_read(self, first: Call, notes: dict[str, Any], end: float) -> Result | None:
        runtime, collector = self._runtime, Collector.of(first.tool, self._runtime)
        if "outcome" in notes:
            _, value, error, said, degraded = notes["outcome"]
            if error:
                return first.fail(cast(Code, error[0]), error[1])
            result = first.succeed(rebuilt(value, notes["files"], collector.return_type))
            return result.replace(notes=tuple(said or ()), degraded=degraded)
        if notes["is_tended"]:
            return None
        if not (notes["activity"] and (runner := self._runner(first))):
            return first.fail("failed", f"{first.name} was cut short by a restart. Call it again.")
        with suppress(TimeoutError):
            async with asyncio.timeout(max(end - runtime.clock.monotonic(), 1)):
                outcome = await runner.collect(first, notes["activity"])
            first.arguments = runtime.parameters(first.tool).check(first.raw)[0]
            saved = await self._update(ending(first, await collector.result(first, outcome)))
            return await self._of_read(first, saved, end) if saved else None
        return None

    async def _cancel(self, first: Call, notes: dict[str, Any]) -> dict[str, Any]:
        stopped = first.fail("cancelled", f"{first.name} was stopped, as asked.")
        notes = await self._update(ending(first, stopped) | {"cancelled": True}) or notes
        if notes["activity"] and not notes["is_tended"] and (runner := self._runner(first)):
            await runner.cancel(notes["activity"])
        return notes

    def _runner(self, first: Call) -> Any:
        runner = runner_for(first.tool, None, self._runtime)
        return runner if hasattr(runner, "collect") else None

    async def _update(self, changes: dict[str, Any]) -> dict[str, Any] | None:
        runtime, handle, owner = self._runtime, self._handle, self._call.origin.owner
        now = runtime.clock.now()
        return await runtime.store.run(handle, False, handles.update, handle, owner, changes, now)


async def _now(result: Result) -> Result:
    return result
