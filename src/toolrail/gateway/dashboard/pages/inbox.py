"""What waits for a person: approvals, unknown outcomes and parked transactions."""

from collections.abc import Awaitable
from typing import Any

from toolrail.core.errors import OperatorError
from toolrail.engine.engine import Engine
from toolrail.engine.operators import Write
from toolrail.gateway.dashboard.page import Page, Visit, link
from toolrail.gateway.decisions import decided, refuse_own_call
from toolrail.gateway.replies import invalid, not_found
from toolrail.store import operators
from toolrail.store.base import READING

SHOWN = 50
"""Of each kind, the oldest."""
SHOWN_CHARACTERS = 1_000_000
"""No item is shortened, but past this no further one of its kind is begun."""
REASON_CHARACTERS = 1000


async def waiting(engine: Engine) -> dict[str, list[Any]]:
    """Every page counts these, so every template has them."""
    return {
        "approvals": await engine.approvals(),
        "unknown": await engine.ledger.unknown(),
        "parked": await engine.ledger.parked(),
    }


async def show(visit: Visit) -> dict[str, Any]:
    """What was just decided is read from the store, so that no link can feign a decision."""
    kind = next((k for k in ("approval", "write", "transaction") if k in visit.fields), None)
    return {
        "kind": kind,
        "last": kind and await _look_up(visit, kind, visit.fields[kind]),
        "most": SHOWN,
        "most_characters": SHOWN_CHARACTERS,
        "reason_characters": REASON_CHARACTERS,
    }


async def act(visit: Visit) -> str:
    engine, by = visit.engine, visit.operator
    action, id = visit.fields.get("action", ""), visit.fields.get("id", "")
    deciding: Awaitable[object]
    if action in ("approve", "reject"):
        kind, reason = "approval", visit.fields.get("reason")
        approval = await _look_up(visit, kind, id)
        if action == "approve" and not visit.owns_store:
            refuse_own_call(approval, by)
        if len(reason or "") > REASON_CHARACTERS:
            raise invalid(f"A reason may have {REASON_CHARACTERS} characters.")
        deciding = engine.approve(id, by) if action == "approve" else engine.reject(id, by, reason)
    elif action in ("took-effect", "no-effect"):
        kind = "write"
        deciding = engine.ledger.settle(id, took_effect=action == "took-effect", by=by)
    elif action in ("roll-back", "keep"):
        kind = "transaction"
        deciding = (engine.ledger.keep if action == "keep" else engine.ledger.roll_back)(id, by=by)
    else:
        raise invalid("There is no such decision.")
    await decided(action, id, by, deciding)
    return link("inbox", **{kind: id})


async def _look_up(visit: Visit, kind: str, id: str) -> Any:
    try:
        if kind == "approval":
            return await visit.engine.approval(id)
        if kind == "transaction":
            return await visit.engine.ledger.transaction(id)
        store = visit.engine._runtime.store
        return Write.of(await store.run(READING, False, operators.entry, id, visit.now))
    except OperatorError:
        raise not_found(kind) from None


PAGE = Page("inbox", "inbox", show, act, menu="Inbox")
