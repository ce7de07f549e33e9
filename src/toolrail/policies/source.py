"""Declared dependencies: a parameter that another tool's result fills, and plain order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from toolrail.arguments import parsing
from toolrail.core import faults
from toolrail.core.call import Call, Handler, Policy, TurnState
from toolrail.core.errors import DefinitionError, Refusal, StoreError
from toolrail.core.remembered import Remembered, offer
from toolrail.core.result import Json, Result
from toolrail.core.tool import Tool
from toolrail.policies.base import BuiltIn, Host, Stage
from toolrail.policies.fitting import unknown_name
from toolrail.policies.pairing import Pairing, Traits, traits_of
from toolrail.policies.published import Publication, Published, look_up
from toolrail.policies.remember import checked_path, part_of
from toolrail.results.data import dump
from toolrail.results.masks import with_private
from toolrail.results.references import Path, exact
from toolrail.store import entries


@dataclass(frozen=True, eq=False)
class Source(BuiltIn):
    """Fills a parameter from another tool's result. The model is not asked for it.

    Write `Annotated[str, Source("tool_output:parse_pdf.text_content")]`, or list it among the
    policies with `parameter=`.
    """

    stage = Stage.SOURCE
    stacks = True

    output: str
    parameter: str = ""

    def __post_init__(self) -> None:
        if not (isinstance(self.output, str) and self.output.startswith(entries.OUTPUT)):
            raise DefinitionError(
                f"Cannot read the source {self.output!r}. Write it like "
                "'tool_output:parse_pdf.text_content'."
            )

    def for_parameter(self, name: str) -> "Source":
        return replace(self, parameter=name)

    def producer(self, tools: Mapping[str, object]) -> tuple[str, Path]:
        name = whole = self.output.removeprefix(entries.OUTPUT)
        while name not in tools and (end := max(name.rfind("."), name.rfind("["))) > 0:
            name = name[:end]  # from the right, since a tool's name may have dots too
        if reason := unknown_name(name, tools):
            raise DefinitionError(f"The source {self.output!r} needs a tool: {reason}")
        return name, checked_path("Source", whole[len(name) :].removeprefix("."))

    def predecessors(self, tools: Mapping[str, object]) -> Sequence[str]:
        return self.producer(tools)[:1]

    def implies(self, tool: Tool[..., Any], host: Host) -> Iterator[tuple[str, BuiltIn]]:
        name, path = self.producer(host.tools)
        yield name, _Output(self.output, path)

    def offer(self, schema: Json) -> Json:
        others = {k: v for k, v in schema.get("properties", {}).items() if k != self.parameter}
        required = [name for name in schema.get("required", ()) if name != self.parameter]
        return schema | {"properties": others, "required": required}

    def attach(self, tool: Tool[..., Any], host: Host) -> Policy:
        names = {name: None for option in host.parameters(tool).shape for name in option.names}
        if reason := unknown_name(self.parameter, names):
            raise DefinitionError(f"Source(parameter=) on {tool.name!r} is no parameter: {reason}")
        return _Filling(self, tool, host).run


class After(BuiltIn):
    """In a turn or plan that also calls one of these tools, wait for it, and stop if it fails."""

    stage = Stage.SOURCE
    stacks = True

    def __init__(self, *tools: str) -> None:
        if not tools or not all(isinstance(name, str) for name in tools):
            raise DefinitionError('After takes names of tools, as in After("download").')
        self.tools = tools

    def predecessors(self, tools: Mapping[str, object]) -> Sequence[str]:
        return self.tools

    def attach(self, tool: Tool[..., Any], host: Host) -> None:
        for name in self.tools:
            if reason := unknown_name(name, host.tools):
                raise DefinitionError(f"After on {tool.name!r} needs a tool: {reason}")


@dataclass(frozen=True)
class _Output(BuiltIn):
    """On the tool that a source names: keeps that part of its results."""

    stage = Stage.PUBLISH
    stacks = True

    name: str
    path: Path

    def attach(self, tool: Tool[..., Any], host: Host) -> Policy:
        async def keep(call: Call, proceed: Handler) -> Result:
            result = await proceed(call)
            if found := part_of(call, result, self.path, host):
                traits = dump(dict(sorted(traits_of(exact(result.arguments_json or "{}")).items())))
                offer(call, Remembered(self.name, found[0], None, found[1], 0, 0, traits))
                if call.turn is None:  # so nothing else will save it
                    published = Published()
                    published.add(call, result, ())
                    await published.save(call.origin, host)
            return result

        return keep


class _Filling:
    def __init__(self, source: Source, tool: Tool[..., Any], host: Host) -> None:
        self._source = source
        self._producer = source.producer(host.tools)[0]
        self._host = host
        self._sourced: set[str] = host.shared((Source, tool), set)
        self._sourced.add(source.parameter)

    async def run(self, call: Call, proceed: Handler) -> Result:
        if call.cut:
            return await proceed(call)
        name, limits = self._source.parameter, self._host.limits
        try:
            repairs: parsing.Repairs = {}
            data = parsing.read_exactly(parsing.as_text(call.raw, limits), limits, repairs)
            own = traits_of({k: v for k, v in data.items() if k not in self._sourced})
            text, private, call_id = await self._find(call, own)
        except Refusal as refusal:
            return call.refuse_for(refusal)
        except StoreError as error:
            reference = faults.report("The store could not be asked for a tool's output", error)
            reason = f"its input cannot be read just now (reference {reference}). Try it later."
            return call.refuse("unavailable", reason, reference=reference)
        data[name] = exact(text)
        if private:
            with_private(call, name, "(private)", data[name])
        call.raw, call.repairs = dump(data), (*call.repairs, *repairs)
        if call_id and call_id not in call.inputs:
            call.inputs += (call_id,)
        return await proceed(call)

    async def _find(self, call: Call, own: Traits) -> tuple[str, bool, str | None]:
        """This turn's outputs come before those of earlier turns."""
        name, origin, host = self._source.output, call.origin, self._host
        recent = _Fresh.of(call.turn, name) if call.turn else _Fresh()
        fresh = recent.outputs
        best, most = recent.pairing.closest(own)
        if not best or most < len(own):
            listed = (await look_up((), origin, host)).listed
            kept = {e.arguments: e for e in listed if e.name == name and e.arguments not in fresh}
            older, its_most = Pairing((text, exact(text or "{}")) for text in kept).closest(own)
            if its_most > most:
                entry = kept[self._only(older)]
                conversation = origin.conversation
                reading = (entries.text_of, conversation, entry)
                if (text := await host.store.run(conversation, False, *reading)) is not None:
                    return text, entry.private, entry.call_id
                best = []
        publication = fresh[self._only(best)]
        return publication.entry.text, publication.entry.private, publication.call_id

    def _only(self, candidates: list[str | None]) -> str | None:
        needs = f"it needs the result of {self._producer}"
        if not candidates:
            advice = f"{needs}. Call {self._producer} first, with the same values."
        elif len(candidates) > 1:
            advice = (
                f"{needs}, and {len(candidates)} calls to that fit equally well. Call "
                f"{self._producer} first, just once, and this right after it in the same turn."
            )
        else:
            return candidates[0]
        raise Refusal("dependency_failed", advice)


class _Fresh:
    """A turn's outputs for one source: the last for each set of arguments."""

    def __init__(self) -> None:
        self.outputs: dict[str | None, Publication] = {}
        self.pairing: Pairing[str | None] = Pairing()
        self._seen = 0

    @classmethod
    def of(cls, turn: TurnState, name: str) -> "_Fresh":
        fresh: _Fresh = turn.shared.get((cls, name)) or turn.shared.setdefault((cls, name), cls())
        for each in Published.of(turn).by_name.get(name, [])[fresh._seen :]:
            fresh._seen += 1
            arguments = each.entry.arguments
            if (earlier := fresh.outputs.get(arguments)) is None:
                fresh.pairing.add(arguments, exact(arguments or "{}"))
            if earlier is None or earlier.order <= each.order:
                fresh.outputs[arguments] = each
        return fresh
