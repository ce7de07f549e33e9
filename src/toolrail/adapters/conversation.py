"""What every adapter does with a turn: hand it whole to a session, and pass decisions on.

Order, duplicates, replay, approval and transactions are therefore the engine's rules.
"""

from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

from toolrail.adapters.turns import NO_PARAMETERS, STAND_IN, Said, Sent, identify, new_id
from toolrail.core import runs
from toolrail.core.caller import Caller
from toolrail.core.errors import DefinitionError, OperatorError, StoreError
from toolrail.core.result import Json, Result
from toolrail.core.tool import Tool
from toolrail.dialects.calls import as_text
from toolrail.engine.approvals import ApprovalRequest
from toolrail.engine.engine import Engine
from toolrail.engine.journal import PastCall
from toolrail.engine.turn import Turn
from toolrail.engine.write_turn import NOT_STARTED
from toolrail.store.records import TurnRecord

CallerOf = Caller | Callable[[Any], Caller | None] | None
SessionOf = Callable[[Any], object] | None

SCENE: ContextVar[Any] = ContextVar("toolrail_scene", default=None)
"""What a wrapped tool needs of its framework. It follows the call into tasks and threads."""

NOT_RUN = "Error (skipped): this call was not run. Call it again if it is still needed."


class Decision(NamedTuple):
    approved: bool
    by: str
    reason: str | None = None
    arguments: Json | None = None
    """In place of the call's own."""


class Answer(NamedTuple):
    text: str
    """For the model: the result's content, with any note from the engine."""
    result: Result


class Outcome:
    def __init__(self, turn: Turn, declined: Collection[str]) -> None:
        self.answers = {
            result.call_id: Answer(message["content"], result)
            for result, message in zip(turn.results, turn.messages[1:], strict=True)
        }
        """By call id, in the model's order."""
        self.pending = turn.pending[0] if turn.pending else None
        self.waiting: list[str] = []
        """The ids of the call that needs approval, and of those behind it."""
        if self.pending is not None:
            told = ((r.call_id, r.error.code if r.error else None, r.content) for r in turn.results)
            self.waiting = _waiting(told, self.pending.id)
        # A note rides on the last result, which a framework never asks for if it was declined.
        is_stranded = turn.notes and turn.results[-1].call_id in declined
        self.note = f"Note from the system: {' '.join(turn.notes)}" if is_stranded else ""

    def text_for(self, id: str) -> str:
        """The first text to be asked for carries any stranded note."""
        note, self.note = self.note, ""
        return f"{self.answers[id].text}\n{note}" if note else self.answers[id].text


class Door:
    """An engine, and how a framework's context becomes one of its sessions."""

    def __init__(self, engine: Engine, caller: CallerOf, session: SessionOf, atomic: bool) -> None:
        if not isinstance(engine, Engine):
            raise DefinitionError(f"An adapter takes Engine([...]), got {engine!r:.80}.")
        if not (caller is None or isinstance(caller, Caller) or callable(caller)):
            raise DefinitionError(
                f"caller= takes a Caller, or a function of the run's context, got {caller!r:.80}."
            )
        if not (session is None or callable(session)):
            raise DefinitionError(
                f"session= takes a function of the run's context, got {session!r:.80}."
            )
        self.engine = engine
        self.atomic = atomic
        self._caller = caller
        self._session = session
        self._listed: object = None

    @property
    def functions(self) -> list[Json]:
        """The name, description and parameters of every tool, and of the stand-in."""
        catalog = self.engine._runtime.catalog
        if self._listed is not catalog:  # a gateway may have reloaded the tools
            self._functions = [schema["function"] for schema in self.engine.schemas("openai-chat")]
            self._functions.append({"name": STAND_IN, "parameters": NO_PARAMETERS})
            self._listed = catalog
        return self._functions

    def open(self, context: Any, usual_id: str | None) -> "Conversation":
        """The caller is read anew each time, so that a revoked scope counts at once."""
        caller = self._caller(context) if callable(self._caller) else self._caller
        if self._caller is None and isinstance(context, Caller):
            caller = context
        id = self._session(context) if self._session else None
        return Conversation(
            self, str((usual_id or new_id()) if id is None else id), caller, context
        )


class Conversation:
    def __init__(self, door: Door, id: str, caller: Caller | None, context: Any) -> None:
        self.id = id
        self.scene: Any = None
        self._engine = door.engine
        self._atomic = door.atomic
        self._runtime = door.engine._runtime
        self._session = door.engine.session(id, caller, context, confirm_delivery=True)

    def begin(self, request: Callable[[], str | None]) -> None:
        """The model is about to be asked. `request` finds the user's words, if anyone listens."""
        if self._runtime.events.watched and (run := runs.current(self._session._origin, request())):
            run.next_round()

    def offered(self) -> list[Json]:
        """The name, description and parameters of each tool that the caller may use."""
        return [schema["function"] for schema in self._session.schemas("openai-chat")]

    def end(self, answer: str) -> None:
        """The model has answered in words."""
        origin = self._session._origin
        self._runtime.repeats.pop(origin.conversation, None)
        if run := runs.current(origin):
            run.turn(answer)

    def tool(self, name: str) -> Tool[..., Any] | None:
        route = self._runtime.catalog.get(name)
        return route.tool if route else None

    def writes(self, names: Iterable[str]) -> bool:
        """Whether a turn that calls these goes on record."""
        return any(route and route.ordered for route in map(self._runtime.catalog.get, names))

    def identify(self, response_id: str | None, calls: Sequence[Sent]) -> str | None:
        """The id of a turn that has just arrived, to be kept with it. None if it has no write."""
        if not self.writes(call.name for call in calls):
            return None
        return identify(response_id, calls) or new_id()

    async def confirm(self, turn_id: str) -> None:
        """The model has been sent this turn's results, so the same write again is deliberate."""
        await self._session.confirm(turn_id)

    async def run(self, said: Said) -> Outcome:
        """Run a turn. One that has paused goes on, and repeats not even its reads."""
        calls, cut = self._as_ended(said)
        if said.id is not None and self._runtime.can_pause:
            with suppress(StoreError):  # which `respond` then tells the model of
                record = await self._session._saved(said.id)
                if record is not None and _calls_of(record) == calls:
                    return await self._in_scene(self._session._resume_saved(record))
        tool_calls = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": text}}
            for id, name, text in calls
        ]
        message = {"role": "assistant", "content": said.text or None, "tool_calls": tool_calls}
        body = {"choices": [{"message": message, "finish_reason": "length"}]} if cut else message
        return await self._in_scene(
            self._session.respond(body, "openai-chat", said.id, self._atomic)
        )

    async def asked_before(self, turn_id: str, approval_id: str) -> int:
        """How many approvals a turn had waited for before this one."""
        record = await self._session._saved(turn_id)
        asked = _asked(record) if record else []
        if approval_id not in asked:
            raise StoreError("The paused turn could not be recorded. Run the graph again.")
        return asked.index(approval_id)

    async def decide(self, approval_id: str, decision: Decision) -> None:
        """Put a decision on record, unless another is there first."""
        engine, (approved, by, reason, arguments) = self._engine, decision
        try:
            if approved:
                await engine.approve(approval_id, by, arguments=arguments)
            else:
                await engine.reject(approval_id, by, reason)
        except OperatorError as error:
            with suppress(OperatorError):
                if (await engine.approval(approval_id)).state == "pending":  # an invalid edit
                    await engine.reject(approval_id, by, str(error))

    async def resume(
        self, turn_id: str, decision_on: Callable[[Sent], Decision | None]
    ) -> Outcome | None:
        """Go on where a framework has asked about every waiting call. None if there is no record.

        Raises:
            StoreError: The store is out of reach. The framework's state can be resumed again.
        """
        record = await self._session._saved(turn_id)
        return None if record is None else await self._go_on(turn_id, record, decision_on)

    async def settle(self, turn_id: str, decision_on: Callable[[Sent], Decision | None]) -> str:
        """End a pause whose calls a framework has rejected by itself. Gives any note to pass on."""
        with suppress(StoreError):
            record = await self._session._saved(turn_id)
            if record is not None and _waiting_in(record):
                return (await self._go_on(turn_id, record, decision_on)).note
        return ""

    async def _go_on(
        self, turn_id: str, record: TurnRecord, decision_on: Callable[[Sent], Decision | None]
    ) -> Outcome:
        decisions = {call.id: d for call in _calls_of(record) if (d := decision_on(call))}
        waiting = _waiting_in(record)
        # Only the first has an approval as yet, and so only its arguments can be edited.
        declined = {
            id
            for position, id in enumerate(waiting)
            if (decision := decisions.get(id))
            and (not decision.approved or (position and decision.arguments is not None))
        }
        if waiting:  # the framework holds these refusals already, so they get no second try
            declined |= {step.call_id for step in _past(record) if step.code in NOT_STARTED}
        if waiting and waiting[0] in declined:
            await self.decide(_asked(record)[-1], decisions[waiting[0]])
        outcome = await self._in_scene(self._session._resume_saved(record, declined), declined)
        while outcome.pending is not None and outcome.waiting:
            if (decision := decisions.pop(outcome.waiting[0], None)) is not None:
                await self.decide(outcome.pending.id, decision)
            elif held := decisions.keys() & set(outcome.waiting) - declined:
                declined |= held  # the framework wants their results now, and they cannot run
            else:
                break
            record = await self._session._saved(turn_id) or record
            outcome = await self._in_scene(self._session._resume_saved(record, declined), declined)
        return outcome

    def _as_ended(self, said: Said) -> tuple[list[Sent], bool]:
        calls = [Sent(id, name, as_text(arguments)) for id, name, arguments in said.calls]
        last = said.calls[-1]
        if said.cut and not isinstance(last.arguments, str):
            calls[-1] = last._replace(arguments="")  # whoever parsed it may have closed it
        if said.cut is None and last.arguments == "" and self.writes([last.name]):
            # It may have been cut before its arguments began, and would run on its defaults.
            route = self._runtime.catalog.get(last.name)
            return calls, bool(route and route.offered_schema().get("properties"))
        return calls, bool(said.cut)

    async def _in_scene(self, turn: Awaitable[Turn], declined: Collection[str] = ()) -> Outcome:
        token = SCENE.set(self.scene)
        try:
            return Outcome(await turn, declined)
        finally:
            SCENE.reset(token)


def question_about(approval: ApprovalRequest) -> Json:
    """What a person is shown, in a form that any framework can save."""
    return {"approval_id": approval.id, "name": approval.name, "arguments": approval.arguments}


def _waiting(told: Iterable[tuple[str, str | None, str]], approval_id: str) -> list[str]:
    """Of ids, codes and texts: the call that names the approval, and those behind it.

    A plan or a trigger whose inner call waits is itself `ok`.
    """
    waiting: list[str] = []
    for id, code, text in told:
        is_pending = code == "pending_approval"
        if (is_pending or code is None) and approval_id in text:
            waiting = [id]
        elif is_pending and waiting:
            waiting.append(id)
    return waiting


def _waiting_in(record: TurnRecord) -> list[str]:
    told = ((step.call_id, step.code, step.content) for step in _past(record))
    return _waiting(told, asked[-1]) if (asked := _asked(record)) else []


def _past(record: TurnRecord) -> list[PastCall]:
    return [PastCall(*step) for step in record.steps]


def _asked(record: TurnRecord) -> list[str]:
    return list((record.resumable or {}).get("asked", ()))


def _calls_of(record: TurnRecord) -> list[Sent]:
    saved = (record.resumable or {})["calls"]
    return [Sent(id, name, arguments) for id, _, name, arguments, _ in saved]
