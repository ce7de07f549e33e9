"""A canary's record in the store. Each rule is one atomic step, so replicas reach one decision."""

from dataclasses import dataclass
from typing import Self

from toolrail.core.errors import OperatorError
from toolrail.observe.canary.trial import Counts, Measure, Settings, Trial
from toolrail.observe.tally import Key
from toolrail.store.base import Transaction
from toolrail.store.records import CanaryRecord, CanaryState

LISTED = "all"


@dataclass(frozen=True)
class Release:
    """Where one canary stands. Its figures stop at its decision."""

    tool: str
    version: str
    state: CanaryState
    share: float
    stable: str | None
    """The version that it is compared with, if there is one."""
    calls: int
    stable_calls: int
    measures: list[Measure]
    awaits: list[str]
    """What keeps a running one from being promoted."""
    began_at: float | None
    decided_at: float | None
    decided_by: str | None
    """None if it was decided by its figures."""
    reason: str | None

    @classmethod
    def of(cls, record: CanaryRecord, now: float) -> Self:
        trial = Trial.unpack(record.trial)
        return cls(
            record.tool,
            record.version,
            record.state,
            trial.settings.share,
            trial.settings.stable,
            trial.canary["count"],
            trial.stable["count"],
            trial.measures(),
            trial.awaits(now) if record.state == "running" else [],
            trial.began_at,
            record.decided_at,
            record.decided_by,
            record.reason,
        )


def id_of(key: Key) -> str:
    """Also the name of its lock, which no conversation has."""
    return f"canary {key.tool}@{key.version}"


def state_of(tx: Transaction, key: Key) -> CanaryState:
    record = tx.get(CanaryRecord, id_of(key))
    return record.state if record else "running"


def advance(
    tx: Transaction,
    key: Key,
    settings: Settings,
    is_news: bool,
    counts: tuple[Counts, Counts],
    now: float,
) -> CanaryState:
    """Add the canary's and the stable version's latest calls, and decide if it is time.

    Settings are taken only if they are news from their replica, so that during a deployment the
    old and the new do not take turns.
    """
    id = id_of(key)
    record = tx.get(CanaryRecord, id)
    if record is not None and record.state != "running":
        return record.state
    trial = Trial.unpack(record.trial) if record else Trial(settings)
    changed = record is None or (is_news and trial.settings != settings)
    if changed:
        trial = trial if trial.settings.question == settings.question else Trial(settings)
        trial.settings = settings
    if any(each.every.counts for each in counts) and trial.settings.stable == settings.stable:
        trial.add(*counts, now)
        changed = True
    record = record or CanaryRecord(id, id, now, None, LISTED, key.tool, str(key.version), {})
    if worse := trial.clearly_worse():
        _conclude(record, "rolled_back", now, None, _why_worse(trial, worse))
    elif not trial.awaits(now):
        _conclude(record, "promoted", now, None, f"It held over {trial.canary['count']} calls.")
    if changed or record.state != "running":
        record.trial = trial.packed()
        tx.put(record)
    return record.state


def releases(tx: Transaction, now: float) -> list[Release]:
    """The running ones first, then the newest."""
    records = tx.find(CanaryRecord, "listing", LISTED)
    records.sort(key=lambda record: (record.state != "running", -record.created_at, record.id))
    return [Release.of(record, now) for record in records]


def decide(
    tx: Transaction, key: Key, state: CanaryState, by: str, reason: str | None, now: float
) -> Release:
    """An operator's word, which may overturn an earlier decision."""
    record = tx.get(CanaryRecord, id_of(key))
    if record is None:
        raise OperatorError(f"There is no canary {key.tool}@{key.version}.")
    if record.state != state:
        _conclude(record, state, now, by, reason)
        tx.put(record)
    return Release.of(record, now)


def shown(name: str, value: float | None) -> str:
    """A measure's value, for people."""
    if value is None:
        return "-"
    return f"{value * 1000:,.1f} ms" if name == "latency" else f"{value:.1%}"


def _conclude(
    record: CanaryRecord, state: CanaryState, now: float, by: str | None, reason: str | None
) -> None:
    record.state, record.decided_at, record.decided_by, record.reason = state, now, by, reason


def _why_worse(trial: Trial, name: str) -> str:
    measure = next(each for each in trial.measures() if each.name == name)
    other = f"{shown(name, measure.stable)} in {trial.settings.stable}"
    if (threshold := trial.settings.threshold(measure.name)) is not None:
        other = f"a threshold of {shown(name, threshold)}"
    ours = f"{shown(name, measure.canary)} over {trial.canary['count']} calls"
    return f"Clearly worse in {name}: {ours}, against {other}."
