"""What all resolvers share, and the one that looks words up in a table."""

import unicodedata
from collections.abc import Mapping
from typing import Any

from toolrail.core.errors import DefinitionError


class Ambiguous(Exception):
    """Raise this from a resolver when the text could stand for any of `candidates`."""

    def __init__(self, *candidates: Any) -> None:
        if not candidates:
            raise ValueError("Ambiguous needs the candidates. For no match, return None.")
        super().__init__(*candidates)
        self.candidates = candidates


def fold(text: str) -> str:
    """Evens out case, full-width forms and spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


class Aliases:
    """A resolver from a table. An alias for a list is ambiguous between its items."""

    def __init__(self, table: Mapping[str, Any]) -> None:
        self._exact: dict[str, list[Any]] = {}
        self._folded: dict[str, list[Any]] = {}
        self._targets: set[str] = set()
        for alias, meaning in table.items():
            meanings = list(meaning) if isinstance(meaning, list | tuple) else [meaning]
            if not isinstance(alias, str) or not meanings or None in meanings:
                raise DefinitionError(
                    f"Cannot use the alias {alias!r} for {meaning!r}. Map a string to a value, or "
                    "to a list of candidates."
                )
            self._exact[alias] = meanings
            alike = self._folded.setdefault(fold(alias), [])
            alike += [value for value in meanings if value not in alike]
            if len(meanings) == 1 and isinstance(meanings[0], str):
                self._targets.add(meanings[0])

    def __call__(self, text: str) -> Any:
        if text in self._targets:
            return None
        meanings = self._exact.get(text) or self._folded.get(fold(text), [None])
        if len(meanings) > 1:
            raise Ambiguous(*meanings)
        return meanings[0]
