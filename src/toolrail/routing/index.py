"""Ranks a fixed list of tools for a request."""

from collections.abc import Sequence
from functools import reduce
from itertools import chain
from typing import NamedTuple

from toolrail.core import faults
from toolrail.routing.documents import Document
from toolrail.routing.lexical import UNIT, Lexicon
from toolrail.routing.settings import Embed
from toolrail.routing.synonyms import kinds_of_values
from toolrail.routing.words import clauses, shortened, terms

_SCALE = 256
"""Lets whole numbers stand for the fractions by which clauses are scaled."""


class View(NamedTuple):
    """The tools that a search may find."""

    positions: list[int]
    mask: int


class Index:
    """Half or more of a tool's score comes from the clause that it serves best.

    Otherwise the many tools for a request's first wish would crowd out the one for its second.
    """

    def __init__(self, documents: Sequence[Document], embed: Embed | None = None) -> None:
        self._lexicon = Lexicon(documents)
        self._names = {document.name for document in documents}
        self._meanings = None
        if embed is not None and documents:
            from toolrail.routing.meanings import Meanings

            self._meanings = Meanings(documents, embed)

    def view(self, positions: list[int]) -> View:
        return View(positions, self._lexicon.only(positions))

    def rank(self, text: str, k: int, view: View | None = None) -> list[tuple[int, float]]:
        """Positions and scores, best first."""
        text, mask = shortened(text), view and view.mask
        parts = {part: found for part in clauses(text) if (found := self._terms(part))}
        whole = [*chain.from_iterable(parts.values())]
        if text in self._names:
            whole.append(f"={text}")
        scored = [self._lexicon.score(whole, mask)]
        if len(parts) > 1:
            scored += (self._lexicon.score(found, mask) for found in parts.values())
        if self._meanings is not None and text:
            texts = [text, *parts][: len(scored)]
            lexical = [self._lexicon.lanes.unpack(packed) for packed, _ in scored]
            try:
                return self._meanings.rank(texts, lexical, k, view and view.positions)
            except Exception as error:
                faults.report("Embedding failed, so tools were searched by words alone", error)
        return self._by_words(scored, k)

    def _terms(self, text: str) -> list[str]:
        found = terms(text) + kinds_of_values(text)
        written = self._names.intersection(word.strip("`'\"(),.") for word in text.split())
        # A name such as "add" is also just a word.
        return found + [f"={name}" for name in written if not (name.isalpha() and name.islower())]

    def _by_words(self, scored: list[tuple[int, int]], k: int) -> list[tuple[int, float]]:
        lanes = self._lexicon.lanes
        (total, ceiling), *parts = scored
        unit = UNIT
        if peaks := [(part[0], best[0][1]) for part in parts if (best := lanes.best(*part, 1))]:
            strongest = max(peak for _, peak in peaks)
            most = _SCALE * max([strongest, *(score for _, score in lanes.best(total, ceiling, 1))])
            # A weaker clause's best tool is lifted halfway, on a log scale, to the strongest's.
            lifted = (packed * int(most / (peak * strongest) ** 0.5) for packed, peak in peaks)
            total = total * _SCALE + reduce(lanes.larger, lifted)
            ceiling, unit = 2 * most, 2 * _SCALE * UNIT
        return [(position, score / unit) for position, score in lanes.best(total, ceiling, k)]
