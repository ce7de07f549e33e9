"""A breaker that all replicas open and close together."""

from functools import partial
from typing import Any

from toolrail.core.call import Call, Handler, Policy
from toolrail.core.result import Result
from toolrail.core.tool import Tool
from toolrail.policies.base import Host, Stage
from toolrail.policies.breaker import SLICES, STREAK_ENDS_KEPT, Breaker, shut_out
from toolrail.policies.health import has_failed
from toolrail.policies.shared.visit import Step, Visit, named
from toolrail.store.redis.link import Op

IDLE_LIFE = 24 * 60 * 60
"""Seconds after which a breaker that no call has met is forgotten."""
_ENDINGS = {True: "failed", False: "fine", None: "untold"}


class SharedCircuit(Step):
    stage = Stage.BREAKER

    def __init__(self, settings: Breaker, local: Policy, tool: Tool[..., Any], host: Host) -> None:
        super().__init__(tool, host)
        self._reset = settings.reset
        self._local = local
        self._name = f"breaker|{named(tool)}"
        self._settings = (
            settings.failures or False,
            settings.reset * 1000,
            settings.rate or False,
            max(settings.window * 1000 / SLICES, 1),
            settings.minimum,
            SLICES,
            STREAK_ENDS_KEPT,
            (max(settings.reset, settings.window) + IDLE_LIFE) * 1000,
        )

    def question(self, call: Call, token: str) -> Op:
        return "attempt", self._name, self._settings, token

    def give_back(self, question: Op, answer: Any, visit: Visit) -> None:
        if "number" in answer or "probe" in answer:
            visit.tell(self._report(question, answer, None))

    async def through(self, call: Call, proceed: Handler, visit: Visit) -> Result:
        question, answer = await visit.ask(self)
        if answer is None:
            return await self._local(call, proceed)
        if "wait" in answer:
            return shut_out(call, answer["wait"] / 1000)
        if "probed" in answer:
            return shut_out(call, min(self._reset, call.tool.timeout))
        renewal = None
        if "probe" in answer:
            self.link.hold(renewal := ("renew_lock", f"{self._name}|probe", question[-1]))
            call.notice("breaker_probing")
        before = call.attempts
        try:
            result = await proceed(call)
        except BaseException as error:
            visit.tell(self._report(question, answer, has_failed(call, before, error)))
            raise
        finally:
            if renewal:
                self.link.let_go(renewal)
        failed = has_failed(call, before, result)
        report = self._report(question, answer, failed)
        if failed or renewal:
            visit.tell(report, then=partial(self._announce, call))
        else:
            visit.tell(report, urgent=False)
        if failed:  # now, since a retry or a fallback may take long
            await visit.flush(result)
        return result

    def _report(self, question: Op, answer: Any, failed: bool | None) -> Op:
        breaker, ending = (self._name, self._settings), _ENDINGS[failed]
        if "probe" in answer:
            return "probed", *breaker, question[-1], ending
        return "attempted", *breaker, answer["number"], answer["slice"], ending

    def _announce(self, call: Call, change: str | bool) -> None:
        if change == "opened":
            call.notice("breaker_opened", seconds=self._reset)
        elif change == "closed":
            call.notice("breaker_closed")
