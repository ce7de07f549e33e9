"""Rate limits that count the calls of all replicas."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from toolrail.core.call import Call, Handler
from toolrail.core.result import Result
from toolrail.core.tool import Tool
from toolrail.policies.base import Host, Stage
from toolrail.policies.rate_limit import Limiter, RateLimit, used_up
from toolrail.policies.shared.visit import Step, Visit, hidden
from toolrail.store.redis.link import Op


class SharedLimiter(Step):
    stage = Stage.RATE_LIMIT

    def __init__(self, local: Limiter, tool: Tool[..., Any], host: Host) -> None:
        super().__init__(tool, host)
        self._local = local
        self._tool = tool
        self._clock = host.clock

    @cached_property
    def _limits(self) -> list[tuple[str, RateLimit]]:
        """`calls` is not in a limit's name, so its count outlasts a change of that."""
        settings = [limit.settings for limit in self._local.limits]
        counted = [f"group|{s.group}" if s.group else f"tool|{self._tool.name}" for s in settings]
        return [
            (f"rate|{what}|{s.by}|{s.per:g}", s) for what, s in zip(counted, settings, strict=True)
        ]

    def question(self, call: Call, token: str) -> Op:
        return "admit", token, list(self._windows(call))

    def _windows(self, call: Call) -> Iterator[Op]:
        for name, settings in self._limits:
            terms = (settings.calls, settings.per * 1000, settings.wait * 1000)
            if settings.by == "tool":
                yield name, *terms
            else:
                yield f"{name}|{hidden(call.origin.owner)}", *terms, name, settings.max_callers

    def give_back(self, question: Op, answer: Any, visit: Visit) -> None:
        if "refused" not in answer:
            visit.tell(("unadmit", *question[1:]))

    async def through(self, call: Call, proceed: Handler, visit: Visit) -> Result:
        question, answer = await visit.ask(self)
        if answer is None:
            self._local.divide(self.link.replicas)
            return await self._local.run(call, proceed)
        delay = answer["delay"] / 1000
        if "refused" in answer:
            return used_up(call, self._limits[answer["refused"] - 1][1], delay)
        if delay:
            group = self._limits[answer["queued"] - 1][1].group
            call.notice("rate_limit_queued", delay=delay, group=group)
            try:
                await self._clock.sleep(delay)
            except BaseException:
                self.give_back(question, answer, visit)
                raise
        self._local.count(call)  # so that an outage does not hand out a fresh share
        return await proceed(call)
