"""Ranks a fixed list of tools for a request."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from toolrail.core import faults
from toolrail.routing.documents import Document
from toolrail.routing.lexical import UNIT, Lexicon, Scores
from toolrail.routing.query import NAME_MARK, clauses
from toolrail.routing.settings import Embed
from toolrail.routing.words import shortened

CLAUSE_WEIGHT = 1.5
_SCALE = 64
"""Lets whole numbers stand for the fractions by which clauses are scaled."""


class View(NamedTuple):
    """The tools that a search may find."""

    positions: list[int]
    mask: int


class Index:
    """More than half of a tool's score comes from the clause that it serves best.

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
        text = shortened(text)
        parts = clauses(text)
        if text in self._names:  # even one such as "add", which elsewhere is just a word
            parts[0][1].append(NAME_MARK + text)
        whole, scored = self._lexicon.score(found for _, found in parts)
        if len(parts) == 1:
            parts, scored = [], []
        if self._meanings is not None and text:
            texts = [text, *(" ".join(words) for words, _ in parts)]
            lexical = [self._lexicon.lanes.unpack(packed) for packed, _ in (whole, *scored)]
            try:
                return self._meanings.rank(texts, lexical, k, view and view.positions)
            except Exception as error:
                faults.report("Embedding failed, so tools were searched by words alone", error)
        return self._by_words(whole, [part for part in scored if part[1]], k, view)

    def _by_words(
        self, whole: Scores, parts: list[Scores], k: int, view: View | None
    ) -> list[tuple[int, float]]:
        lanes = self._lexicon.lanes
        (total, ceiling), unit = whole, UNIT
        if len(parts) > 1:
            strongest = max(most for _, most in parts)
            # A weaker clause is lifted halfway, on a log scale, to the strongest.
            lifted = (
                packed * int(_SCALE * CLAUSE_WEIGHT * (strongest / most) ** 0.5)
                for packed, most in parts
            )
            total = total * _SCALE + reduce(lanes.larger, lifted)
            ceiling = int(_SCALE * (ceiling + CLAUSE_WEIGHT * strongest)) + 1
            unit = int(UNIT * _SCALE * (1 + CLAUSE_WEIGHT))
        if view is not None:
            total &= view.mask
        return [(position, score / unit) for position, score in lanes.best(total, ceiling, k)]
