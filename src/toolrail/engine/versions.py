"""Several versions of one tool: their order, and which of them a call gets."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from toolrail.core.call import Origin
from toolrail.core.errors import DefinitionError, StoreError
from toolrail.core.result import Result
from toolrail.core.tool import Tool, are_compatible
from toolrail.engine.catalog import Catalog, NoRoute
from toolrail.engine.route import Route
from toolrail.policies.base import Stage

if TYPE_CHECKING:
    from toolrail.engine.canaries import Canaries
    from toolrail.engine.runtime import Runtime

CATALOGS_KEPT = 64


class Versions:
    """An engine has one only if some tool of it has a version."""

    def __init__(self, tools: Iterable[Tool[..., Any]], runtime: "Runtime") -> None:
        self.tools: dict[str, dict[str, Tool[..., Any]]] = {}
        """By name and version, oldest first."""
        self.routes: dict[Tool[..., Any], Route] = {}
        self._runtime = runtime
        self._catalog = lru_cache(CATALOGS_KEPT)(self._make_catalog)
        ranked = sorted(((t.name, _checked_rank(t), t) for t in tools), key=lambda row: row[:2])
        for one, other in pairwise(ranked):
            if one[:2] == other[:2]:
                raise DefinitionError(
                    f"Two tools are named {one[0]!r} with version {one[2].version!r}. Rename one, "
                    "or give it another version."
                )
        for name, _, tool in ranked:
            self.tools.setdefault(name, {})[str(tool.version)] = tool
        self.canaries: Canaries | None = None
        if any(getattr(p, "stage", None) is Stage.CANARY for *_, t in ranked for p in t.policies):
            from toolrail.engine import canaries

            self.canaries = canaries.Canaries(self.tools, runtime)
        on_trial = self.canaries.names if self.canaries else ()
        self._several = [n for n, known in self.tools.items() if len(known) > 1 or n in on_trial]

    def open_to(self, name: str, origin: Origin, is_shown: bool = False) -> list[str]:
        """The versions that it may be given, oldest first. A new tool may have none for it."""
        if self.canaries is not None and name in self.canaries.names:
            return self.canaries.open_to(name, origin, is_shown)
        return list(self.tools[name])

    def choose(self, name: str, origin: Origin) -> str | None:
        """The version for a session that has none yet, or for a call outside a session."""
        if self.canaries is None:
            return next(reversed(self.tools[name]))
        return next(reversed(self.open_to(name, origin)), None)

    def is_withdrawn(self, name: str, version: str | None) -> bool:
        return self.canaries is not None and self.canaries.is_withdrawn(name, version)

    def nearest(self, name: str, wanted: str, among: Sequence[str] = ()) -> str:
        """That version, else the next above it or the last below. Compatible ones come first."""
        versions = list(among or self.tools[name])
        if wanted in versions:
            return wanted
        versions = [each for each in versions if are_compatible(each, wanted)] or versions
        return next((each for each in versions if _rank(each) >= _rank(wanted)), versions[-1])

    def maker(self, name: str, version: str | None) -> Tool[..., Any] | None:
        if version is None:  # the record is from before the tool had versions
            return next(iter(self.tools[name].values()))
        nearest = self.nearest(name, version)
        return self.tools[name][nearest] if are_compatible(nearest, version) else None

    def catalog(self, origin: Origin) -> Catalog:
        pins = origin.versions or {}
        return self._catalog(tuple(pins.get(n) or self.choose(n, origin) for n in self._several))

    async def call(
        self, name: str, arguments: object, origin: Origin, key: str | None = None
    ) -> Result:
        """An application's own call, which may name a version."""
        if self.canaries is not None:
            await self.canaries.prepare()
        catalog = self.catalog(origin)
        route = catalog.find(name)
        plain, _, version = str(name).rpartition("@")
        if isinstance(route, NoRoute) and (known := self.tools.get(catalog.find(plain).tool.name)):
            if version in known:
                name, route = plain, self.routes[known[version]]
            elif catalog.find(plain).tool.scopes <= origin.scopes:
                route.advice = f"The versions of {plain} are: {', '.join(known)}."
        elif key is not None:
            # A new tool that is hidden from it now may have taken the key before.
            usual = self._runtime.catalog.find(name) if isinstance(route, NoRoute) else route
            if usual.ordered and usual.tool.name in self._several:
                route = await self._first_route(usual.tool.name, origin, str(key)) or route
        return await self._runtime.start(route, name, arguments, origin, key)

    async def _first_route(self, name: str, origin: Origin, key: str) -> Route | None:
        """A key that comes again goes to the version that it went to first."""
        from toolrail.store import claims, ledger

        runtime, conversation = self._runtime, origin.conversation
        looking = (claims.look_up, ledger.entry_id(conversation, name, key), runtime.clock.now())
        with suppress(StoreError):  # which the call's own look at the ledger will report
            found = await runtime.store.run(conversation, False, *looking)
            if found and (tool := self.maker(name, found[0].version)):
                is_open = found[1].state == "unknown" and self.is_withdrawn(name, tool.version)
                # Another version says that the outcome is unknown, where this one would refuse.
                if not (is_open and self.choose(name, origin)):
                    return self.routes[tool]
        return None

    def _make_catalog(self, versions: Sequence[str | None]) -> Catalog:
        tools = dict(self._runtime.tools)
        for name, version in zip(self._several, versions, strict=True):
            if version is None:
                del tools[name]
            else:
                tools[name] = self.tools[name][version]
        if tools == self._runtime.tools:
            return self._runtime.catalog
        return Catalog([self.routes[tool] for tool in tools.values()])


def _checked_rank(tool: Tool[..., Any]) -> tuple[object, ...]:
    if not (isinstance(tool.version, str) and re.fullmatch(r"v?[0-9][\w.+-]*", tool.version)):
        raise DefinitionError(
            f'Tool {tool.name!r} has version={tool.version!r:.80}. Give text such as "1.2.0".'
        )
    return _rank(tool.version)


def _rank(version: str) -> tuple[Any, ...]:
    """Semantic versioning's order, stretched to cover "v2", "1.0", "1.0rc1" and dates."""
    text = version.removeprefix("v").partition("+")[0]
    label = text.lstrip("0123456789.")
    numbers = [int(number) for number in re.findall("[0-9]+", text.removesuffix(label))]
    while numbers and not numbers[-1]:
        numbers.pop()
    words = re.split("[.-]", label.removeprefix("-"))
    return numbers, not label, [(0, int(w)) if w.isdecimal() else (1, w) for w in words]
