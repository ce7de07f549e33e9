"""The tools of one catalog, made searchable."""

from functools import lru_cache

from toolrail.engine.catalog import Catalog
from toolrail.engine.finder import FIND_TOOLS
from toolrail.routing.documents import describe
from toolrail.routing.index import Index, View
from toolrail.routing.settings import Embed, Match

VIEWS_KEPT = 64


class Shelf:
    def __init__(self, catalog: Catalog, embed: Embed | None) -> None:
        routes = {name: r for name, r in catalog.visible(None).items() if name != FIND_TOOLS}
        self._names = [(route.tool.name, name) for name, route in routes.items()]
        self._tools = [route.tool for route in routes.values()]
        documents = [
            describe(route.tool.name, route.parameters.description, route.offered_schema())
            for route in routes.values()
        ]
        self._index = Index(documents, embed)
        self._view = lru_cache(VIEWS_KEPT)(self._make_view)

    def search(
        self, query: str, k: int, scopes: frozenset[str] | None, without: frozenset[str]
    ) -> list[Match]:
        view = self._view(scopes, without) if scopes is not None or without else None
        names = self._names
        return [Match(names[n][0], s, names[n][1]) for n, s in self._index.rank(query, k, view)]

    def _make_view(self, scopes: frozenset[str] | None, without: frozenset[str]) -> View:
        return self._index.view(
            [
                position
                for position, tool in enumerate(self._tools)
                if (scopes is None or tool.scopes <= scopes) and tool.name not in without
            ]
        )
