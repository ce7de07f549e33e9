"""A run as one stream of events, in the order in which they happened."""

from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any

from toolrail.agent.result import RunResult
from toolrail.core.events import Event, Progress
from toolrail.core.subscriptions import BACKLOG, EventStream
from toolrail.core.tasks import spawn, stop
from toolrail.engine.approvals import ApprovalRequest
from toolrail.engine.deltas import Delta
from toolrail.engine.session import Session

AgentEvent = Delta | Event | ApprovalRequest | RunResult


class _Queue(EventStream):
    """A slow reader loses only progress reports. The run's limits bound all the rest."""

    def __init__(self, session: Session) -> None:
        super().__init__(session._runtime.events, session._origin.conversation, runs=True)
        self._queue = deque(self._queue)

    def offer(self, event: Event, conversation: str) -> None:
        if len(self._queue) < BACKLOG or not isinstance(event, Progress):
            super().offer(event, conversation)

    def put(self, delta: Any) -> None:
        self._queue.append(delta)
        self._wake()


async def events_of(
    session: Session, run: Callable[[Callable[[Delta], object]], Coroutine[Any, Any, RunResult]]
) -> AsyncGenerator[AgentEvent, None]:
    with _Queue(session) as queue:
        task = spawn(run(queue.put))
        task.add_done_callback(lambda _: queue.close())
        try:
            async for event in queue:
                yield event
            result = await task
        finally:
            await stop([task])
            if task.done() and not task.cancelled():
                task.exception()  # which nobody hears if the reader has left
    for request in result.pending:
        yield request
    yield result
