"""One read that answers for several others."""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

from toolrail.core.call import Call, Handler, Policy
from toolrail.core.errors import DefinitionError
from toolrail.core.result import Json, Result
from toolrail.core.tasks import pause, set_if_pending
from toolrail.core.tool import Tool
from toolrail.policies.base import BuiltIn, Host, Stage
from toolrail.policies.budget import price_of
from toolrail.policies.check import Check
from toolrail.policies.checking import Checker
from toolrail.policies.fitting import named_read, unless_read
from toolrail.policies.ledger import first_of
from toolrail.policies.remember import checked_path, visible
from toolrail.results.data import dump
from toolrail.results.references import Path, follow

GATHERING_PASSES = 2
"""Passes of the event loop in which calls that were started together all arrive."""


class Covers(BuiltIn):
    """This tool's result holds those of other reads that take the same arguments.

    Args:
        parts: For each tool that it covers, the path of that tool's result within this one's.
    """

    stage = Stage.MERGE

    def __init__(self, parts: Mapping[str, str]) -> None:
        if not (isinstance(parts, Mapping) and parts):
            raise DefinitionError(
                'Covers takes tools and paths, as in Covers({"get_logo": "logo"}).'
            )
        self.parts = {name: checked_path("Covers", path) for name, path in parts.items()}

    def unfit(self, tool: Tool[..., Any]) -> str | None:
        return unless_read(tool, "a write cannot stand in for reads")

    def implies(self, tool: Tool[..., Any], host: Host) -> Iterator[tuple[str, BuiltIn]]:
        whole = host.parameters(tool).schema
        for name, path in self.parts.items():
            part = host.parameters(named_read(name, self, tool, host)).schema
            if name == tool.name or not _takes_all(whole, part):
                raise DefinitionError(
                    f"{tool.name!r} cannot cover {name!r}: it must be another tool, and take the "
                    "same arguments."
                )
            yield name, _Covered(tool.name, path)

    def attach(self, tool: Tool[..., Any], host: Host) -> Policy:
        async def share(call: Call, proceed: Handler) -> Result:
            group = _Group.of(call, tool.name, host)
            if group is None or group.is_answered:
                return await proceed(call)
            group.is_answered, result = True, None
            try:
                await group.gather()
                result = await proceed(call)
                return result
            finally:
                set_if_pending(group.whole, result)

        return share


def _takes_all(whole: Json, part: Json) -> bool:
    names = part.get("properties", ())
    return set(whole.get("required", ())) <= set(names) <= set(whole.get("properties", ()))


class _Group:
    """The calls of one turn that are starting now, and that one call could answer."""

    def __init__(self, key: object, table: dict[object, Any]) -> None:
        self.tools: list[Tool[..., Any]] = []
        self.is_answered = False
        self.whole: asyncio.Future[Result | None] = asyncio.get_running_loop().create_future()
        self._key, self._table = key, table

    @staticmethod
    def of(call: Call, cover: str, host: Host) -> "_Group | None":
        if call.turn is None:
            return None
        key = (_Group, cover, host.parameters(call.tool).canonical(call.arguments))
        table = call.turn.shared
        group: _Group = table.get(key) or table.setdefault(key, _Group(key, table))
        return group

    async def gather(self) -> None:
        try:
            for _ in range(GATHERING_PASSES):
                await pause()
        finally:  # a later call may come after a write, so it starts afresh
            if self._table.get(self._key) is self:
                del self._table[self._key]


@dataclass(frozen=True)
class _Covered(BuiltIn):
    stage = Stage.MERGE
    stacks = True

    cover: str
    path: Path

    def attach(self, tool: Tool[..., Any], host: Host) -> Policy:
        check = cast(Check, first_of(Check, host.applied[tool]))
        checker, cover = Checker(check, tool, host), host.tools[self.cover]

        async def merge(call: Call, proceed: Handler) -> Result:
            may_use = cover.scopes <= call.origin.scopes
            group = _Group.of(call, self.cover, host) if may_use else None
            if group is None:
                return await proceed(call)
            group.tools.append(tool)
            await group.gather()
            if not group.is_answered:
                if not _is_cheaper(cover, group.tools, host):
                    return await proceed(call)
                await self._ask(group, call, host)
            whole = await asyncio.shield(group.whole)
            if whole is not None and whole.ok and not (whole.degraded or whole.images):
                try:
                    text = dump(follow(visible(whole.content, cover, host), self.path))
                except LookupError:
                    return await proceed(call)
                part = await checker.judge(call, call.answer(checker.return_type.load(text), text))
                if part.ok and not part.degraded:
                    call.notice("merged", into=self.cover)
                    return part
            return await proceed(call)

        return merge

    async def _ask(self, group: _Group, call: Call, host: Host) -> None:
        group.is_answered, result = True, None
        try:
            result = await host.call(self.cover, call.arguments_json, call.origin, parent=call)
        finally:
            set_if_pending(group.whole, result)


def _is_cheaper(cover: Tool[..., Any], parts: list[Tool[..., Any]], host: Host) -> bool:
    """By price or, where that is equal, by the number of calls."""
    return (price_of(cover, host), 1) < (sum(price_of(part, host) for part in parts), len(parts))
