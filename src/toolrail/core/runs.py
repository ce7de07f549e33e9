"""A run: one request to a model, with all its rounds and calls under one trace id."""

import os
import random
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from toolrail.core.events import ModelTurn, RunEnded, RunEvent, RunStarted, ToolsOffered

if TYPE_CHECKING:
    from toolrail.core.call import Origin

OPEN_RUNS = 1000
"""Runs that nobody has declared, kept open at once. Past this, the oldest are ended."""
IDLE_SECONDS = 15 * 60
MOST_ROUNDS = 200

_chance = random.Random()  # our own, which no program seeds, and which makes no system call
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_chance.seed)


def new_trace_id() -> str:
    return f"{_chance.getrandbits(128):032x}"


class Run:
    """Make one with `Session.trace`. Nothing here waits, and with no listener little is done."""

    def __init__(self, origin: "Origin", id: str | None = None, declared: bool = True) -> None:
        self.id = str(id) if id else new_trace_id()
        """The trace id."""
        self.declared = declared
        """Its owner ends it. Otherwise the first turn without a call does."""
        self.rounds = self.input_tokens = self.output_tokens = 0
        self.cost = 0.0
        """What the model has cost. Each call has a cost of its own."""
        self.request: str | None = None
        self.answer: str | None = None
        self.ended = False
        self._clock, self._events = origin.services.clock, origin.services.events
        self._session_id, self._conversation = origin.session_id, origin.conversation
        self._caller_id = origin.caller.id if origin.caller else None
        self._dry_run = origin.dry_run
        self._offered: object = None
        self._began = self._active = self._round_began = self._clock.monotonic()
        self._in_round = False

    def start(self, request: str | None = None, model: str | None = None) -> Self:
        self.request = request
        self._tell(RunStarted, request, model)
        return self

    def offer(self, scores: Mapping[str, float | None], why: Mapping[str, str] = {}) -> None:
        """Report the tools that the model is shown next, best first, with any routing scores."""
        if self._events.watched and (offered := (dict(scores), dict(why))) != self._offered:
            self._offered = offered
            self._tell(ToolsOffered, self.rounds + (not self._in_round), *offered)

    def next_round(self) -> None:
        """The model is being asked. Optional: it times the wait for the response's first byte."""
        if not self._in_round:
            self.rounds += 1
            self._in_round, self._round_began = True, self._clock.monotonic()

    def turn(
        self,
        text: str = "",
        *,
        calls: int = 0,
        reasoning: str = "",
        logprobs: Sequence[tuple[str, float]] = (),
        input_tokens: int = 0,
        output_tokens: int = 0,
        model: str | None = None,
        error: str | None = None,
    ) -> None:
        """Report what the model said in this round. `Session.respond` does this by itself."""
        self.next_round()
        self._in_round, self._active = False, self._clock.monotonic()
        self.input_tokens += input_tokens
        self.output_tokens += output_tokens
        self.answer = None if calls or error else text
        seconds = self._active - self._round_began
        said = (text, calls, reasoning, logprobs, input_tokens, output_tokens, model, error)
        self._tell(ModelTurn, self.rounds, seconds, *said)
        if not self.declared and not calls:
            self.end(outcome="error" if error else "answered")

    def end(self, answer: str | None = None, outcome: str | None = None) -> None:
        """`answer` defaults to the text of a last turn without calls. A second end does nothing."""
        if self.ended:
            return
        self.ended = True
        if self._events.open_runs.get(self._conversation) is self:
            self._events.open_runs.pop(self._conversation, None)
        if answer is not None:
            self.answer = answer
        outcome = outcome or ("unfinished" if self.answer is None else "answered")
        seconds = (self._clock.monotonic() if self.declared else self._active) - self._began
        usage = (self.input_tokens, self.output_tokens, self.cost)
        self._tell(RunEnded, self.answer, outcome, self.rounds, seconds, *usage)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.end()
        else:
            self.end(outcome="error" if issubclass(kind, Exception) else "cancelled")

    def _is_stale(self) -> bool:
        return self.rounds >= MOST_ROUNDS or self._clock.monotonic() > self._active + IDLE_SECONDS

    def _tell(self, kind: Callable[..., RunEvent], *fields: Any) -> None:
        events = self._events
        if events.watched:
            head = ("", "", "", self._session_id, self._clock.now(), self._caller_id)
            event = kind(*head, *fields, trace_id=self.id)
            events.publish(event, self._conversation)
            if events.observer is not None and not self._dry_run:
                events.observer.hear(event)
                if events.tracer is not None:
                    events.tracer.hear(event)


def begin(origin: "Origin", request: str | None, model: str | None, id: str | None = None) -> Run:
    """Start a declared run. It takes over from one that the origin has left open."""
    for earlier in (origin.run, origin.services.events.open_runs.get(origin.conversation)):
        if earlier is not None and not earlier.declared:
            earlier.end()
    run = origin.run = Run(origin, id)
    return run.start(request, model)


def current(origin: "Origin", request: str | None = None) -> Run | None:
    """The run that a session is in, begun here if need be. None if nobody would hear of it."""
    run, events = origin.run, origin.services.events
    if run is not None and run.declared and not run.ended:
        return run
    if not events.watched:
        return None
    # By conversation, since a server opens the session anew for each request.
    runs = events.open_runs
    run = runs.get(origin.conversation)
    if run is not None and run._is_stale():
        run.end()
    if run is None or run.ended:
        if len(runs) >= OPEN_RUNS:
            for oldest in list(runs.values())[: OPEN_RUNS // 10]:
                oldest.end()
        run = runs[origin.conversation] = Run(origin, declared=False).start(request)
    elif request:  # the user may have spoken again
        run.request = request
    origin.run = run
    return run
