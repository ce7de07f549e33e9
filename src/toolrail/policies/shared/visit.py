"""How a tool's shared policies make do with two round trips: one before it runs, and one after."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from toolrail.core.call import Call, Handler
from toolrail.core.result import Result
from toolrail.core.tool import Tool
from toolrail.policies.base import Host, Stage
from toolrail.store.ledger import digest
from toolrail.store.redis.link import Answers, Link, Op

POLL_SECONDS = (0.002, 0.05)
"""The shortest and longest pause of a call that waits for another replica."""


def named(tool: Tool[..., Any]) -> str:
    return tool.name if tool.version is None else f"{tool.name}@{tool.version}"


def hidden(*parts: object) -> str:
    """Callers, sessions and arguments appear in Redis only like this."""
    return digest(ascii(parts).encode())


async def pause_after(waited: float) -> None:
    """Real time, as the other replica's is. Waiting so adds about a tenth to the wait."""
    shortest, longest = POLL_SECONDS
    await asyncio.sleep(min(max(waited / 10, shortest), longest))


class Step:
    """A shared policy of one tool."""

    stage: ClassVar[Stage]

    def __init__(self, tool: Tool[..., Any], host: Host) -> None:
        assert host.redis is not None
        self.link = host.redis
        self._steps: list[Step] = host.shared((Step, tool), list)
        self._steps.append(self)
        self._steps.sort(key=lambda step: step.stage)
        self.visits: dict[Call, Visit] = host.shared((Visit, tool), dict)

    def question(self, call: Call, token: str) -> Op | None:
        """What it must know before the call may pass."""
        return None

    def give_back(self, question: Op, answer: Any, visit: "Visit") -> None:
        """The answer came, but the call has not come this far."""

    async def through(self, call: Call, proceed: Handler, visit: "Visit") -> Result:
        raise NotImplementedError

    async def run(self, call: Call, proceed: Handler) -> Result:
        if visit := self.visits.get(call):
            return await self.through(call, proceed, visit)
        visit = self.visits[call] = Visit(call, self.link, self._steps)
        try:
            result = await self.through(call, proceed, visit)
        except BaseException:
            self._end(call, visit)
            visit.send()
            raise
        self._end(call, visit)
        await visit.flush(result)
        return result

    def _end(self, call: Call, visit: "Visit") -> None:
        del self.visits[call]
        visit.end()


class Visit:
    """One call's dealings with Redis, from its outermost shared policy inwards and back.

    The first policy to ask also puts the questions of those after it, which Redis answers only
    as far as the call may go. What they have to tell afterwards is sent together.
    """

    def __init__(self, call: Call, link: Link, steps: list[Step]) -> None:
        self._call = call
        self._link = link
        self._steps = steps
        self._answered: dict[Step, tuple[Op, Any]] = {}
        self._news: list[Op] = []
        self._listeners: list[tuple[int, Callable[[Any], None]]] = []
        self._is_urgent = self._has_ended = self._saw_outage = False
        self.ticket: Any = None
        """Under which a last good value may be kept."""

    async def ask(self, step: Step) -> tuple[Op, Any]:
        """The step's question and its answer, which is None if Redis is down."""
        if step in self._answered:
            return self._answered.pop(step)
        token, steps = self._link.token(), self._steps
        asked = {
            each: question
            for each in steps[steps.index(step) :]
            if (question := each.question(self._call, token))
        }
        self.send()
        reply = self._link.ask(list(asked.values()))
        try:
            answers = await reply
        except asyncio.CancelledError:
            if reply.done():
                self._give_back(asked, reply)
            else:
                reply.add_done_callback(partial(self._give_back, asked))
            raise
        if answers is None:
            self.note_outage()
            return asked[step], None
        for (each, question), answer in zip(asked.items(), answers, strict=False):
            self._answered[each] = question, answer
        return self._answered.pop(step)

    def _give_back(self, asked: dict[Step, Op], reply: asyncio.Future[Answers]) -> None:
        for (step, question), answer in zip(asked.items(), reply.result() or (), strict=False):
            step.give_back(question, answer, self)
        self.send()

    def note_outage(self) -> None:
        if not self._saw_outage:
            self._saw_outage = True
            self._call.notice("redis_down", replicas=self._link.replicas)

    def tell(
        self, op: Op, *, urgent: bool = True, then: Callable[[Any], None] | None = None
    ) -> None:
        """If `urgent`, the call does not end before Redis has heard it. `then` gets the answer."""
        if then is not None:
            self._listeners.append((len(self._news), then))
        self._news.append(op)
        self._is_urgent |= urgent
        if self._has_ended:  # by an attempt that outlived its call
            self.send()

    def send(self) -> None:
        if self._news:
            self._link.tell(self._news)
            self._news, self._listeners, self._is_urgent = [], [], False

    async def flush(self, result: Result) -> None:
        if not self._is_urgent:
            self.send()
            return
        news, listeners, call = self._news, self._listeners, self._call
        self._news, self._listeners, self._is_urgent = [], [], False
        try:
            answers = await self._link.ask(news)
        except asyncio.CancelledError:
            if call.tool.writes and call.attempts and not call.late:
                # The write has ended, so its outcome is recorded even though its caller has left.
                call.late = (asyncio.get_running_loop().create_future(),)
                call.late[0].set_result(result)
            raise
        if answers is None:
            self.note_outage()
        else:
            for position, then in listeners:
                then(answers[position])

    def end(self) -> None:
        while self._answered:
            step, (question, answer) = self._answered.popitem()
            step.give_back(question, answer, self)
        self._has_ended = True
