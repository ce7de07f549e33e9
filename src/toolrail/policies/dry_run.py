"""Checks a call, and answers it with an example in place of running its tool."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from toolrail.core import faults
from toolrail.core.call import Call, Handler, Policy
from toolrail.core.errors import StoreError
from toolrail.core.result import Result
from toolrail.core.tool import Tool
from toolrail.policies import ledger_answers
from toolrail.policies.approval import Approval
from toolrail.policies.base import BuiltIn, Host, Stage
from toolrail.policies.check import Check
from toolrail.policies.ledger import first_of
from toolrail.results.data import dump
from toolrail.results.return_type import ReturnType

_LEDGERS = (Stage.DELIVERY, Stage.REPLAY)


class DryRun(BuiltIn):
    """Make every check, run no tool, store nothing, and answer with a marked example."""

    stage = Stage.DRY_RUN

    def attach(self, tool: Tool[..., Any], host: Host) -> None:
        """It takes links out of the chain, so the route carries it out, with a `StandIn`."""


class Harmless(DryRun):
    """Marks a built-in tool that touches nothing outside the engine, so a dry run runs it."""


class StandIn:
    """Takes the place of a tool, and of all its policies from the ledger inwards."""

    def __init__(self, tool: Tool[..., Any], policies: list[object], host: Host) -> None:
        self._host = host
        self._approval = first_of(Approval, policies)
        self._check = first_of(Check, policies)
        self._return_type = ReturnType(tool)
        self._example_schema = getattr(tool.function, "example_schema", None)

    def links(self, real: Iterable[tuple[Stage, Policy]]) -> list[tuple[Stage, Policy]]:
        checks = (link for link in real if link[0] < Stage.LEDGER and link[0] not in _LEDGERS)
        return [(Stage.DRY_RUN, _mark), *checks]

    async def run(self, call: Call) -> Result:
        try:
            needs_approval = await self._needs_approval(call)
        except StoreError as error:
            reference = faults.report("The ledger is out of reach", error)
            return ledger_answers.store_down(call, reference)
        call.notice("dry_run", needs_approval=needs_approval)
        result = call.answer(self._return_type.load(self._example), self._example)
        result.degraded = True
        result.notes = (
            f"This was a dry run: {call.name} did not run and nothing took effect. The result is "
            "a made-up example, not real data.",
        )
        if needs_approval:
            result.notes += ("A real call would have needed approval.",)
        return result

    @cached_property
    def _example(self) -> str:
        from toolrail.results.example import example

        schema = (self._check and self._check.schema) or self._return_type.schema
        if not schema and self._example_schema:
            schema = self._example_schema()
        return dump(example(schema) if schema else None)

    async def _needs_approval(self, call: Call) -> bool:
        if self._approval is None:
            return False
        terms = self._host.terms()
        await self._approval.judge(call, terms, self._host)
        return terms.approval_life is not None


async def _mark(call: Call, proceed: Handler) -> Result:
    call.dry_run = True
    return await proceed(call)
