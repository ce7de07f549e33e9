"""Checks of a tool's parameters, at every depth."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from toolrail.arguments import shapes
from toolrail.arguments.shapes import Option, Shape, Shapes
from toolrail.core.result import Json
from toolrail.sources.lint.report import Finding, Severity, some
from toolrail.sources.lint.text import terms
from toolrail.sources.offers import Offer

DEEPEST = 2
_LISTS_FOLLOWED = 3
_EXAMPLE = re.compile(
    r"(?i)(?:\be\.g\b\.?|\bfor (?:example|instance)|\bexamples?:|\bsuch as"
    r"|例如|比如|示例|如(?=[:\uff1a]))"
    r"[\s,:*\uff0c\uff1a-]*[\"'`\u201c]?([^\s*\"'`\u201d,;)\uff0c\uff09\u3002]+)"
)
_NAMES_ONE_THING = terms("id uuid guid sid token key email phone account iban password sku 编号")


class _Field(NamedTuple):
    path: tuple[str, ...]
    shape: Shape
    """With the shapes of its items, if it is a list."""
    required: bool

    @property
    def name(self) -> str:
        return ".".join(self.path)

    def says(self, keyword: str) -> list[object]:
        return [option.keywords[keyword] for option in self.shape if option.keywords.get(keyword)]


def check(offers: Sequence[Offer]) -> Iterator[Finding]:
    for tool, declaration in offers:
        fields = list(_fields(declaration.parameters))
        for severity, rule, names, fault, fix in _faults(fields):
            if names:
                yield Finding(severity, rule, tool.name, f"{fault}: {some(names)}.", fix)


def _faults(fields: list[_Field]) -> Iterator[tuple[Severity, str, list[str], str, str]]:
    yield (
        "error",
        "impossible-parameter",
        [field.name for field in fields if field.required and not field.shape],
        "No value can satisfy these required parameters",
        "Look for an empty enum, or for types that contradict each other.",
    )
    yield (
        "warning",
        "undescribed-parameter",
        [field.name for field in fields if not (field.says("description") or _is_listed(field))],
        "These parameters have no description",
        "Say what each means, its unit or format, and where its value comes from.",
    )
    yield (
        "warning",
        "deep-nesting",
        [field.name for field in fields if len(field.path) == DEEPEST + 1],
        f"These parameters are nested over {DEEPEST} levels deep",
        "Move them up, or add the policy Flatten(), which reaches all but lists and recursion.",
    )
    examples = [(field, shown) for field in fields if (shown := _example(field))]
    yield (
        "warning",
        "copied-example",
        [f"{field.name} ({shown})" for field, shown in examples if _identifies(field)],
        "A model that lacks the real value will send the example",
        "Describe the form in words, and say which tool or question gives the real value.",
    )
    yield (
        "note",
        "copied-example",
        [f"{f.name} ({shown})" for f, shown in examples if f.required and not _identifies(f)],
        "A model may send the example where the user gave no value",
        "Drop the example, or say to ask the user if the value is not known.",
    )


def _fields(schema: Json) -> Iterator[_Field]:
    """Shallowest first. A shared or recursive definition is entered once for each depth."""
    pending = deque([_Field((), Shapes(schema).all_of([schema]), True)])
    seen: set[tuple[Option, int]] = set()
    while pending:
        parent = pending.popleft()
        depth = min(len(parent.path), DEEPEST)
        options = tuple(o for o in parent.shape if o.names and (o, depth) not in seen)
        seen.update((option, depth) for option in options)
        for name in {name: None for option in options for name in option.names}:
            shape = shapes.child(tuple(o for o in options if name in o.names), name)
            required = parent.required and all(name in o.required for o in parent.shape)
            if shape or required:
                pending.append(field := _Field((*parent.path, name), _with_items(shape), required))
                yield field


def _with_items(shape: Shape) -> Shape:
    level = shape
    for _ in range(_LISTS_FOLLOWED):
        level = shapes.child(tuple(o for o in level if "items" in o.keywords), 0)
        shape += level
    return shape


def _is_listed(field: _Field) -> bool:
    """Its allowed values speak for themselves."""
    values = (o for o in field.shape if o.kinds != {"null"} and "items" not in o.keywords)
    return all(option.members for option in values)


def _example(field: _Field) -> str | None:
    if _is_listed(field):
        return None
    for listed in (*field.says("examples"), field.says("example")):
        if isinstance(listed, list) and listed and isinstance(listed[0], str | int):
            return f"{listed[0]!s:.40}"
    found = _EXAMPLE.search(" ".join(map(str, field.says("description"))))
    return found[1].rstrip(".")[:40] if found else None


def _identifies(field: _Field) -> bool:
    """A copied value would name somebody's real order, account or address."""
    return not _NAMES_ONE_THING.isdisjoint(terms(field.path[-1]))
