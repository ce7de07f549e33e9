"""Reads a suite from YAML, JSON or JSON Lines."""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar

import jiter
from pydantic import BaseModel, ValidationError

from toolrail.core.errors import DefinitionError
from toolrail.evals import cases
from toolrail.evals.cases import Case, Settings
from toolrail.sources.documents.file import File, read_text

Part = TypeVar("Part", bound=BaseModel)
Place = Callable[[tuple[str | int, ...]], str]
"""Gives the file and line of a key path below one entry."""

JSON_LINES = (".jsonl", ".ndjson")
_KEYS = {key for part in vars(cases).values() for key in getattr(part, "model_fields", ())}


@dataclass(frozen=True)
class Suite:
    name: str
    cases: list[Case]

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Raises DefinitionError, which names the line."""
        path = Path(path)
        return cls._of(path.stem, _entries(path))

    @classmethod
    def of(cls, name: str, entries: Iterable[Any]) -> Self:
        """A suite of cases given as data, in the shape that they have in a file."""
        return cls._of(name, ((e, _at(f"{name}, case {n}")) for n, e in enumerate(entries, 1)))

    @classmethod
    def _of(cls, name: str, entries: Iterable[tuple[Any, Place]]) -> Self:
        found: dict[str, Case] = {}
        entries = list(entries)
        headings = (e.get("name") for e, _ in entries if isinstance(e, dict) and "cases" in e)
        name = str(next(filter(None, headings), name))
        for case, place in _cases(entries):
            if found.setdefault(case.name, case) is not case:
                raise DefinitionError(f"{place(('name',))}: two cases are named {case.name!r}.")
        if not found:
            raise DefinitionError(f"The suite {name} has no cases.")
        return cls(name, list(found.values()))


def names_in(path: Path) -> set[str]:
    return {case.name for case, _ in _cases(_entries(path))}


def _entries(path: Path) -> Iterator[tuple[Any, Place]]:
    return _lines(path) if is_json_lines(path) else _documents(path)


def is_json_lines(path: Path) -> bool:
    return path.suffix.lower() in JSON_LINES


def _cases(entries: Iterable[tuple[Any, Place]]) -> Iterator[tuple[Case, Place]]:
    """An entry is a case, a list of them, or settings with `cases`."""
    for entry, place in entries:
        if isinstance(entry, dict) and "cases" in entry:
            given = {key: value for key, value in entry.items() if key != "cases"}
            settings, listed = _read(Settings, given, place), entry["cases"] or []
            if not isinstance(listed, list):
                raise DefinitionError(f"{place(('cases',))}: cases must be a list.")
            for index, data in enumerate(listed):
                its_place = partial(_below, place, ("cases", index))
                yield _read(Case, data, its_place).within(settings), its_place
        elif isinstance(entry, list):
            for index, data in enumerate(entry):
                its_place = partial(_below, place, (index,))
                yield _read(Case, data, its_place), its_place
        elif entry is not None:
            yield _read(Case, entry, place), place


def _below(place: Place, first: tuple[str | int, ...], keys: tuple[str | int, ...]) -> str:
    return place(first + keys)


def _at(place: str) -> Place:
    return lambda _: place


def _documents(path: Path) -> Iterator[tuple[Any, Place]]:
    file = File(path)
    for index, document in enumerate(file.documents):
        yield document, partial(_below, lambda keys: f"{path}:{file.line(keys)}", (index,))


def _lines(path: Path) -> Iterator[tuple[Any, Place]]:
    for number, line in enumerate(re.split(r"\r*\n|\r", read_text(path)), 1):
        if text := line.lstrip("\ufeff").strip():  # joined files bring their marks along
            try:
                data = jiter.from_json(text.encode(), catch_duplicate_keys=True)
            except ValueError as error:
                cause = str(error).replace("line 1 ", "")
                raise DefinitionError(
                    f"{path}:{number}: not valid JSON: {cause}. Each case takes one line."
                ) from None
            yield data, _at(f"{path}:{number}")


def _read(kind: type[Part], data: Any, place: Place) -> Part:
    try:
        return kind.model_validate(data)
    except ValidationError as invalid:
        # A misspelt key is the cause of the missing one.
        error = min(invalid.errors(), key=lambda each: each["type"] != "extra_forbidden")
    keys, problem = error["loc"], error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        near = difflib.get_close_matches(str(keys[-1]).strip().lower(), _KEYS | {"cases"}, 1)
        problem = "there is no such key here"
        problem += f". Did you mean {near[0]!r}?" if near and near[0] != keys[-1] else ""
    elif error["type"] in ("missing", "too_short", "string_pattern_mismatch"):
        problem = "it is missing or empty"
    elif error["type"] == "model_type":
        problem = "expected a mapping of keys to values"
    path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)
    name = f"case {data['name']!r}" if isinstance(data, dict) and data.get("name") else ""
    parts = filter(None, [place(keys), name, path.lstrip("."), problem])
    raise DefinitionError(": ".join(parts) + ("" if problem.endswith("?") else "."))
