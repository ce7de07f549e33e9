"""A request as clauses of search terms."""

import re
from functools import lru_cache

from toolrail.routing.synonyms import kinds_of_values
from toolrail.routing.words import WORDS_KEPT, plain_term, terms

MOST_CLAUSES = 12
LONGEST_KEPT = 80
NAME_MARK = "="
"""Before a term that may be a tool's whole name."""

Clause = tuple[list[str], list[str]]
"""Its words as written, and its terms."""

_JOINERS = frozenset({"and", "also", "then", "additionally", "finally"})
_UNSPACED_END = re.compile("[\u3002\uff1f\uff01\uff1b]|然后|另外|并且|以及|それから|そして")
_IDENTIFIER = re.compile(r"[\w.-]*?(?:[_.-]|[a-z][A-Z])[\w.-]*", re.ASCII)


def clauses(text: str) -> list[Clause]:
    """The parts of a request, each of which may need a tool of its own."""
    if not text.isascii():
        text = _UNSPACED_END.sub(" ; ", text)
    words = text.replace("\n", " ; ").split()
    parts: list[Clause] = []
    found: list[str] = []
    start = 0
    for position, word in enumerate(words, 1):
        more, ends = _remembered(word) if len(word) <= LONGEST_KEPT else _read(word)
        found += more
        if ends and len(parts) < MOST_CLAUSES - 1 and not all(map(str.isdecimal, found)):
            parts.append((words[start:position], found))
            start, found = position, []
    if parts and all(map(str.isdecimal, found)):
        parts[-1][1].extend(found)
    else:
        parts.append((words[start:], found))
    return parts


def _read(word: str) -> tuple[tuple[str, ...], bool]:
    """Its terms, and whether a clause ends with it."""
    bare = word.strip("`'\"(),.?!;:")
    lower, ends = bare.lower(), word[-1] in ".?!;"
    if lower in _JOINERS:
        return (), True
    if bare.isascii() and bare.isalpha() and bare[1:].islower():
        return plain_term(lower), ends
    found = terms(word) + kinds_of_values(word)
    if len(bare) <= LONGEST_KEPT and _IDENTIFIER.fullmatch(bare):
        found.append(NAME_MARK + bare)
    return tuple(found), ends


_remembered = lru_cache(WORDS_KEPT)(_read)
