"""Makes an example of a JSON Schema: it proposes values, and a validator picks the first good."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import jsonschema_rs

from toolrail.arguments.shapes import item_schemas
from toolrail.core.result import Json
from toolrail.dialects.export.keywords import ABOUT_TYPE, UNIONS, Schema, as_object, types_of
from toolrail.dialects.export.merging import intersect
from toolrail.dialects.export.references import References
from toolrail.results import example_scalars

STEPS = 20_000
"""How many values are proposed in all. Optional parts are added only within the next two bounds."""
OPTIONAL_STEPS = 500
OPTIONAL_DEPTH = 4
DEPTH = 32
ITEMS = 1_000
VISITS = 2
"""How often a recursive schema may be entered on the way to one value."""

Above = tuple[Sequence[Json], ...]
"""The schemas of each value that encloses this one."""


def example(schema: Json) -> Any:
    """A valid value if one can be found, else one of the right shape. Always the same one."""
    for checked in (True, False):
        for value in _Maker(schema, checked).values(schema, ()):
            return value
    return None


class _Maker:
    def __init__(self, root: Json, checked: bool) -> None:
        self._references = References(root)
        self._steps = 0
        self._validators = {}
        if checked:
            by_pointer = jsonschema_rs.validator_map_for(root, validate_formats=True, offline=True)
            self._validators = {id(node): by_pointer.get(at) for at, node in _nodes(root, "#")}

    def values(self, schema: Schema, above: Above) -> Iterator[Any]:
        parts = self._parts(schema, [])
        visits = (sum(any(part is other for other in level) for level in above) for part in parts)
        if schema is False or len(above) > DEPTH or max(visits) >= VISITS:
            return
        validators = [v for part in parts if (v := self._validators.get(id(part)))]
        for value in self._proposals(parts, _unions(parts), above):
            self._steps += 1
            if all(validator.is_valid(value) for validator in validators):
                yield value

    def _parts(self, schema: Schema, found: list[Json]) -> list[Json]:
        """Add to `found` the schema and all that `$ref` and `allOf` join to it."""
        node = as_object(schema)
        if not any(node is other for other in found):
            found.append(node)
            target = self._references.target(node) if "$ref" in node else None
            for member in chain([target] if target else (), node.get("allOf", ())):
                self._parts(member, found)
        return found

    def _proposals(self, parts: list[Json], unions: list[Any], above: Above) -> Iterator[Any]:
        self._steps += 1
        if self._steps > STEPS:
            return
        node = intersect(parts)
        yield from _suggested(node)
        if unions:
            for branch in sorted(unions[0], key=lambda each: types_of(as_object(each)) == ["null"]):
                joined = self._parts(branch, list(parts))
                added = joined[len(parts) :]
                if not any(part is other for part in added for other in chain(*above[:-1])):
                    yield from self._proposals(joined, unions[1:] + _unions(added), above)
            return
        for kind in _kinds(node):
            if kind == "object":
                yield from self._objects(node, (*above, parts))
            elif kind == "array":
                yield from self._arrays(node, (*above, parts))
            else:
                yield from example_scalars.proposals(kind, node)

    def _has_room(self, above: Above) -> bool:
        return self._steps < OPTIONAL_STEPS and len(above) <= OPTIONAL_DEPTH

    def _objects(self, node: Json, above: Above) -> Iterator[Json]:
        listed, required = node.get("properties", {}), node.get("required", ())
        others = node.get("additionalProperties", True)
        least = _count(node, "minProperties", 0)
        choices: dict[str, Iterator[Any]] = {}
        whole: Json = {}
        for name in dict.fromkeys([*listed, *required, *(f"key{n + 1}" for n in range(least))]):
            schema = listed.get(name, others)
            is_shown = name in listed and not as_object(schema).get("writeOnly")
            if name in required or len(whole) < least or (is_shown and self._has_room(above)):
                choices[name] = self.values(schema, above)
                whole.update((name, value) for value in islice(choices[name], 1))
                if name in required and name not in whole:
                    return
        yield whole
        yield {name: whole[name] for name in required}
        # One field changed at a time, for arrays whose items must differ.
        for name, rest in choices.items():
            yield from ({**whole, name: value} for value in rest)

    def _arrays(self, node: Json, above: Above) -> Iterator[list[Any]]:
        first, rest = item_schemas(node)
        if "contains" in node:
            first = first + [{"allOf": [rest, node["contains"]]}] * _count(node, "minContains", 1)
        least = max(_count(node, "minItems", 0), len(first))
        items = [value for schema in first for value in islice(self.values(schema, above), 1)]
        more = self.values(rest, above)
        while len(items) < max(least, self._has_room(above)):
            fresh = list(islice((value for value in more if value not in items), 1))
            if not fresh and not items:
                break
            items += fresh or items[-1:]
            if not node.get("uniqueItems"):
                more = iter(())
            self._steps += len(repr(items[-1])) // 10  # a copy costs nothing to make, but is sent
            if self._steps > STEPS:
                break
        yield items
        yield []


def _count(node: Json, keyword: str, default: int) -> int:
    return int(min(node.get(keyword, default), ITEMS))


def _unions(parts: Sequence[Json]) -> list[Any]:
    return [part[keyword] for part in parts for keyword in UNIONS if keyword in part]


def _suggested(node: Json) -> Iterator[Any]:
    """What the schema's author has written down. A null is left for last, as it shows nothing."""
    if "const" in node:
        yield node["const"]
    examples = node.get("examples")
    named = [node[keyword] for keyword in ("example", "default") if keyword in node]
    listed = chain(examples if isinstance(examples, list) else (), named, node.get("enum", ()))
    yield from (value for value in listed if value is not None)
    if None in node.get("enum", ()):
        yield None


def _kinds(node: Json) -> list[str]:
    if stated := types_of(node):
        return sorted(stated, key=lambda kind: kind == "null")
    hinted = [kind for kind, keywords in ABOUT_TYPE.items() if keywords & node.keys()]
    return list(dict.fromkeys([*hinted, "string", "integer", "null"]))


def _nodes(data: Any, pointer: str) -> Iterator[tuple[str, Json]]:
    if isinstance(data, dict):
        yield pointer, data
    if isinstance(data, dict | list):
        for key, child in data.items() if isinstance(data, dict) else enumerate(data):
            step = str(key).replace("~", "~0").replace("/", "~1")
            yield from _nodes(child, f"{pointer}/{step}")
