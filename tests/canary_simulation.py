"""Seeded traffic, put through the rules that an engine uses to decide on a canary."""

import random
from dataclasses import dataclass

from toolrail.core.clock import Clock
from toolrail.observe.canary import decisions
from toolrail.observe.canary.trial import Counts, Settings
from toolrail.observe.tally import Key, Tally
from toolrail.store.memory import MemoryStore

KEY = Key("price", "2.0.0")


@dataclass(frozen=True)
class Version:
    fails: float = 0.01
    slowness: float = 1.0
    cited: float = 0.7


@dataclass(frozen=True)
class Traffic:
    canary: Version = Version()
    stable: Version = Version()
    share: float = 0.01
    outages: bool = False
    """For 10 of every 100 canary calls, what both versions depend on fails half of all calls."""


def calls_until_rollback(traffic: Traffic, seed: int, most: int) -> int | None:
    """The decision is asked for after every call of the canary. No rate is given to it."""
    chance, store = random.Random(seed), MemoryStore(Clock())
    settings = Settings("1.0.0", traffic.share, 1e9, 200, None, None, None)
    for number in range(1, most + 1):
        between = 0
        while chance.random() >= traffic.share:
            between += 1
        down = 0.5 if traffic.outages and number % 100 >= 90 else 0
        counts = (
            _calls(traffic.canary, 1, down, chance),
            _calls(traffic.stable, between, down, chance),
        )
        if decisions.advance(store, KEY, settings, False, counts, number) == "rolled_back":
            return number
    return None


def _calls(version: Version, count: int, down: float, chance: random.Random) -> Counts:
    """Each is the only call of its session and its answer."""
    tally, draw = Tally(), chance.random
    failed = sum(draw() < max(version.fails, down) for _ in range(count))
    cited = sum(draw() < version.cited for _ in range(count - failed))
    tally.counts = {"tried": count, "failed": failed, "citable": count - failed, "cited": cited}
    tally.counts |= {"answers": count - failed, "citing_answers": cited}
    # Log-logistic, with a median of 200 ms and a 95th percentile of twice that.
    tally.time([0.2 * version.slowness * (1 / (1 - draw()) - 1) ** 0.25 for _ in range(count)])
    return Counts(tally, tally)
