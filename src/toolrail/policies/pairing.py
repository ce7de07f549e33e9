"""Pairs a call with those that share the most argument values with it."""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

from toolrail.core.result import Json
from toolrail.results.data import dump
from toolrail.store.ledger import digest

K = TypeVar("K", bound=Hashable)

Traits = dict[str, str]
"""A call's arguments, in a form that is quick to compare."""
LONGEST_TRAIT = 200


def traits_of(arguments: Json) -> Traits:
    texts = ((k, v if type(v) is str else dump(v)) for k, v in arguments.items() if v is not None)
    return {k: text if len(text) <= LONGEST_TRAIT else digest(text.encode()) for k, text in texts}


class Pairing(Generic[K]):
    def __init__(self, calls: Iterable[tuple[K, Traits]] = ()) -> None:
        self._traits: dict[K, Traits] = {}
        self._with_value: dict[str, list[K]] = {}
        for key, traits in calls:
            self.add(key, traits)

    def add(self, key: K, traits: Traits) -> None:
        self._traits[key] = traits
        for value in _values(traits):
            self._with_value.setdefault(value, []).append(key)

    def closest(self, own: Traits) -> tuple[list[K], int]:
        """The best calls and how many values they share, which is -1 if there are none.

        A call that disagrees on an argument of the same name is never among them.
        """
        values, scores, most = _values(own), dict[K, int](), -1
        rarest_first = sorted((self._with_value.get(value, ()) for value in values), key=len)
        for done, keys in enumerate((*rarest_first, self._traits)):
            if most > len(values) - done:  # which is all that the other calls can share
                break
            for key in keys:
                other = self._traits[key]
                if all(other.get(name, text) == text for name, text in own.items()):
                    scores[key] = len(values.intersection(other.values()))
                    most = max(most, scores[key])
        return [key for key, score in scores.items() if score == most], most


def _values(traits: Traits) -> set[str]:
    return set(traits.values()) - {"true", "false"}
