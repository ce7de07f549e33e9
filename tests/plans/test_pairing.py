import random

from toolrail.policies.pairing import Pairing


def likeness(own, other):
    if any(other.get(name, text) != text for name, text in own.items()):
        return -1
    return len(set(own.values()) & set(other.values()) - {"true"})


def test_it_finds_what_comparing_with_every_call_would():
    chance = random.Random(6)

    def traits():
        names = chance.sample("abcde", chance.randrange(4))
        return {name: chance.choice(["1", "2", "3", "4", "true"]) for name in names}

    for _ in range(1000):
        calls, own = [traits() for _ in range(chance.randrange(8))], traits()
        scores = [likeness(own, other) for other in calls]
        most = max(scores, default=-1)
        best, shared = Pairing(enumerate(calls)).closest(own)
        assert (sorted(best), shared) == ([n for n, s in enumerate(scores) if s == most > -1], most)


def test_a_value_that_all_calls_share_does_not_make_it_compare_with_all():
    compared = []

    class Watched(dict):
        def get(self, *args):
            compared.append(self["url"])
            return super().get(*args)

    pairing = Pairing((n, Watched(url=str(n), kind="pdf")) for n in range(100))
    assert pairing.closest({"kind": "pdf", "link": "7"}) == ([7], 2)
    assert set(compared) == {"7"}
