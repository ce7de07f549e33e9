"""BM25 over the fields of each tool, with some credit for words that are only alike."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from heapq import nlargest

from toolrail.routing.documents import Document
from toolrail.routing.lanes import LARGEST, Lanes
from toolrail.routing.query import NAME_MARK
from toolrail.routing.synonyms import related
from toolrail.routing.words import terms

FIELD_WEIGHTS = (2.0, 1.5, 1.0, 0.7, 1.0)
"""In the order of a Document's fields."""
SATURATION = 1.2
LENGTH_PENALTY = 0.7
PREFIX_LETTERS = 4
PREFIX_SHARE = 0.4
"""What a term earns for its first letters alone, as "calc" does for "calculate"."""
SYNONYM_SHARE = 0.5
NUMBER_SHARE = 0.05
"""A number in a request is nearly always an argument, so it only settles ties."""
NAMED_SCORE = 12
"""For a tool whose name is written out in the request."""

UNIT = 64
"""Scores are whole numbers, and this many make one point of BM25."""
MOST_TERMS = 2048
"""Of one query, which keeps its sum far below what a lane holds."""
PACKED_BYTES = 32 * 2**20

Scores = tuple[int, int]
"""One for every tool, packed in lanes, and a number that none of them is above."""
Postings = dict[str, dict[int, float]]


class Lexicon:
    def __init__(self, documents: Sequence[Document]) -> None:
        self.lanes = Lanes(len(documents))
        self._count = len(documents)
        self._stems = _postings(documents)
        self._prefixed: dict[str, list[str]] = defaultdict(list)
        for term in self._stems:
            self._prefixed[_prefix(term)].append(term)
        self._named: dict[str, list[int]] = defaultdict(list)
        for position, document in enumerate(documents):
            self._named[NAME_MARK + document.name].append(position)
        kept = min(max(PACKED_BYTES // max(self.lanes.size, 1), 256), 16_384)
        self._packed = lru_cache(kept)(self._pack)
        # The commonest terms take longest to pack, and are the likeliest to be asked for.
        for term in nlargest(kept // 2, self._stems, key=lambda term: len(self._stems[term])):
            self._packed(term)

    def only(self, positions: Iterable[int]) -> int:
        """What `&` needs to clear every other tool's score."""
        return self.lanes.pack(dict.fromkeys(positions, LARGEST))

    def score(self, clauses: Iterable[list[str]]) -> tuple[Scores, list[Scores]]:
        """Every tool's score for the whole and for each clause. In each, a term counts once."""
        seen: set[str] = set()
        whole = whole_ceiling = 0
        parts = []
        for clause in clauses:
            new = repeated = ceiling = 0
            for term in dict.fromkeys(clause):
                packed, highest = self._packed(term)
                if not highest:
                    continue
                if term in seen:
                    repeated += packed
                elif len(seen) < MOST_TERMS:
                    seen.add(term)
                    new = new + packed if new else packed
                    whole_ceiling += highest
                else:
                    continue
                ceiling += highest
            whole = whole + new if whole else new
            parts.append((new + repeated if repeated else new, ceiling))
        return (whole, whole_ceiling), parts

    def _pack(self, term: str) -> Scores:
        scores = self._weigh(term)
        return (self.lanes.pack(scores), max(scores.values())) if scores else (0, 0)

    def _weigh(self, term: str) -> dict[int, int]:
        if term.startswith(NAME_MARK):
            return dict.fromkeys(self._named.get(term, ()), NAMED_SCORE * UNIT)
        if term.isdecimal():
            return self._bm25(self._stems.get(term, {}), NUMBER_SHARE)
        scores: dict[int, int] = {}
        if alike := self._prefixed.get(_prefix(term)):
            frequencies: dict[int, float] = {}
            for other in alike:
                for position, frequency in self._stems[other].items():
                    frequencies[position] = frequencies.get(position, 0) + frequency
            scores = self._bm25(frequencies, PREFIX_SHARE)
            for position, score in self._bm25(self._stems.get(term, {}), 1 - PREFIX_SHARE).items():
                scores[position] += score
        for other in related(term):
            for position, score in self._bm25(self._stems.get(other, {}), SYNONYM_SHARE).items():
                if score > scores.get(position, 0):
                    scores[position] = score
        return scores

    def _bm25(self, frequencies: dict[int, float], share: float) -> dict[int, int]:
        holders = len(frequencies)
        most = share * UNIT * math.log(1 + (self._count - holders + 0.5) / (holders + 0.5))
        return {n: int(most * f / (f + SATURATION)) + 1 for n, f in frequencies.items()}


def _prefix(term: str) -> str:
    return term if term.isdecimal() else term[:PREFIX_LETTERS]


def _postings(documents: Sequence[Document]) -> Postings:
    """For each term, how often each tool has it, weighted by field and by the field's length."""
    postings: Postings = defaultdict(dict)
    for texts, weight in zip(zip(*documents, strict=True), FIELD_WEIGHTS, strict=False):
        fields = [terms(text) for text in texts]
        usual = sum(map(len, fields)) / max(sum(map(bool, fields)), 1) or 1
        for position, field in enumerate(fields):
            each = weight / (1 - LENGTH_PENALTY + LENGTH_PENALTY * len(field) / usual)
            for term, count in Counter(field).items():
                posting = postings[term]
                posting[position] = posting.get(position, 0) + each * count
    return postings
