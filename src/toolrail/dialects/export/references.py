"""Finds what a `$ref` points to, and gives each target one name under the root's `$defs`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from urllib.parse import unquote, urljoin

from toolrail.core.result import Json
from toolrail.core.subschemas import follow
from toolrail.dialects.export.keywords import as_object, children, walk

PREFIX = "#/$defs/"


class References:
    """The references within one schema. Other documents are never fetched."""

    def __init__(self, root: Json) -> None:
        self.size = 0
        """How many schemas the document holds."""
        self.targets: list[tuple[str, Json]] = []
        """Each target that was given a name, in order of first use."""
        self._names: dict[int, str] = {}
        self._taken: set[str] = set()
        self._bases: dict[int, str] = {}
        self._places: dict[tuple[str, str], Json] = {("", ""): root}
        pending = [(root, "")]
        while pending:
            node, base = pending.pop()
            if "$id" in node:
                base, fragment = _locate(base, node["$id"])
                self._places[base, fragment] = node
            for keyword in ("$anchor", "$dynamicAnchor"):
                if keyword in node:
                    self._places[base, node[keyword]] = node
            self.size += 1
            self._bases[id(node)] = base
            pending.extend((child, base) for child in children(node))

    def target(self, holder: Json) -> Json | None:
        """What `holder["$ref"]` points to. `holder` is a node of the document, not a copy."""
        address, fragment = _locate(self._bases.get(id(holder), ""), holder["$ref"])
        if not fragment.startswith("/"):
            return self._places.get((address, fragment))
        try:
            _, found = follow(self._places[address, ""], "#" + holder["$ref"].partition("#")[2])
        except LookupError:
            return None
        return as_object(found) if isinstance(found, dict | bool) else None

    def pointer(self, holder: Json) -> str | None:
        """The exported form of `holder["$ref"]`."""
        target = self.target(holder)
        if target is None:
            return None
        if id(target) not in self._names:
            last_step = re.split("[/#]", holder["$ref"])[-1]
            name = re.sub(r"[^a-zA-Z0-9_.-]", "_", last_step) or "Root"
            while name in self._taken:
                name += f"_{len(self.targets)}"
            self._taken.add(name)
            self._names[id(target)] = name
            self.targets.append((name, target))
        return PREFIX + self._names[id(target)]


def _locate(base: str, reference: str) -> tuple[str, str]:
    address, _, fragment = reference.partition("#")
    with suppress(ValueError):  # a malformed address is only ever equal to itself
        address = urljoin(base, address)
    return address, unquote(fragment)


def referred_name(exported: Json) -> str:
    reference: str = exported["$ref"]
    return reference.removeprefix(PREFIX)


def dependency_order(definitions: Mapping[str, Json]) -> tuple[list[str], list[str]]:
    """Split exported definitions: those that end, leaves first, and those that reach a cycle."""
    sorter = TopologicalSorter(
        {
            name: [referred_name(node) for node in walk(definition) if "$ref" in node]
            for name, definition in definitions.items()
        }
    )
    with suppress(CycleError):  # the sorter still hands out all that no cycle blocks
        sorter.prepare()
    settled: dict[str, None] = {}
    while ready := sorter.get_ready():
        settled.update(dict.fromkeys(ready))
        sorter.done(*ready)
    return list(settled), [name for name in definitions if name not in settled]
