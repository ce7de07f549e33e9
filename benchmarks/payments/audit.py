"""Holds what the ledger says after a crash against what the bank did."""

import time
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

from toolrail import Engine
from toolrail.store.claims import look_up

from .children import Report
from .shop import Shop, summary


async def audit(shop: Shop, reports: list[list[Any]], report: Report) -> None:
    """Reports each broken invariant. Then it acts as the operator, and leaves nothing open."""
    async with shop.engine() as engine:
        for check in (_doubts_are_listed, _acknowledgements_hold, _operator_can_finish):
            async for breach in check(shop, engine, reports):
                report("breach", breach)
    standing: Counter[str] = Counter()
    for effect in shop.bank.effects:
        order = effect["order"]
        standing[order] += 1 if effect["kind"] == "pay" else -1
        if standing[order] not in (0, 1):
            report("breach", "double payment" if standing[order] > 1 else "double undo")
    if shop.scenario == "rollback" and any(standing.values()):
        report("breach", "rollback neither undone nor parked")


async def _doubts_are_listed(
    shop: Shop, engine: Engine, reports: list[list[Any]]
) -> AsyncIterator[str]:
    listed = {write.idempotency_key for write in await engine.ledger.unknown()}
    store = engine._runtime.store
    for effect in shop.bank.effects:
        # No public call shows a settled write. Its first key is its id.
        found = await store.run("", False, look_up, effect["key"], time.time())
        recorded = found and found[1].state in ("succeeded", "undone")
        if not recorded and effect["key"] not in listed:
            yield "effect neither recorded nor listed"
    codes = [code for answer in _answers(reports) for code, _ in answer["results"]]
    if "outcome_unknown" in codes and not listed:
        yield "unknown outcome not listed"


async def _acknowledgements_hold(
    shop: Shop, engine: Engine, reports: list[list[Any]]
) -> AsyncIterator[str]:
    for id in (id for kind, id in reports if kind == "approved"):
        if (await engine.approval(id)).decided_by != "ann":
            yield "acknowledged approval lost"
    for answer in _answers(reports):
        before = shop.bank.effects
        again = summary(await shop.take_turn(engine, answer["by"]))
        receipts = {effect["receipt"] for effect in before}
        for first, second in zip(answer["results"], again, strict=True):
            if first[0] == "ok" and (first != second or first[1] not in receipts):
                yield "acknowledged write lost"
        if shop.bank.effects != before:
            yield "a finished turn took effect again"


async def _operator_can_finish(
    shop: Shop, engine: Engine, reports: list[list[Any]]
) -> AsyncIterator[str]:
    ledger = engine.ledger
    for write in await ledger.unknown():
        receipt = shop.bank.receipt(write.idempotency_key)
        await ledger.settle(write.id, took_effect=bool(receipt), value=receipt, by="ann")
    for parked in await ledger.parked():
        if (await ledger.roll_back(parked.id, by="ann")).state != "undone":
            yield "a parked transaction cannot be undone"


def _answers(reports: list[list[Any]]) -> list[Any]:
    return [detail for kind, detail in reports if kind == "answered" and detail["results"]]
