"""The text of a tool that is searched."""

from collections.abc import Iterator
from typing import NamedTuple

from toolrail.core.result import Json
from toolrail.core.subschemas import keyed_children

SCHEMAS_READ = 500
"""Of one tool, outermost first. What lies deeper in a huge schema says little about the tool."""


class Document(NamedTuple):
    name: str
    description: str
    parameters: str
    """Their names, at every depth."""
    details: str
    """Their descriptions."""
    choices: str
    """The values that they allow."""


def describe(name: str, description: str, schema: Json) -> Document:
    schemas = [schema]
    for each in schemas:
        if len(schemas) < SCHEMAS_READ:
            schemas += (child for _, child in keyed_children(each))
    del schemas[SCHEMAS_READ:]
    fields = (" ".join(text for s in schemas for text in read(s)) for read in _READERS)
    return Document(name, description, *fields)


def _names(schema: Json) -> Iterator[str]:
    if isinstance(properties := schema.get("properties"), dict):
        yield from properties


def _details(schema: Json) -> Iterator[str]:
    if isinstance(description := schema.get("description"), str):
        yield description


def _choices(schema: Json) -> Iterator[str]:
    allowed = schema.get("enum")
    values = allowed if isinstance(allowed, list) else [schema.get("const")]
    return (value for value in values if isinstance(value, str))


_READERS = (_names, _details, _choices)
