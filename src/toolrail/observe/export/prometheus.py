"""An engine's counts as Prometheus metrics."""

import os
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from prometheus_client.core import Metric

from toolrail.observe.export import measures, workers
from toolrail.observe.export.measures import Labels, Tallies

PREFIX = "toolrail_"
BUCKETS = (
    0.0001,
    0.00025,
    0.001,
    0.0025,
    0.005,
    0.01,
    0.025,
    0.05,
    0.1,
    0.25,
    0.5,
    1,
    2.5,
    5,
    10,
    30,
    60,
    300,
)


class Collector:
    """Register it with `prometheus_client`. It counts the engine's calls from now on.

    Args:
        folder: Processes that answer scrapes at one address add up their counts here. The
            default is `$PROMETHEUS_MULTIPROC_DIR`.
    """

    def __init__(self, engine: Any, folder: str | os.PathLike[str] | None = None) -> None:
        self._totals = workers.totals_of(engine.observer, folder)
        self._clock = engine._runtime.clock

    def describe(self) -> Iterator[Metric]:
        return families({}, 0)

    def collect(self) -> Iterator[Metric]:
        return families(self._totals(), self._clock.now())


def families(tallies: Tallies, now: float) -> Iterator[Metric]:
    for count in measures.COUNTS:
        family = Metric(PREFIX + count.name, count.help, "counter")
        for labels, value in count.read(tallies):
            family.add_sample(f"{family.name}_total", labels, value)
        yield family
    family = Metric(PREFIX + measures.BREAKER, measures.BREAKER_HELP, "gauge")
    for labels, state in measures.breakers(tallies, now):
        family.add_sample(family.name, labels, state)
    yield family
    for timing in measures.TIMINGS:
        family = Metric(f"{PREFIX}{timing.name}_seconds", timing.help, "histogram")
        for labels, tally in timing.read(tallies):
            _add_histogram(family, labels, BUCKETS, tally.histogram(), tally["seconds"])
        yield family
    family = Metric(PREFIX + measures.ROUNDS, measures.ROUNDS_HELP, "histogram")
    rounds = measures.rounds(tallies)
    total = sum(length * count for length, count in rounds)
    _add_histogram(family, {}, measures.ROUNDS_BUCKETS, rounds, total)
    yield family


def _add_histogram(
    family: Metric,
    labels: Labels,
    bounds: Sequence[float],
    counted: Iterable[tuple[float, int]],
    total: float,
) -> None:
    sizes = [0] * (len(bounds) + 1)
    for value, count in counted:
        sizes[bisect_left(bounds, value)] += count
    edges = [*(str(float(bound)) for bound in bounds), "+Inf"]
    for edge, within in zip(edges, accumulate(sizes), strict=True):
        family.add_sample(f"{family.name}_bucket", {**labels, "le": edge}, within)
    family.add_sample(f"{family.name}_count", labels, sum(sizes))
    family.add_sample(f"{family.name}_sum", labels, total)
