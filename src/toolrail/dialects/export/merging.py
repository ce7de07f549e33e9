"""Folds several schemas into one, for providers that take no `allOf`, or no union there."""

from collections.abc import Iterable
from typing import Any

from toolrail.core.result import Json
from toolrail.dialects.export import wording
from toolrail.dialects.export.keywords import (
    CONSTRAINTS,
    NOTES,
    Schema,
    as_object,
    type_keyword,
    types_of,
    words,
)

_LOWER_BOUNDS = words("minimum exclusiveMinimum minLength minItems minProperties")
_UPPER_BOUNDS = words("maximum exclusiveMaximum maxLength maxItems maxProperties")
_READ_TOGETHER = (
    words("if then else"),
    words("contains minContains maxContains"),
    words("prefixItems items"),
)


def conjuncts(schema: Schema) -> list[Json]:
    """A schema and all that it lists under `allOf`, at any depth."""
    node = as_object(schema)
    return [node, *(part for member in node.get("allOf", ()) for part in conjuncts(member))]


def intersect(parts: Iterable[Json]) -> Json:
    """One schema that allows all that the parts allow together. The first annotation wins.

    `$ref` and `allOf` are the caller's to follow. What cannot be folded ends under `allOf`.
    """
    merged: Json = {}
    leftovers = []
    for part in parts:
        apart = {keyword for group in _clashes(merged, part) for keyword in group}
        leftover = {}
        for keyword, value in part.items():
            if keyword in ("$ref", "allOf"):
                continue
            if keyword in apart:
                leftover[keyword] = value
            elif keyword not in merged:
                merged[keyword] = value
            elif (both := _both(keyword, merged[keyword], value)) is not None:
                merged[keyword] = both
            elif keyword in CONSTRAINTS and merged[keyword] != value:
                leftover[keyword] = value
        if leftover:
            leftovers.append(leftover)
    if leftovers:
        return {**with_lost_parts(merged), "allOf": leftovers}
    return with_lost_parts(merged) if "$dynamicRef" in merged else merged


def with_lost_parts(node: Json) -> Json:
    """Stop refusing what is unevaluated: a part that is not exported might have allowed it."""
    return {k: True if k.startswith("unevaluated") else v for k, v in node.items()}


def _clashes(first: Json, second: Json) -> list[frozenset[str]]:
    """Groups of keywords that would change their meaning if the two schemas' were mixed."""
    return [
        group
        for group in _READ_TOGETHER
        if group & first.keys() and group & second.keys() and group & {*first, *second} != {"items"}
    ]


def _both(keyword: str, first: Any, second: Any) -> Any:
    """The value that stands for two values of a keyword, or None if there is none."""
    if keyword in ("properties", "patternProperties"):
        shared = {name: _all_of(first[name], second[name]) for name in second if name in first}
        return {**first, **second, **shared}
    if keyword in ("items", "additionalProperties"):
        return False if first is False or second is False else _all_of(first, second)
    if keyword in ("required", NOTES):
        return list(dict.fromkeys([*first, *second]))
    if keyword == "type":
        return _shared_types(types_of({"type": first}), types_of({"type": second}))
    if keyword == "enum":
        return [value for value in first if value in second]
    if keyword in _LOWER_BOUNDS:
        return max(first, second)
    if keyword in _UPPER_BOUNDS:
        return min(first, second)
    return None


def _all_of(first: Schema, second: Schema) -> Json:
    """Stays flat however many schemas are added in turn."""
    is_list = isinstance(first, dict) and first.keys() == {"allOf"}
    return {"allOf": [*as_object(first)["allOf"], second] if is_list else [first, second]}


def _shared_types(first: list[str], second: list[str]) -> str | list[str] | None:
    shared = [
        name
        for name in dict.fromkeys(first + second)
        if all(name in side or (name == "integer" and "number" in side) for side in (first, second))
    ]
    return type_keyword(shared) if shared else None


def either(options: list[Schema]) -> Schema:
    """A schema that allows what any of the options allows."""
    distinct = list({repr(option): option for option in options}.values())
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def fold_union(base: Json, keyword: str, branches: list[Json]) -> Json:
    """One object with the keys of all branches, and a note on which of them go together."""
    folded = {k: v for k, v in base.items() if k not in (keyword, "unevaluatedProperties")}
    branches = [branch for branch in branches if "object" in (types_of(branch) or ["object"])]
    if not branches:
        return folded
    listed = base.get("properties", {})
    is_open = any(takes_unlisted_keys({"properties": listed, **branch}) for branch in branches)
    folded["properties"] = _folded_properties(listed, branches, is_open)

    everywhere = set.intersection(*(set(branch.get("required", ())) for branch in branches))
    shared = [name for name in branches[0].get("required", ()) if name in everywhere]
    if required := _both("required", base.get("required", ()), shared):
        folded["required"] = required
    if is_open:
        folded.setdefault("additionalProperties", True)
    elif all(branch.get("additionalProperties") is False for branch in branches):
        folded.setdefault("additionalProperties", False)
    inner_notes = [note for branch in branches for note in branch.get(NOTES, ())]
    folded[NOTES] = [*base.get(NOTES, ()), wording.alternatives(keyword, branches), *inner_notes]
    return folded


def _folded_properties(listed: Json, branches: list[Json], is_open: bool) -> Json:
    forms: dict[str, list[Schema]] = {}
    for branch in branches:
        own = branch.get("properties", {})
        for name, form in own.items():
            forms.setdefault(name, []).append(form)
        for name in branch.get("required", ()):
            if name not in own and name not in listed:  # it may hold anything
                forms.setdefault(name, []).append(True)
    properties = dict(listed)
    for name, options in forms.items():
        in_every_branch = len(options) == len(branches)
        if name not in listed:
            properties[name] = either(
                [*options, True] if is_open and not in_every_branch else options
            )
        elif in_every_branch:
            properties[name] = _all_of(listed[name], either(options))
    return properties


def takes_unlisted_keys(node: Json) -> bool:
    """Whether an object is meant to hold keys that it does not list.

    One that lists some keys and is silent on others is taken to need only those.
    """
    if node.get("patternProperties"):
        return True
    others = node.get("additionalProperties", node.get("unevaluatedProperties"))
    if others is not None:
        return others is not False
    return len(node.get("properties", ())) < max(1, node.get("minProperties", 0))
