"""A YAML or JSON file: its data, and how and where each value was written."""

import json
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import jiter
import yaml

from toolrail.core.errors import DefinitionError
from toolrail.core.subschemas import Keys
from toolrail.sources.documents import yaml_data
from toolrail.sources.documents.yaml_data import MAX_BYTES

_VALUE_KEYWORDS = ("enum", "const", "default", "example", "examples", "aliases")
_CAUSES = (
    (r"^ *\t", "Indent with spaces, not tabs."),
    (r"(^ *|:)[\xa0\u3000]", "Replace the no-break or wide space near there with a plain one."),
    (r"^[ \w-]+\uff1a", "Replace the full-width colon with a plain one and a space."),
    (r"^```", "Remove the Markdown fence."),
    (r"[\w$/]\{", "Put quotes around a value with {braces}."),
)


class File:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._text = read_text(path)
        self._spellings: yaml_data.Spellings = {}
        self._is_json = path.suffix.lower() == ".json"
        self.documents = [self._parse_json()] if self._is_json else self._parse_yaml()
        self._restore_string_values()

    def restore_text(self, container: Any, key: str | int) -> None:
        """Turn the numbers and booleans at `container[key]` into the text that was written."""
        value = container[key]
        if isinstance(value, dict | list):
            for inner in value if isinstance(value, dict) else range(len(value)):
                self.restore_text(value, inner)
        elif value is not None and (id(container), key) in self._spellings:
            container[key] = self._spellings[id(container), key][0]
        elif isinstance(value, int):  # JSON spells these in one way only
            container[key] = json.dumps(value)

    def line(self, keys: Keys) -> int:
        """Where a value is, or else the nearest one that holds it. The first key is a document."""
        line = 1
        children: dict[Any, Any] = dict(enumerate((node, node) for node in self._nodes))
        for key in keys:
            if key not in children:
                break
            label, node = children[key]
            line, children = label.start_mark.line + 1, _children(node)
        return line

    @cached_property
    def _nodes(self) -> list[Any]:
        # YAML has no surrogate pairs, and no tabs at the start of a document.
        text = re.sub(r"\\u[dD]|\t", " ", self._text) if self._is_json else self._text
        try:
            return list(yaml.compose_all(text, yaml_data.Loader))
        except yaml.YAMLError:
            return []

    def _parse_json(self) -> Any:
        try:
            data = self._text.encode()
            return jiter.from_json(data, catch_duplicate_keys=True, allow_inf_nan=False)
        except ValueError as error:
            raise DefinitionError(
                f"{self.path} is not valid JSON: {error}. JSON allows no comments, trailing "
                "commas or repeated keys."
            ) from None

    def _parse_yaml(self) -> list[Any]:
        try:
            return yaml_data.parse(self._text, self._spellings)
        except yaml.MarkedYAMLError as error:
            raise DefinitionError(self._explain(error)) from None
        except yaml.reader.ReaderError as error:
            line = self._text.count("\n", 0, self._text.find(chr(error.character))) + 1
            raise DefinitionError(
                f"{self.path}:{line}: YAML does not allow the character U+{error.character:04X}."
            ) from None

    def _explain(self, error: Any) -> str:
        """Never quotes the line, which may hold a secret."""
        number = error.problem_mark.line
        message = f"{self.path}:{number + 1}: {error.problem}"
        if error.context_mark is not None and error.context_mark.line != number:
            message += f", {error.context} from line {error.context_mark.line + 1}"
        # A key that is not read as one is often noticed only on the next line.
        lines = self._text.splitlines()[max(number - 1, 0) : number + 1]
        causes = (fix for sign, fix in _CAUSES if any(re.search(sign, line) for line in lines))
        return f"{message}. {next(causes, '')}".rstrip()

    def _restore_string_values(self) -> None:
        """In the schema of a string, `007` and `1.10` can only mean text."""
        pending: list[Any] = [self.documents]
        seen = set()
        while pending:
            node = pending.pop()
            if id(node) in seen:
                continue
            seen.add(id(node))
            if type(node) is dict:
                if node.get("type") in ("string", ["string", "null"], ["null", "string"]):
                    for keyword in node.keys() & _VALUE_KEYWORDS:
                        self.restore_text(node, keyword)
                node = node.values()
            pending += [inner for inner in node if type(inner) is dict or type(inner) is list]


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise DefinitionError(f"{path} is over {MAX_BYTES >> 20} MiB. Split it.")
        return raw.decode(json.detect_encoding(raw))
    except OSError as error:
        raise DefinitionError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DefinitionError(
            f"{path}:{line}: this is not {error.encoding.upper()} text. Save the file as UTF-8."
        ) from None


def _children(node: Any) -> dict[Any, tuple[Any, Any]]:
    """For each key, the node that marks its line and the node of its value."""
    if isinstance(node, yaml.SequenceNode):
        return dict(enumerate((item, item) for item in node.value))
    if not isinstance(node, yaml.MappingNode):
        return {}
    children = {key.value: (key, value) for key, value in node.value}
    if "<<" in children:
        merged = children.pop("<<")[1]
        for source in merged.value if isinstance(merged, yaml.SequenceNode) else [merged]:
            children = _children(source) | children
    return children
