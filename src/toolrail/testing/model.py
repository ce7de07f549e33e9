"""A model that follows a script, in process."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable

from toolrail.core.result import Json
from toolrail.dialects import Dialect
from toolrail.models import Model, Prices, Request
from toolrail.models.base import Response
from toolrail.testing.replies import KEPT_REQUESTS, Replies
from toolrail.testing.script import FRAGMENT, ScriptedTurn
from toolrail.testing.wire import MODEL

Reply = ScriptedTurn | str | Exception


class ScriptedModel(Model):
    """Pass it as an agent's `model`.

    Args:
        replies: Each a turn, the text of an answer, an exception to raise, or a function of
            the request that gives one of those. A function in last place answers for ever.
        fragment: Stream each turn in pieces of this many characters, instead of giving it whole.
        repeat: Start again at the end of the script, instead of raising `AssertionError`.
    """

    name = MODEL

    def __init__(
        self,
        *replies: Reply | Callable[[Request], Reply],
        dialect: Dialect = "openai-chat",
        fragment: int | None = None,
        repeat: bool = False,
        prices: Prices | None = None,
    ) -> None:
        self.dialect = dialect
        self.prices = prices
        self.requests: deque[Request] = deque(maxlen=KEPT_REQUESTS)
        """The latest requests, each with its lists as they were then."""
        self._replies = Replies(replies, repeat)
        self._fragment = fragment

    def stream(self, request: Request) -> Response:
        request = Request(
            list(request.messages),
            list(request.tools),
            request.system,
            request.tool_choice,
            request.max_tokens,
            request.temperature,
            request.logprobs,
        )
        self.requests.append(request)
        reply = self._replies.answer(request)
        if isinstance(reply, Exception):
            raise reply
        if not isinstance(reply, ScriptedTurn):
            raise TypeError(f"A reply is a ScriptedTurn, text or an exception, got {reply!r:.80}.")
        wire = reply.wire(self.dialect, fresh=True)
        if self._fragment is None and wire.error is None:
            return wire.body()
        return _paced(wire.events(self._fragment or FRAGMENT))


async def _paced(events: Iterable[Json]) -> AsyncGenerator[Json, None]:
    for event in events:
        await asyncio.sleep(0)
        yield event
