"""Ranks a fixed list of tools for a request."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from toolrail.routing.documents import Document
from toolrail.routing.words import terms


class Index:
    def __init__(self, documents: Sequence[Document], embed: object = None) -> None:
        counts = [Counter(terms(" ".join(d))) for d in documents]
        mean = sum(c.total() for c in counts) / max(len(counts), 1)
        self._postings: dict[str, dict[int, float]] = defaultdict(dict)
        for n, c in enumerate(counts):
            for term, f in c.items():
                self._postings[term][n] = f / (f + 0.3 + 0.9 * c.total() / mean)

    def rank(self, text: str, k: int, among: Collection[int] | None) -> list[tuple[int, float]]:
        scores: dict[int, float] = defaultdict(float)
        for term in dict.fromkeys(terms(text)):
            posting = self._postings.get(term, {})
            for n, weight in posting.items():
                if among is None or n in among:
                    scores[n] += weight / math.log(2 + len(posting))
        return heapq.nlargest(k, scores.items(), key=lambda row: row[1])
