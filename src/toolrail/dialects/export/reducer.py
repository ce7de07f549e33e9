"""Brings a tool's schema within a provider's subset."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from toolrail.core.result import Json
from toolrail.dialects.export import merging, shapes, wording
from toolrail.dialects.export.keywords import (
    CONSTRAINTS,
    NOTES,
    ONE_SCHEMA,
    SCHEMA_LIST,
    SCHEMA_MAP,
    UNIONS,
    Schema,
    as_object,
    types_of,
    walk,
    words,
)
from toolrail.dialects.export.references import References, dependency_order, referred_name
from toolrail.dialects.export.subsets import REFUSED_AT_ROOT, NotStrict, Subset

ROOT = "the top level"
"""The `where` of the root. A `where` names a node in the log."""

_SCALARS = ("string", "integer", "number", "boolean", "null")
_STRUCTURE = words("properties required additionalProperties items prefixItems")
_COMBINING = words("$ref allOf anyOf oneOf")
_MAY_STAY_BOOLEAN = words("additionalProperties unevaluatedProperties unevaluatedItems")

# Merging copies a reference's target, which could go on for ever or double at each step.
_MOST_NESTED_COPIES = 24
_MOST_GROWTH = 20
_FREE_WORK = 2_000


def reduce_schema(schema: Json, subset: Subset) -> Json:
    """Return the schema within the subset. Raises NotStrict only for a closed subset."""
    return _Reducer(schema, subset).export()


class _Reducer:
    def __init__(self, root: Json, subset: Subset) -> None:
        self.root = root
        self.subset = subset
        self.copying: list[set[int]] = []
        """The nodes whose `$ref` is being replaced by its target, outermost first."""
        self.work = 0
        self.has_references = False

    @cached_property
    def references(self) -> References:
        self.has_references = True
        return References(self.root)

    def export(self) -> Json:
        if _COMBINING.isdisjoint(self.root):
            exported = self._export_root(self.root)
        else:
            with self._as_one_object(self.root, ROOT) as root:
                exported = self._export_root(root)
        if self.has_references and self.references.targets:
            exported["$defs"] = self._definitions()
        return exported

    def _export_root(self, root: Json) -> Json:
        exported = self._emit(self._shaped({**root, "type": "object"}, ROOT), ROOT)
        exported.setdefault("properties", {})
        return exported

    def _definitions(self) -> Json:
        # The list of targets grows while it is read, as definitions name further ones.
        definitions = {
            name: self._reduce(target, f"{name!r}") for name, target in self.references.targets
        }
        if self.subset.recursion != "anywhere":
            _, recursive = dependency_order(definitions)
            if recursive and self.subset.recursion == "never":
                raise NotStrict(f"{recursive[0]!r} is recursive")
            cycles = set(recursive)
            for name in recursive:
                _make_recursion_optional(definitions[name], cycles)
        return definitions

    def _reduce(self, schema: Schema, where: str) -> Json:
        self.work += 1
        node = as_object(schema)
        if node.get("type") in _SCALARS and node.keys() <= self.subset.untouched:
            return dict(node)
        if self.subset.whole:
            return self._keep_whole(node, where)
        if "$ref" not in node and "allOf" not in node:
            return self._reduce_merged(node, where)
        parts = merging.conjuncts(node)
        holders = [part for part in parts if "$ref" in part]
        own = merging.intersect(parts)
        if len(holders) == 1 and own.keys().isdisjoint(_STRUCTURE | _COMBINING):
            return self._reference(holders[0], own, where)
        with self._merged(node, where) as merged:
            return self._reduce_merged(merged, where)

    def _keep_whole(self, node: Json, where: str) -> Json:
        pointer = self.references.pointer(node) if "$ref" in node else None
        if "$dynamicRef" in node or ("$ref" in node and pointer is None):
            node = merging.with_lost_parts(node)
        exported = self._emit(self._shaped(node, where), where)
        return {"$ref": pointer, **exported} if pointer else exported

    def _reduce_merged(self, node: Json, where: str) -> Json:
        """Reduce a node whose `$ref` and `allOf` have been folded in."""
        if not node.keys().isdisjoint(UNIONS):
            if "properties" in node:
                with self._as_one_object(node, where) as folded:
                    return self._reduce_merged(folded, where)
            if node.keys().isdisjoint({"items", "prefixItems", "enum", "const", "allOf"}):
                return self._union(node, where)
            node = _unions_restated(node)
        node = shapes.typed_literals(node, self.subset)
        if "anyOf" in node:  # its values have several types
            return self._union(node, where)
        if "type" not in node or "$dynamicRef" in node:
            self._give_up(f"{where} has no fixed type")
        return self._emit(self._shaped(node, where), where)

    def _reference(self, holder: Json, beside: Json, where: str) -> Json:
        pointer = self.references.pointer(holder)
        if pointer is None:
            self._give_up(f"{where} refers to a schema outside the tool's own")
            return self._reduce_merged(beside, where)
        exported = self._emit(shapes.annotations_of(beside), where)
        constraints = (keyword for keyword in beside if keyword in CONSTRAINTS)
        wording.add_notes(exported, (wording.restate(k, beside[k]) for k in constraints))
        if not self.subset.bare_references:
            return {"$ref": pointer, **shapes.without(exported, "title")}
        if "description" in exported:
            return {"anyOf": [{"$ref": pointer}], **exported}
        return {"$ref": pointer}

    def _union(self, node: Json, where: str) -> Json:
        """Export a union as `anyOf` with only annotations beside it."""
        keyword = "anyOf" if "anyOf" in node else "oneOf"
        outer = shapes.annotations_of(node)
        if keyword == "oneOf" and "discriminator" not in node:
            outer = shapes.noted(outer, "Must fit exactly one of the options.")
        shared = {k: v for k, v in node.items() if k in CONSTRAINTS and k != keyword}
        if "oneOf" in shared:
            outer = shapes.noted(outer, wording.restate("oneOf", shared.pop("oneOf")))
        # These depend on their neighbours, or would be copied into every branch.
        for other in [k for k in shared if k in ONE_SCHEMA or k in SCHEMA_MAP]:
            if not (other in _MAY_STAY_BOOLEAN and shared[other] is False):
                self._give_up(f"{where} has {other} beside a union")
            outer = shapes.noted(outer, wording.restate(other, shared.pop(other)))
        branches: list[Json] = []
        for branch in [branch for branch in node[keyword] if branch is not False] or [False]:
            reduced = self._reduce({"allOf": [branch, shared]} if shared else branch, where)
            branches += reduced["anyOf"] if reduced.keys() == {"anyOf"} else [reduced]
        return {"anyOf": branches, **self._emit(outer, where)}

    def _shaped(self, node: Json, where: str) -> Json:
        subset, types = self.subset, types_of(node)
        if not subset.whole:
            node = shapes.only_relevant(node)
        if "array" in types or "items" in node or "prefixItems" in node:
            node = shapes.array(node, subset)
        if "required" in node and (where is ROOT or "properties" in node or not subset.whole):
            node = shapes.declared(node)
        if subset.closed and "object" in types:
            return shapes.closed(node, subset, where, is_root=where is ROOT)
        if node.get("patternProperties") and not subset.whole and "additionalProperties" in node:
            # Without the patterns, it would also apply to the keys that they allow.
            note = wording.restate("additionalProperties", node["additionalProperties"])
            return shapes.noted(shapes.without(node, "additionalProperties"), note)
        return node

    def _emit(self, node: Json, where: str) -> Json:
        """Keep each keyword that the subset takes, and restate the others."""
        subset = self.subset
        exported: Json = {}
        notes: list[str] = []
        for keyword, value in node.items():
            if (
                keyword in subset.keywords
                and (keyword not in subset.accepts or subset.accepts[keyword](value))
                and not (keyword in REFUSED_AT_ROOT and where is ROOT)
            ):
                exported[keyword] = self._reduce_value(keyword, value, where)
            elif keyword == NOTES:
                notes += value
            else:
                notes.append(wording.restate(keyword, value))
        if notes:
            wording.add_notes(exported, notes)
        if subset.all_required and "properties" in exported:
            _require_all(exported)
        return exported

    def _reduce_value(self, keyword: str, value: Any, where: str) -> Any:
        if keyword in SCHEMA_MAP:
            return {name: self._reduce(inner, repr(name)) for name, inner in value.items()}
        if keyword in SCHEMA_LIST:
            return [self._reduce(inner, f"a part of {where}") for inner in value]
        if keyword in ONE_SCHEMA and not (keyword in _MAY_STAY_BOOLEAN and isinstance(value, bool)):
            return self._reduce(value, f"an item of {where}")
        return value

    @contextmanager
    def _merged(self, schema: Schema, where: str) -> Iterator[Json]:
        """Fold in `allOf` and `$ref`. The result is to be reduced within the block."""
        parts = merging.conjuncts(schema)
        seen: set[int] = set()
        holders: set[int] = set()
        for part in parts:  # grows with each target
            self.work += 1
            if "$ref" not in part:
                continue
            target = self.references.target(part)
            if target is None or not self._may_copy(part):
                self._give_up(f"{where} has a reference that cannot be merged")
                parts.append({NOTES: [wording.restate("allOf", [{"$ref": part["$ref"]}])]})
            elif id(target) not in seen:
                seen.add(id(target))
                holders.add(id(part))
                parts += merging.conjuncts(target)
        self.copying.append(holders)
        yield merging.intersect(parts)
        self.copying.pop()

    def _may_copy(self, holder: Json) -> bool:
        return (
            len(self.copying) < _MOST_NESTED_COPIES
            and self.work < _FREE_WORK + _MOST_GROWTH * self.references.size
            and not any(id(holder) in holders for holders in self.copying)
        )

    @contextmanager
    def _as_one_object(self, schema: Schema, where: str) -> Iterator[Json]:
        """Fold in unions as well."""
        with self._merged(schema, where) as node:
            for keyword in filter(node.__contains__, UNIONS):
                branches = []
                for branch in node[keyword]:
                    with self._as_one_object(branch, where) as folded:
                        branches.append(folded)
                node = merging.fold_union(node, keyword, branches)
            yield node

    def _give_up(self, reason: str) -> None:
        """An open subset goes on with a looser schema. A closed one cannot."""
        if self.subset.closed:
            raise NotStrict(reason)


def _unions_restated(node: Json) -> Json:
    for keyword in UNIONS:
        if keyword in node:
            note = wording.restate(keyword, node[keyword])
            node = shapes.noted(shapes.without(node, keyword), note)
    return node


def _require_all(exported: Json) -> None:
    properties, required = exported["properties"], set(exported["required"])
    for name in properties:
        if name not in required:
            properties[name] = shapes.nullable(properties[name])
    exported["required"] = list(properties)


def _make_recursion_optional(definition: Json, recursive: set[str]) -> None:
    for node in walk(definition):
        looping = {
            name: None
            for name in node.get("required", ())
            if any(
                "$ref" in inner and referred_name(inner) in recursive
                for inner in walk(node["properties"][name])
            )
        }
        if looping:
            node["required"] = [name for name in node["required"] if name not in looping]
            wording.add_notes(node, [wording.restate("required", looping)])
