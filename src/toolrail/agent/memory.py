"""What a run takes from outside the conversation: long-term memory, and a follow-up in full."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from toolrail.agent.result import RunResult
from toolrail.agent.window import Window
from toolrail.core import faults
from toolrail.core.callbacks import invoke
from toolrail.core.clock import Clock
from toolrail.engine.session import Session
from toolrail.models import Model, Request
from toolrail.results.data import dump
from toolrail.results.envelope import clip

CONSULT_SECONDS = 30.0
EARLIER_MESSAGES = 6
MESSAGE_CHARACTERS = 1000
REWRITE_TOKENS = 1024
REWRITE = (
    "Rewrite the user's latest message so that it can be understood without the conversation. "
    "Keep its language and meaning, and add only what the conversation says. If it already stands "
    "alone, repeat it. Reply with the rewritten message and nothing else."
)


class Memory(Protocol):
    """An application's long-term memory. Each method may be sync or async.

    One that fails, or takes over 30 seconds, is logged, and the run goes on without it.
    """

    def recall(self, prompt: str, session: Session) -> str | Awaitable[str | None] | None:
        """Context for this run. It is added to the system's message."""

    def remember(self, result: RunResult) -> object:
        """Take what is worth keeping of a run that has ended, such as `result.key_results`."""


async def consult(what: str, method: Callable[..., Any], *args: Any, clock: Clock) -> Any:
    """None if it fails or is slow, since the run can do without."""
    try:
        return await invoke(method, *args, clock=clock, seconds=CONSULT_SECONDS, blocks=True)
    except Exception as error:
        faults.report(f"The agent's {what} failed", error)
        return None


def rewrite_request(model: Model, window: Window, prompt: str) -> Request:
    spoken = [each for each in window.exchanges if each.kind != "round"][-EARLIER_MESSAGES:]
    conversation = [
        {
            "user" if each.kind == "prompt" else "assistant": clip(
                "".join(map(window.layout.words, each.messages)), MESSAGE_CHARACTERS
            )
        }
        for each in spoken
    ]
    asked = dump({"conversation": conversation, "latest_message": prompt})
    return Request([model.user_message(asked)], system=REWRITE, max_tokens=REWRITE_TOKENS)
