"""Carries out a `Trigger`."""

from collections.abc import Callable
from typing import Any

from toolrail.arguments import parsing
from toolrail.core import faults
from toolrail.core.call import Call, Handler
from toolrail.core.callbacks import invoke
from toolrail.core.context import Context
from toolrail.core.errors import Refusal
from toolrail.core.result import Json, Result
from toolrail.engine.flow import part
from toolrail.engine.inner import Inner, InnerCall
from toolrail.engine.runtime import Runtime
from toolrail.policies.remember import visible
from toolrail.policies.trigger import Trigger
from toolrail.policies.turn_writes import sent_digest
from toolrail.results.data import dump, parse
from toolrail.results.envelope import clip
from toolrail.results.references import Template, exact, grammar
from toolrail.store.ledger import digest

CALLBACK_SECONDS = 10.0
CHARACTERS_TOLD = 2000
_REFERENCES = grammar("result", "args")


class Firing:
    def __init__(self, trigger: Trigger, runtime: Runtime) -> None:
        self._trigger = trigger
        self._runtime = runtime

    async def __call__(self, call: Call, proceed: Handler) -> Result:
        result = await proceed(call)
        # Any other nested call stands in for another's result, and may not be kept.
        if result.error is not None or (call.nested and not isinstance(call, InnerCall)):
            return result
        notes = await self._notes(call, result)
        return result.replace(notes=(*result.notes, *notes)) if notes else result

    async def _notes(self, cause: Call, result: Result) -> list[str]:
        trigger, runtime = self._trigger, self._runtime
        not_started = f"This result should have started {trigger.tool}, but did not:"
        data = visible(result.content, cause.tool, runtime)
        properties = runtime.parameters(cause.tool).schema.get("properties", {})
        defaults = {k: v["default"] for k, v in properties.items() if _has_default(v)}
        names = {"result": data, "args": defaults | exact(result.arguments_json or "{}")}
        try:
            if trigger.when is not None and not await self._ask(trigger.when, names, cause):
                return []
            arguments = await self._arguments(names, cause)
        except Refusal as refusal:
            return [f"{not_started} {refusal.message}"]
        except Exception as error:
            reference = faults.report(f"A trigger of {cause.tool.name} raised", error, cause)
            return [f"A check for {trigger.tool} failed (reference {reference}). Tell the user."]
        if result.degraded:
            return [f"{not_started} it is not to be relied on."]
        if getattr(cause, "depth", 0) >= runtime.limits.trigger_depth:
            return [f"{not_started} the chain of triggers is too long."]
        async with Inner(runtime, cause) as inner:
            inner.published.add(cause, result, inner.order)
            outcome = await self._fire(inner, result, arguments)
        if outcome is None:
            return []
        cause.notice("triggered", tool=trigger.tool, call_id=outcome.call_id)
        when = "had already started" if outcome.replayed else "has started"
        told = clip(outcome.content, CHARACTERS_TOLD)
        return [f"This result {when} {trigger.tool} by itself, which gave: {told}", *outcome.notes]

    async def _fire(self, inner: Inner, result: Result, arguments: str) -> Result | None:
        """None if this cause has been seen in this turn, as when triggers form a circle."""
        cause, name = inner.parent, self._trigger.tool
        key = self._key(cause, result, arguments)
        if (Firing, key) in inner.turn.shared:
            return None
        inner.turn.shared[Firing, key] = True
        route = inner.route(name)
        call = inner.call(name, name, route, arguments)
        call.depth, call.inputs = getattr(cause, "depth", 0) + 1, (cause.id,)
        if cause.secrets:
            call.private, call.secrets = tuple(parse(arguments)), cause.secrets
        if route.ordered:
            if (gate := inner.open_for_writes()) is None:
                return call.refuse("skipped", "a write cannot start here. Call it directly.")
            call.key, gate.writes.is_new = key, False
        return await inner.make(route, call, inner.refusal(route, call), 0)

    def _key(self, cause: Call, result: Result, arguments: str) -> str:
        """Names the cause. In a session a read's result is left out: a replay reads it anew."""
        limits = self._runtime.limits
        what: object = cause.entry_id
        if what is None:
            seen = result.content if cause.origin.session_id is None else None
            what = cause.tool.name, sent_digest(result.arguments_json, limits), seen
        return digest(ascii((what, self._trigger.tool, sent_digest(arguments, limits))).encode())

    async def _arguments(self, names: Json, cause: Call) -> str:
        given, limits = self._trigger.arguments, self._runtime.limits
        if callable(given):
            return parsing.as_text(dict(await self._ask(given, names, cause)), limits)
        template = Template(exact(parsing.as_text(given, limits)), _REFERENCES)
        return template.fill(
            lambda reference: part(names[reference.name], reference),
            limits.argument_bytes,
        )

    async def _ask(self, function: Callable[..., Any], names: Json, cause: Call) -> Any:
        own = parse(dump(names))  # with floats, and a copy that it may change
        asked = (own["result"], own["args"], Context(cause))
        return await invoke(function, *asked, clock=self._runtime.clock, seconds=CALLBACK_SECONDS)


def _has_default(schema: object) -> bool:
    return isinstance(schema, dict) and "default" in schema
