"""The tools of several engines, each as a model is shown it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from toolrail.core.tool import Tool
from toolrail.dialects.export import Declaration
from toolrail.engine.engine import Engine


class Offer(NamedTuple):
    tool: Tool[..., Any]
    declaration: Declaration


def offers_of(engines: Iterable[Engine]) -> list[Offer]:
    return [
        Offer(route.tool, Declaration(name, route.parameters.description, route.offered_schema()))
        for engine in engines
        for name, route in engine._runtime.catalog.visible(None).items()
    ]
