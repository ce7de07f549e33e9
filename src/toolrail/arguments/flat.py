"""A schema's nested objects as flat parameters, and the way back."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple

from toolrail.arguments import wording
from toolrail.arguments.shapes import Option, Shape, Shapes
from toolrail.core.result import Json
from toolrail.core.subschemas import follow, pointers_within

LONGEST_NAME = 64
MOST_FIELDS = 1_000
"""Shared definitions can double the count at each level."""

# What these say of an object could not be said of its flat fields.
_BINDING = frozenset(
    {"patternProperties", "propertyNames", "minProperties", "maxProperties", "enum", "const"}
    | {"dependentRequired", "dependentSchemas", "dependencies", "if", "not", "$dynamicRef"}
)
_COMBINING = frozenset({"$ref", "allOf", "anyOf", "oneOf"})
_DEFINITION = re.compile(r"#/(\$defs|definitions)/")


class _Group(NamedTuple):
    """An object that has been taken apart."""

    members: dict[str, "_Group | str"]
    """For each key, its flat name or its own group."""
    option: Option
    nullable: bool


class Flattening:
    """If `parents` is empty, there was nothing to flatten."""

    def __init__(self, schema: Json) -> None:
        self.schema = schema
        """What the model sees."""
        self.parents: list[str] = []
        """The top-level parameters that have been taken apart."""
        self.fields: Json = {}
        """The schema of each flat parameter that stands for a nested one."""
        self._required: list[str] = []
        self._renamed: dict[str, str] = {}
        self._taken = set(schema.get("properties", ()))
        self._source = schema
        self._shapes = Shapes(schema)
        # A pointer into the properties would lead nowhere once they have moved.
        movable = all(map(_DEFINITION.match, _references(schema)))
        if movable and (_BINDING | _COMBINING).isdisjoint(schema):
            self._flatten()

    def _flatten(self) -> None:
        [root] = self._shapes.all_of([self._source])
        self._root = self._group(root, (), required=True, nullable=False, about="")
        members = self._root.members
        self.parents = [name for name, member in members.items() if not isinstance(member, str)]
        if self.parents:
            kept = self._source["properties"]
            names = _flat_names(self._root)
            self.schema = {
                **self._source,
                "properties": {name: self.fields.get(name, kept.get(name)) for name in names},
                "required": self._required + [n for n in root.required if n not in root.names],
            }

    def _group(
        self, option: Option, path: tuple[str, ...], required: bool, nullable: bool, about: str
    ) -> _Group:
        """`about` describes the objects on the way here. Only the first field repeats it."""
        members: dict[str, _Group | str] = {}
        for key in option.names:
            here, needed = (*path, key), required and key in option.required
            shape = option.child(key)
            if inner := self._sole_object(shape):
                may_be_null = any("null" in other.kinds for other in shape)
                about = _joined(about, _described(shape))
                members[key] = self._group(
                    inner, here, needed and not may_be_null, may_be_null, about
                )
                self._renamed[wording.dotted(here)] = f"{'_'.join(here)}_*"
            else:
                members[key] = name = self._free_name(here) if path else key
                self._required += [name] if needed else []
                if path:
                    conditional = key in option.required and not needed
                    note = f"Required with any other {'_'.join(path)}_* field." * conditional
                    self.fields[name] = _leaf(option, key, about, note)
                    self._renamed[wording.dotted(here)] = name
            about = ""
        return _Group(members, option, nullable)

    def _sole_object(self, shape: Shape) -> Option | None:
        options = [option for option in shape if option.kinds != {"null"}]
        if len(options) != 1 or len(self.fields) >= MOST_FIELDS:
            return None
        [option] = options
        closed = all(
            node.get(keyword, False) is False
            for node in option.nodes.values()
            for keyword in ("additionalProperties", "unevaluatedProperties")
        )
        plain = closed and _BINDING.isdisjoint(option.keywords)
        listed = option.names and option.required.keys() <= option.names.keys()
        typed = "type" not in option.keywords or option.kinds <= {"object", "null"}
        if not (plain and listed and typed):
            return None
        references = (node["$ref"] for node in option.nodes.values() if "$ref" in node)
        return None if any(map(self._is_recursive, references)) else option

    def _is_recursive(self, reference: str) -> bool:
        pending, seen = [reference], set[str]()
        while pending:
            with suppress(LookupError):
                found = _references(follow(self._source, pending.pop())[1])
                pending += found - seen
                seen |= found
        return reference in seen

    def _free_name(self, path: tuple[str, ...]) -> str:
        stem = "_".join(path)
        endings = (f"_{number}" if number > 1 else "" for number in count(1))
        names = ((stem + ending)[-LONGEST_NAME:] for ending in endings)
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        return name

    def nest(self, flat: Json) -> Json:
        """The arguments as the tool takes them. Names that are not known stay as they are."""
        others = {name: value for name, value in flat.items() if name not in self.fields}
        return others | _built(self._root, flat)

    def field(self, dotted: str) -> str:
        """The flat form of a path into the nested arguments."""
        head = dotted
        while head and head not in self._renamed:
            head = head.rpartition(".")[0]
        return self._renamed.get(head, "") + dotted[len(head) :]

    def reword(self, message: str, fields: tuple[str, ...]) -> str:
        """A message about these nested fields, with their flat names."""
        for nested in fields:
            message = message.replace(repr(nested), repr(self.field(nested)))
        return message


def _built(group: _Group, flat: Json) -> Json:
    built: Json = {}
    for key, member in group.members.items():
        if isinstance(member, str):
            if member in flat:
                built[key] = flat[member]
        elif _is_meant(member, flat) or (key in group.option.required and not member.nullable):
            built[key] = _built(member, flat)
        elif key in group.option.required:
            built[key] = None
    return built


def _is_meant(group: _Group, flat: Json) -> bool:
    """A strict model sends null for all that it leaves out, so nulls alone make no object."""
    return any(flat.get(name) is not None for name in _flat_names(group))


def _flat_names(group: _Group) -> Iterator[str]:
    for member in group.members.values():
        yield from [member] if isinstance(member, str) else _flat_names(member)


def _leaf(parent: Option, key: str, before: str, after: str) -> Any:
    forms = [n["properties"][key] for n in parent.nodes.values() if key in n.get("properties", ())]
    form = forms[0] if len(forms) == 1 else {"allOf": forms}
    if not (before or after) or form is False:
        return form
    description = _joined(before, _described(parent.child(key)), after)
    return {**({} if form is True else form), "description": description}


def _described(shape: Shape) -> str:
    """The outermost description: that of the property, before that of its type."""
    nodes = (node for option in shape for node in option.nodes.values())
    return next((node["description"] for node in nodes if node.get("description")), "")


def _joined(*texts: str) -> str:
    return " ".join(wording.sentence(text.strip()) for text in texts if text.strip())


def _references(schema: Json | bool) -> set[str]:
    keywords = {} if isinstance(schema, bool) else schema
    own = {keyword: value for keyword, value in keywords.items() if keyword != "$id"}
    return {holder[keyword] for holder, keyword in pointers_within(own)}
