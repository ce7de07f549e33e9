"""The route of an engine that makes spans. Other engines pay nothing for them."""

from typing import Any

from toolrail.core.call import Call
from toolrail.core.result import Result
from toolrail.engine.route import Route


class TracedRoute(Route):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.steppable = False  # the current span is a context variable, so a call needs its task

    async def run(self, call: Call) -> Result:
        assert self._events.tracer is not None
        return await self._events.tracer.around(call, super().run)
