"""The metrics that are exported, each under one name, and how each is read from the tallies."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from toolrail.observe.tally import GC_PAUSES, LOOP_LAG, RUNS, Key, Tally

Tallies = Mapping[Key, Tally]
Labels = dict[str, str]


class Count(NamedTuple):
    name: str
    help: str
    source: str
    """A tally's count or, with a label, its group."""
    label: str | None = None
    key: Key | None = None
    """None for a metric that each tool has."""

    def read(self, tallies: Tallies) -> Iterator[tuple[Labels, float]]:
        for labels, tally in _chosen(self.key, tallies):
            if self.label is None:
                yield labels, tally[self.source]
            else:
                for value, count in tally.group(self.source).items():
                    yield {**labels, self.label: _encodable(value)}, count


class Timing(NamedTuple):
    name: str
    help: str
    key: Key | None = None

    def read(self, tallies: Tallies) -> Iterator[tuple[Labels, Tally]]:
        return _chosen(self.key, tallies)


COUNTS = (
    Count("calls", "Tool calls, whatever their outcome.", "count"),
    Count("successes", "Calls that succeeded.", "ok"),
    Count("errors", "Calls that failed.", "error", "code"),
    Count("invalid_arguments", "Calls in which this argument was wrong.", "field", "field"),
    Count("repairs", "Repairs made to arguments.", "repair", "kind"),
    Count("anomalies", "Results that were empty, cut, invalid or degraded.", "anomaly", "kind"),
    Count("retries", "Attempts after the first.", "retries"),
    Count("replays", "Calls answered with a stored result.", "replays"),
    Count("cache_lookups", "Looks into a cache.", "cache", "outcome"),
    Count("cost", "What tools have charged.", "cost"),
    Count("citable_results", "Results that an answer could have cited.", "citable"),
    Count("cited_results", "Results that an answer cited, by a matching heuristic.", "cited"),
    Count("runs", "Runs that have ended.", "outcome", "outcome", RUNS),
    Count("turns", "Responses of the model.", "turns", key=RUNS),
    Count("stream_failures", "Responses that could not be read.", "stream_failures", key=RUNS),
    Count("input_tokens", "Tokens that the model read.", "input_tokens", key=RUNS),
    Count("output_tokens", "Tokens that the model wrote.", "output_tokens", key=RUNS),
    Count("model_cost", "What the model has cost.", "cost", key=RUNS),
    Count(
        "ungrounded_numbers",
        "Numbers in answers that came from no result, by a matching heuristic.",
        "ungrounded_numbers",
        key=RUNS,
    ),
    Count("dropped", "Records, points and alerts that were given up.", "dropped", key=RUNS),
)
CALL_TIME = Timing("call_duration", "From a call's start to its result, with waits and retries.")
TIMINGS = (
    CALL_TIME,
    Timing("run_duration", "From a run's start to its end.", RUNS),
    Timing("loop_lag", "How long the event loop took to get to a callback.", LOOP_LAG),
    Timing("gc_pause", "Pauses for garbage collection.", GC_PAUSES),
)
ROUNDS, ROUNDS_HELP = "run_rounds", "Responses of the model in one run."
ROUNDS_BUCKETS = (1, 2, 3, 4, 6, 8, 12, 20, 40)
BREAKER, BREAKER_HELP = "breaker_state", "0 is closed, 1 half-open and 2 open."
_BREAKER_STATES = {"closed": 0, "half-open": 1, "open": 2}


def rounds(tallies: Tallies) -> list[tuple[int, int]]:
    """Each length of run, and how many had it."""
    runs = tallies.get(RUNS) or Tally()
    return [(int(length), count) for length, count in runs.group("rounds").items()]


def breakers(tallies: Tallies, now: float) -> Iterator[tuple[Labels, int]]:
    for labels, tally in _chosen(None, tallies):
        yield labels, _BREAKER_STATES[tally.breaker(now)]


def add_up(into: defaultdict[Key, Tally], tallies: Tallies) -> None:
    """Without the values of arguments, which are never exported as metrics."""
    for key, tally in tallies.items():
        into[key].add(tally, spread=False)


class Moments:
    """Remembers when things last happened, since a breaker's state outlasts any period."""

    def __init__(self) -> None:
        self.tallies: dict[Key, Tally] = {}

    def add(self, tallies: Tallies) -> None:
        for key, tally in tallies.items():
            if key.tool:
                kept = Tally()  # a new one, as other threads read the old
                kept.latest = self.tallies.get(key, kept).latest | tally.latest
                self.tallies[key] = kept

    def lend_to(self, tallies: Tallies) -> None:
        for key in tallies.keys() & self.tallies.keys():
            tallies[key].latest = dict(self.tallies[key].latest)


def _chosen(wanted: Key | None, tallies: Tallies) -> Iterator[tuple[Labels, Tally]]:
    if wanted is not None:
        yield {}, tallies.get(wanted) or Tally()
        return
    for (tool, version), tally in tallies.items():
        if tool:
            labels = {"tool": tool, "version": _encodable(version)} if version else {"tool": tool}
            yield labels, tally


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
