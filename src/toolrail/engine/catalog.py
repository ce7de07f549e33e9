"""An engine's tools by name, and as each caller may see them."""

from collections.abc import Sequence
from functools import cached_property

from jiter import from_json
from pydantic_core import to_json

from toolrail.core.call import Call
from toolrail.core.events import Done
from toolrail.core.result import Json, Result
from toolrail.core.tool import Tool
from toolrail.engine.route import Route

NAME_CHARACTERS = 128
"""How much of an invented name is kept."""
NAMES_LISTED = 10
EXPORTS_KEPT = 64


class Catalog:
    def __init__(self, routes: Sequence[Route]) -> None:
        self._routes = {route.tool.name: route for route in routes}
        self._scopes = frozenset[str]().union(*(route.tool.scopes for route in routes))
        self._exports: dict[object, bytes] = {}

    @cached_property
    def _offered(self) -> dict[str, Route]:
        from toolrail.dialects.export.names import portable_names

        names = portable_names(self._routes)
        return {names[name]: route for name, route in self._routes.items()}

    def find(self, name: str) -> "Route | NoRoute":
        """Look a tool up by its own name or by the one that models see."""
        return self._routes.get(name) or self._offered.get(name) or NoRoute(name, self)

    def is_read(self, name: str) -> bool:
        route = self._routes.get(name) or self._offered.get(name)
        return route is not None and not route.ordered

    def has(self, name: str) -> bool:
        return name in self._routes or name in self._offered

    def visible(self, scopes: frozenset[str] | None) -> dict[str, Route]:
        return {
            name: route
            for name, route in self._offered.items()
            if scopes is None or route.tool.scopes <= scopes
        }

    def schemas(self, dialect: str, strict: bool, scopes: frozenset[str] | None) -> list[Json]:
        from toolrail.dialects.export import Declaration, declare

        key = (dialect, strict, scopes and scopes & self._scopes)
        text = self._exports.get(key)
        if text is None:
            declarations = [
                Declaration(name, route.parameters.description, route.offered_schema())
                for name, route in self.visible(scopes).items()
            ]
            if len(self._exports) >= EXPORTS_KEPT:
                self._exports.clear()
            text = self._exports[key] = to_json(declare(declarations, dialect, strict))
        # Kept as text, so that each caller gets a copy that it may edit.
        schemas: list[Json] = from_json(text)
        return schemas


class NoRoute:
    """Answers the calls to a name that no tool has."""

    ordered = False
    steppable = True
    dry_run = False
    advice: str | None = None

    def __init__(self, name: object, catalog: Catalog) -> None:
        kept = str(name)[:NAME_CHARACTERS].encode(errors="replace").decode()
        self.tool = Tool(self.run, name=kept.strip() or "(no name)", effect="pure")
        self._catalog = catalog

    @property
    def dry(self) -> "NoRoute":
        return self

    async def run(self, call: Call) -> Result:
        from difflib import get_close_matches

        names = list(self._catalog.visible(call.origin.scopes))
        if self.advice:
            advice = self.advice
        elif near := get_close_matches(self.tool.name, names, 2, 0.65):
            advice = f"Did you mean {' or '.join(near)}?"
        elif 0 < len(names) <= NAMES_LISTED:
            advice = f"The tools are: {', '.join(names)}."
        else:
            advice = "Call only the tools that you were offered."
        result = call.fail("unknown_tool", f"There is no tool named {self.tool.name!r}. {advice}")
        call.emit(Done, result)
        return result
