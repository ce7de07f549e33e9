"""Kills a process at every step of a write, an approval and a rollback, and audits the recovery.

    cd benchmarks && python -m payments.crashes --kills 1000

Prints JSON, and exits 1 if an invariant is broken.
"""

import argparse
import asyncio
import itertools
import json
import random
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from .audit import audit
from .bank import Bank, running_stub
from .children import Child, Report
from .killpoints import KillPoints
from .shop import NEW_TURNS, ORDERS, RECOVERIES, Shop
from .stores import durable_stores, mourner

RANDOM_INSTANTS = 0.15
KILLED_AGAIN = 0.25

Kill = int | float | None
"""The number of a kill point, or seconds after the start, or no kill."""


class Campaign:
    def __init__(self, url: str, port: int, seed: int, mourn: Callable[[], None]) -> None:
        self._url = url
        self._port = port
        self._random = random.Random(seed)
        self._mourn = mourn
        self._points: dict[str, list[Any]] = {}
        self._covered: set[tuple[str, int]] = set()
        self._counts: Counter[str] = Counter()
        self._breaches: list[dict[str, Any]] = []

    def run(self, kills: int) -> dict[str, Any]:
        for scenario in ORDERS:
            reports, _ = self._live(self._shop(scenario), "same turn", None)
            self._points[scenario] = [detail for kind, detail in reports if kind == "point"]
        for scenario, kill, recovery in self._plan():
            if self._counts["kills"] >= kills:
                break
            self._trial(self._shop(scenario), kill, recovery)
        return {
            **self._counts,
            "kill_points": {scenario: len(points) for scenario, points in self._points.items()},
            "kill_points_hit": len(self._covered),
            "breaches": self._breaches,
        }

    def _plan(self) -> Iterator[tuple[str, Kill, str]]:
        """Each round has every point once, and five rounds pair each with every recovery."""
        chance = self._random
        for scenario, found in self._points.items():  # the worst first, so that any sample has them
            effects = [n for n, (name, _) in enumerate(found) if name.endswith(": after")]
            returning = [n for n, (name, _) in enumerate(found) if name == "leave: committed"]
            yield from ((scenario, effects[-1], recovery) for recovery in RECOVERIES)
            yield from ((scenario, returning[-1], recovery) for recovery in NEW_TURNS)
        points = [(name, n) for name, found in self._points.items() for n in range(len(found))]
        chance.shuffle(points)
        for round in itertools.count():
            for position, (scenario, number) in enumerate(points):
                yield scenario, number, RECOVERIES[(position + round) % len(RECOVERIES)]
                if chance.random() < RANDOM_INSTANTS:
                    life = self._points[scenario][-1][1] - self._points[scenario][0][1]
                    yield scenario, chance.random() * life, chance.choice(RECOVERIES)

    def _shop(self, scenario: str) -> Shop:
        shop = Shop(self._url, Bank(self._port), scenario, reconciles=self._random.random() < 0.5)
        shop.ask_model()
        return shop

    def _trial(self, shop: Shop, kill: Kill, recovery: str) -> None:
        chance = self._random
        lives: list[tuple[str, Kill]] = [("same turn", kill), (recovery, None)]
        if chance.random() < KILLED_AGAIN:
            again = chance.randrange(len(self._points[shop.scenario]) // 2)
            lives[1:] = [(recovery, again), (chance.choice(RECOVERIES), None)]
        reports: list[list[Any]] = []
        story, answered = [], False
        for action, fatal in lives:
            if action in NEW_TURNS and answered:
                action = "same turn"  # the model has its results, so a repeat would be deliberate
            elif action in NEW_TURNS:
                shop.ask_model(reword=action == "reword")
            latest, killed = self._live(shop, action, fatal)
            reports += latest
            answered |= any(kind == "answered" and detail["results"] for kind, detail in latest)
            reached = [detail[0] for kind, detail in latest if kind == "point"]
            story.append([action, fatal, reached[-1] if killed and reached else None])
            self._counts["kills"] += killed
            self._counts["kills_at_random_instants"] += killed and isinstance(fatal, float)
            self._counts["kills_during_recovery"] += killed and len(story) > 1
        if isinstance(kill, int) and story[0][2]:
            self._covered.add((shop.scenario, kill))
        breaches = {breach for _, breach in Child(partial(audit, shop, reports)).finish()}
        self._counts["trials"] += 1
        if breaches:
            about = {"scenario": shop.scenario, "reconciles": shop.reconciles, "story": story}
            self._breaches.append({"broken": sorted(breaches), **about})

    def _live(self, shop: Shop, action: str, kill: Kill) -> tuple[list[list[Any]], bool]:
        async def life(report: Report) -> None:
            points = KillPoints(report, kill if isinstance(kill, int) else None)
            await shop.serve(action, report, points.reach)

        child = Child(life)
        if isinstance(kill, float):
            child.next_report()
            time.sleep(kill)
            child.kill()
        reports = child.finish()
        self._mourn()
        shop.bank.release()  # by its answer, the bank has dealt with all that the child sent
        return reports, child.killed


def warm_up(url: str, port: int) -> None:
    """Load all that the children need, so that forking them is quick."""

    async def once_each() -> None:
        for scenario in ORDERS:
            shop = Shop(url, Bank(port), scenario, reconciles=True)
            shop.ask_model()
            for action in ("same turn", "recover"):
                await shop.serve(action, lambda *_: None, lambda _: None)

    asyncio.run(once_each())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=1000, help="for each store")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--store", help="an empty store; the default is a throwaway of each kind")
    options = parser.parse_args()
    found = {}
    with running_stub() as port, durable_stores(options.store) as urls:
        for name, url in urls.items():
            warm_up(url, port)
            with mourner(url) as mourn:
                found[name] = Campaign(url, port, options.seed, mourn).run(options.kills)
    print(json.dumps(found, indent=2))
    sys.exit(any(result["breaches"] for result in found.values()))


if __name__ == "__main__":
    main()
