"""Answers a turn's calls, and interrupts the graph for each approval that they need."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.callbacks import AsyncCallbackManager, AsyncCallbackManagerForToolRun
from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, interrupt

from toolrail.adapters import turns
from toolrail.adapters.conversation import Conversation, Decision, question_about
from toolrail.adapters.langchain.messages import stamp_of, turn_id_of
from toolrail.adapters.langchain.pauses import memo
from toolrail.adapters.langchain.tools import SELF_REPORTING, Scene
from toolrail.adapters.outcome import Outcome
from toolrail.adapters.turns import Said, Sent

Reply = ToolMessage | Command[Any]


async def answer(
    conversation: Conversation,
    message: AIMessage,
    calls: Sequence[ToolCall],
    runtime: ToolRuntime[Any, Any],
) -> list[Reply]:
    if not calls:
        return []
    conversation.scene = scene = Scene(runtime)
    said = _said(message, calls, conversation)
    reports = await _report_starts(conversation, calls, runtime)
    try:
        outcome = await _run(conversation, said, scene)
    except BaseException as error:
        for report in reports.values():
            await report.on_tool_error(error)
        raise
    replies = []
    for id, name, _ in said.calls:
        replies += (own := scene.replies(id, name, outcome.answer(id)))
        if id in reports:
            await reports[id].on_tool_end(own[0])
    return replies


async def _run(conversation: Conversation, said: Said, scene: Scene) -> Outcome:
    if said.id is None or not conversation.can_pause:
        return await conversation.run(said)
    kept, answered = memo(), 0
    if kept:  # the calls before the approval will not run again, and so not return these
        scene.commands, scene.artifacts = kept["commands"], kept["artifacts"]
    outcome = await (conversation.go_on if kept else conversation.run)(said)
    while (pending := outcome.pending) is not None:
        kept.update(commands=scene.commands, artifacts=scene.artifacts)
        # The node starts again at each resume, and LangGraph gives it every answer so far, in
        # order. Those to the turn's earlier approvals must not pass for one to this.
        earlier = await conversation.asked_before(said.id, pending.id)
        if (decision := _decision(interrupt(question_about(pending)))) is None:
            continue
        answered += 1
        if answered > earlier:
            await conversation.decide(pending.id, decision)
            outcome = await conversation.go_on(said)
    return outcome


def _decision(value: Any) -> Decision | None:
    """Anything else decides nothing, and is asked again."""
    given = value if isinstance(value, Mapping) else {"approved": value}
    if not isinstance(given.get("approved"), bool):
        return None
    by = given.get("by", "langgraph")
    return Decision(given["approved"], by, given.get("reason"), given.get("arguments"))


def _said(message: AIMessage, calls: Sequence[ToolCall], conversation: Conversation) -> Said:
    stamp = stamp_of(message)
    texts, sent = stamp.get("texts", {}), []
    for call in calls:
        id, arguments = call["id"] or "", call["args"]
        is_unedited = id in texts and turns.readable(texts[id]) == arguments
        sent.append(Sent(id, call["name"], texts[id] if is_unedited else arguments))
    writes = conversation.writes(call.name for call in sent)
    turn_id = (turn_id_of(message) or turns.new_id()) if writes else None
    return Said(turn_id, sent, stamp.get("cut") == sent[-1].id, str(message.text))


async def _report_starts(
    conversation: Conversation, calls: Sequence[ToolCall], runtime: ToolRuntime[Any, Any]
) -> dict[str, AsyncCallbackManagerForToolRun]:
    """Show the calls to tracers and event streams, as a tool of LangChain's own would."""
    callbacks = runtime.config.get("callbacks")
    if not getattr(callbacks, "handlers", callbacks):
        return {}
    config = runtime.config
    manager = AsyncCallbackManager.configure(
        callbacks, inheritable_tags=config.get("tags"), inheritable_metadata=config.get("metadata")
    )
    return {
        call["id"] or "": await manager.on_tool_start(
            {"name": call["name"]},
            str(call["args"]),
            name=call["name"],
            inputs=call["args"],
            tool_call_id=call["id"],
        )
        for call in calls
        if conversation.tool(call["name"]) not in SELF_REPORTING
    }
