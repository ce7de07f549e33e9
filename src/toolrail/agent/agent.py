"""The whole loop, for those who use no framework."""

from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import TYPE_CHECKING, Any

from toolrail import models
from toolrail.agent.history import Place, check_place
from toolrail.agent.loop import Loop
from toolrail.agent.memory import Memory
from toolrail.agent.result import RunResult
from toolrail.agent.streaming import AgentEvent, events_of
from toolrail.core.errors import DefinitionError
from toolrail.dialects.data import sendable
from toolrail.engine.bridge import sync_version
from toolrail.engine.engine import Engine
from toolrail.engine.session import Session
from toolrail.models import Model

if TYPE_CHECKING:
    from toolrail.engine.deltas import Delta


class Agent:
    """Asks a model, runs its calls, and asks again until it answers.

    It holds no conversation, so one serves any number of sessions at once.

    Args:
        model: A name such as "openai:NAME", "anthropic:NAME" or "gemini:NAME", or a `Model`.
        base_url: For a named model on any compatible server.
        instructions: The system's message.
        max_rounds: Like the other three, a limit on one run. At a limit the model is told so, and
            is asked once more, to answer from what it has.
        context_tokens: The budget of one request. Past it, old results shrink and old rounds go.
        summary: Where in each request to put a summary of the key results, if anywhere.
        rewrite: Have a model spell out each follow-up first. True takes the agent's own.
        memory: Adds context before a run, and takes key facts after it.

    Raises:
        DefinitionError: A setting cannot work, or the model's key is missing.
    """

    def __init__(
        self,
        engine: Engine,
        model: str | Model,
        base_url: str | None = None,
        *,
        instructions: str = "",
        max_rounds: int = 10,
        max_calls: int | None = None,
        max_tokens: int | None = None,
        max_seconds: float | None = None,
        context_tokens: int = 100_000,
        summary: Place | None = None,
        rewrite: bool | Model = False,
        memory: Memory | None = None,
    ) -> None:
        if not isinstance(engine, Engine):
            raise DefinitionError("An agent takes an engine, as in Agent(Engine([...]), model).")
        self._engine, self._runtime = engine, engine._runtime
        if isinstance(model, str):
            model = models.connect(model, base_url, clock=self._runtime.clock)
        elif not isinstance(model, Model) or base_url is not None:
            raise DefinitionError(
                'The model is a name such as "openai:NAME", with or without a base_url, or a Model.'
            )
        self.model = model
        self.instructions = sendable(instructions)
        self.max_rounds, self.max_calls = max_rounds, max_calls
        self.max_tokens, self.max_seconds = max_tokens, max_seconds
        self.context_tokens = context_tokens
        self.summary = summary
        self.rewriter = model if rewrite is True else rewrite or None
        self.memory = memory
        self._check()

    def run(
        self, prompt: str, session: Session | str | None = None
    ) -> Coroutine[Any, Any, RunResult]:
        """Answer a prompt. A session, or its id, carries the conversation on from its last run.

        The prompt of an unfinished run resumes that run. Any other leaves it unfinished.

        Raises:
            ModelError: The model failed, even after retries. The run can be resumed.
            StoreError: The conversation could not be read or saved, so no further call has run.
            Superseded: Another run has gone on with the session meanwhile.
        """
        return self._loop(session, None).run(_checked(prompt))

    def resume(self, session: Session | str) -> Coroutine[Any, Any, RunResult]:
        """Go on with the run that an approval, an error or a crash interrupted, in any process.

        A run that has ended gives its answer again.

        Raises:
            LookupError: The session has had no run.
        """
        return self._loop(session, None).run(None)

    def stream(
        self, prompt: str | None, session: Session | str | None = None
    ) -> AsyncGenerator[AgentEvent, None]:
        """`run`, or with no prompt `resume`, as events. The last is its `RunResult`.

        Closing the generator cancels the run.
        """
        opened = self._session(session)
        given = None if prompt is None else _checked(prompt)
        return events_of(opened, lambda on_delta: self._loop(opened, on_delta).run(given))

    run_sync = sync_version(run)
    resume_sync = sync_version(resume)

    def _loop(
        self, session: Session | str | None, on_delta: "Callable[[Delta], object] | None"
    ) -> Loop:
        return Loop(self, self._session(session), session is None, on_delta)

    def _session(self, given: Session | str | None) -> Session:
        if not isinstance(given, Session):
            return self._engine.session(given)
        if given._runtime is not self._runtime:
            raise DefinitionError("This session is of another engine than the agent's.")
        return given

    def _check(self) -> None:
        for name in ("max_rounds", "max_calls", "max_tokens", "max_seconds", "context_tokens"):
            value = getattr(self, name)
            kinds = int | float if name == "max_seconds" else int
            is_off = value is None and name not in ("max_rounds", "context_tokens")
            if not (is_off or (isinstance(value, kinds) and value > 0)):
                raise DefinitionError(f"Agent({name}=) must be a number above zero, not {value!r}.")
        if self.summary is not None:
            check_place(self.summary)
        if not isinstance(self.rewriter, Model | None):
            raise DefinitionError("Agent(rewrite=) takes True, or a Model from models.connect().")
        if self.memory is not None and not all(
            callable(getattr(self.memory, name, None)) for name in ("recall", "remember")
        ):
            raise DefinitionError("A memory has recall(prompt, session) and remember(result).")


def _checked(prompt: str) -> str:
    if not isinstance(prompt, str):
        raise TypeError(f"A prompt is text, not {type(prompt).__name__}.")
    if not prompt.strip():
        raise ValueError("The prompt is empty.")
    return sendable(prompt)
