"""Rewrites of one node that bring it nearer to a subset. Each returns a new node."""

from functools import lru_cache
from typing import Any

from toolrail.core.result import Json
from toolrail.dialects.export import merging, wording
from toolrail.dialects.export.keywords import (
    ABOUT_TYPE,
    ANNOTATIONS,
    NOTES,
    TYPE_SPECIFIC,
    as_object,
    literals_of,
    type_keyword,
    type_of,
    types_of,
    walk,
)
from toolrail.dialects.export.subsets import NotStrict, Subset

_CONDITIONALS = ("if", "then", "else", "dependentSchemas", "allOf", "anyOf", "oneOf")


def without(node: Json, *keywords: str) -> Json:
    return {keyword: value for keyword, value in node.items() if keyword not in keywords}


def annotations_of(node: Json) -> Json:
    return {k: v for k, v in node.items() if k in ANNOTATIONS or k == NOTES}


def noted(node: Json, note: str) -> Json:
    return {**node, NOTES: [*node.get(NOTES, ()), note]}


def typed_literals(node: Json, subset: Subset) -> Json:
    """Give listed values their type. Values of several types become a union, one type each."""
    values = literals_of(node)
    if not values:
        return node
    by_type: dict[str, list[Any]] = {}
    for value in values:
        by_type.setdefault(type_of(value), []).append(value)
    stated = types_of(node)
    if list(by_type) == stated != ["null"] and "const" not in node:
        return node
    if "number" in by_type or "number" in stated:
        numbers = [value for value in values if type_of(value) in ("integer", "number")]
        by_type = without(by_type, "integer") | ({"number": numbers} if numbers else {})
    if "integer" in stated:  # 1.0 is an integer too
        stated.append("number")
    by_type = {name: by_type[name] for name in by_type if name in stated} or by_type
    rest = without(node, "const", "enum", "type")
    if len(by_type) > 1:
        return {**rest, "anyOf": [{"enum": group} for group in by_type.values()]}
    [(name, group)] = by_type.items()
    if name == "null":
        return {"type": name, **rest}
    as_const = "const" in node and "const" in subset.keywords
    return {"type": name, **rest, **({"const": group[0]} if as_const else {"enum": group})}


def only_relevant(node: Json) -> Json:
    """Leave out keywords about types that the node does not allow."""
    irrelevant = _irrelevant_to(*types_of(node))
    return node if irrelevant.isdisjoint(node) else without(node, *irrelevant)


@lru_cache(maxsize=128)
def _irrelevant_to(*types: str) -> frozenset[str]:
    kinds = ["number" if name == "integer" else name for name in types] or list(ABOUT_TYPE)
    return TYPE_SPECIFIC.difference(*(ABOUT_TYPE.get(kind, ()) for kind in kinds))


def array(node: Json, subset: Subset) -> Json:
    """Give an array the `items` that providers insist on. A tuple's may have to cover it all."""
    node = dict(node)
    if isinstance(node.get("items"), list):  # a tuple, as drafts before 2020-12 spell it
        node["prefixItems"], node["items"] = node["items"], node.get("additionalItems", True)
    places = node.get("prefixItems", [])
    if node.get("items") is False:
        node["maxItems"] = min(len(places), node.get("maxItems", len(places)))
        del node["items"]
    if places and "prefixItems" not in subset.keywords:
        has_tail = node.get("maxItems", len(places) + 1) > len(places)
        options = [*places, node.get("items", True)] if has_tail else places
        node = noted(without(node, "prefixItems"), wording.restate("prefixItems", places))
        node["items"] = merging.either(options)
    node.setdefault("items", {})
    return node


def declared(node: Json) -> Json:
    """List every required name among the properties."""
    properties = node.get("properties", {})
    missing = [name for name in node.get("required", ()) if name not in properties]
    if not missing:
        return node
    form = {} if "patternProperties" in node else node.get("additionalProperties") or {}
    return {**node, "properties": {**properties, **dict.fromkeys(missing, form)}}


def closed(node: Json, subset: Subset, where: str, *, is_root: bool) -> Json:
    """Shut an object to keys that it does not list, unless the tool needs such keys."""
    properties = node.get("properties", {})
    # A root that lists no properties, and says no more, is a tool without arguments.
    no_arguments = is_root and node.keys() & ABOUT_TYPE["object"] <= {"properties", "required"}
    if merging.takes_unlisted_keys(node) and not (no_arguments and "properties" in node):
        raise NotStrict(f"{where} is a free-form object")
    if not _keys_on_conditions(node) <= properties.keys():
        raise NotStrict(f"{where} has keys that only a condition names")
    if properties and not subset.accepts.get("properties", bool)(properties):
        raise NotStrict(f"{where} has a key with a quote or a line break")
    allowed = {name: form for name, form in properties.items() if form is not False}
    return {
        **without(node, "unevaluatedProperties", "patternProperties"),
        "properties": allowed,
        "required": [name for name in node.get("required", ()) if name in allowed],
        "additionalProperties": False,
    }


def _keys_on_conditions(node: Json) -> set[str]:
    keys = {name for names in node.get("dependentRequired", {}).values() for name in names}
    conditions = {keyword: node[keyword] for keyword in _CONDITIONALS if keyword in node}
    for part in walk(conditions):
        keys.update(part.get("properties", ()), part.get("required", ()))
        if "$ref" in part:  # it may name any key, so count it as an unlisted one
            keys.add(part["$ref"])
    return keys


def nullable(exported: Json) -> Json:
    """Let an exported node also be null."""
    null = {"type": "null"}
    if "$ref" in exported:
        return {"anyOf": [exported, null]}
    if "anyOf" in exported:
        branches = exported["anyOf"]
        if any("null" in types_of(as_object(branch)) for branch in branches):
            return exported
        return {**exported, "anyOf": [*branches, null]}
    types = types_of(exported)
    if "null" in types:
        return exported
    widened = {**without(exported, "const"), "type": type_keyword([*types, "null"])}
    if values := literals_of(exported):
        widened["enum"] = [*values, None]
    return widened
