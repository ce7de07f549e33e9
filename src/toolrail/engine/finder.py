"""An engine's tool search: its settings, and an index for each catalog, built at first use."""

import asyncio
import threading
from collections.abc import Callable, Collection
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

from toolrail.core.call import Origin
from toolrail.core.errors import DefinitionError
from toolrail.engine.catalog import Catalog
from toolrail.engine.route import Route
from toolrail.routing import Match, Routing

if TYPE_CHECKING:
    from toolrail.engine.runtime import Runtime
    from toolrail.engine.selection import Selection
    from toolrail.routing.settings import Embed

T = TypeVar("T")

FIND_TOOLS = "find_tools"
VIEWS_KEPT = 64


class Shelf:
    """The searchable tools of one catalog."""

    def __init__(self, catalog: Catalog, embed: "Embed | None") -> None:
        from toolrail.routing.documents import describe
        from toolrail.routing.index import Index

        routes = {name: r for name, r in catalog.visible(None).items() if name != FIND_TOOLS}
        self._names = [(route.tool.name, name) for name, route in routes.items()]
        self._tools = [route.tool for route in routes.values()]
        documents = [
            describe(route.tool.name, route.parameters.description, route.offered_schema())
            for route in routes.values()
        ]
        self._index = Index(documents, embed)
        self._among = lru_cache(VIEWS_KEPT)(self._positions)

    def search(
        self, query: str, k: int, scopes: frozenset[str] | None, without: frozenset[str]
    ) -> list[Match]:
        among = self._among(scopes, without) if scopes is not None or without else None
        names = self._names
        return [Match(names[n][0], s, names[n][1]) for n, s in self._index.rank(query, k, among)]

    def _positions(self, scopes: frozenset[str] | None, without: frozenset[str]) -> Collection[int]:
        return frozenset(
            position
            for position, tool in enumerate(self._tools)
            if (scopes is None or tool.scopes <= scopes) and tool.name not in without
        )


class Finder:
    def __init__(self, runtime: "Runtime") -> None:
        self.routing = Routing()
        self.pinned: list[str] = []
        self.members: dict[str, list[str]] = {}
        """The tools of each group."""
        self.selections: WeakValueDictionary[str, Selection] = WeakValueDictionary()
        """The run under way in each conversation, for as long as somebody holds it."""
        self._runtime = runtime
        self._embed: Embed | None = None
        self._shelves: WeakKeyDictionary[Catalog, Shelf] = WeakKeyDictionary()
        self._building = threading.Lock()

    def configure(self, routing: Routing) -> None:
        from toolrail.routing.groups import named

        if not isinstance(routing, Routing):
            raise DefinitionError("Engine(routing=) takes a toolrail.routing.Routing(...).")
        names = self._runtime.tools
        self.routing = routing
        self.pinned = named(routing.pinned, names, "Routing(pinned=)")
        self.members = {g.name: named(g.tools, names, f"Group {g.name!r}") for g in routing.groups}

    @cached_property
    def built_in(self) -> list[str]:
        """The listed tools that come with toolrail. They serve any request, so none finds them."""
        tools = self._runtime.tools.values()
        return [t.name for t in tools if str(t.__module__).startswith("toolrail.builtins.")]

    def lend(self, catalog: Catalog) -> Route:
        """`find_tools`, which can be called from now on even if the engine does not list it."""
        route = catalog.get(FIND_TOOLS)
        if route is None:
            from toolrail.engine.find_tools import find_tools

            runtime = self._runtime
            route = runtime.shared(
                FIND_TOOLS, lambda: runtime._compile(find_tools, runtime.policies)
            )
            catalog.lend(route)
        return route

    def search(
        self,
        catalog: Catalog,
        scopes: frozenset[str] | None,
        query: str,
        k: int,
        without: frozenset[str] = frozenset(),
    ) -> list[Match]:
        if not isinstance(query, str):
            raise TypeError(f"A query is text, got {query!r:.80}.")
        if not isinstance(k, int) or k < 0:
            raise ValueError(f"k is a whole number of zero or more, got {k!r:.80}.")
        shelf = self._shelves.get(catalog) or self._build(catalog)
        return shelf.search(query, k, catalog.relevant(scopes), without)

    async def search_async(self, origin: Origin, query: str, k: int) -> list[Match]:
        catalog = self._runtime.catalog_for(origin)
        return await self.aside(catalog, lambda: self.search(catalog, origin.scopes, query, k))

    async def aside(self, catalog: Catalog, searching: Callable[[], T]) -> T:
        """Search without holding up the event loop. A lexical search is quicker than a thread."""
        if self._embed is None and catalog in self._shelves:
            return searching()
        return await asyncio.to_thread(searching)

    def _build(self, catalog: Catalog) -> Shelf:
        with self._building:
            if catalog not in self._shelves:
                self._shelves[catalog] = Shelf(catalog, self._embed)
            return self._shelves[catalog]
