"""Finds tools that a model could not tell apart."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from toolrail.sources.lint.report import Finding
from toolrail.sources.lint.text import terms
from toolrail.sources.offers import Offer

ALIKE = 0.7
"""The share of their words that twins have in common."""
_ACTIONS = terms("get list create update delete")


class _Wording(NamedTuple):
    name: set[str]
    description: set[str]
    whole: set[str]
    verbatim: tuple[str | None, str]
    """Its effect and its description."""


def check(offers: Sequence[Offer]) -> Iterator[Finding]:
    wordings = [_wording(offer) for offer in offers]
    uses = Counter(term for wording in wordings for term in wording.whole)
    earlier: defaultdict[object, list[int]] = defaultdict(list)
    for index, (offer, wording) in enumerate(zip(offers, wordings, strict=True)):
        # Sets that overlap this much share one of their rarest words, so few pairs are compared.
        rarest = sorted(wording.whole, key=lambda term: (uses[term], term))
        spare = len(rarest) - math.ceil(ALIKE * len(rarest))
        keys = [*rarest[: spare + 1], frozenset(wording.name), frozenset(wording.description)]
        candidates = sorted({other for key in keys if key for other in earlier[key]})
        likeness = {other: _likeness(wording, wordings[other]) for other in candidates}
        twin = max(likeness, key=likeness.__getitem__, default=None)
        if twin is not None and likeness[twin] >= ALIKE:
            yield Finding(
                "warning",
                "near-twin",
                offer.tool.name,
                f"It is easily taken for {offers[twin].tool.name}.",
                "Merge the two, or say in each description when to use the other.",
            )
        for key in keys:
            earlier[key].append(index)


def _wording(offer: Offer) -> _Wording:
    name, description = terms(offer.tool.name), terms(offer.declaration.description)
    verbatim = offer.tool.effect, offer.declaration.description
    return _Wording(name, description, name | description, verbatim)


def _likeness(first: _Wording, second: _Wording) -> float:
    actions = first.name & _ACTIONS, second.name & _ACTIONS
    if all(actions) and set.isdisjoint(*actions) and first.verbatim != second.verbatim:
        return 0
    if first.description and first.description == second.description:
        return 1
    if _stands_out(first, second) or _stands_out(second, first):
        return 0
    overlap = len(first.whole & second.whole) / len(first.whole | second.whole)
    return max(overlap, ALIKE) if first.name == second.name else overlap


def _stands_out(one: _Wording, other: _Wording) -> bool:
    """Its name and description agree on a word that the other lacks, such as "delete"."""
    return bool((one.name & one.description) - other.whole)
