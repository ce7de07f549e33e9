"""Hand in a model's response, and resume a turn."""

import json
from functools import partial
from typing import Any

from toolrail.core.result import Json
from toolrail.dialects import sse
from toolrail.engine.intake import Intake
from toolrail.engine.session import Session
from toolrail.engine.turn import Turn
from toolrail.gateway.api import shapes
from toolrail.gateway.api.operations import Operation, Request
from toolrail.gateway.api.results import view
from toolrail.gateway.replies import invalid

ID_CHARACTERS = 200
EVENT_STREAM = "text/event-stream"


def session_of(request: Request, id: str) -> Session:
    """Ids are each caller's own, so another's id names another session."""
    if len(id) > ID_CHARACTERS:
        raise invalid(f"A session's id has at most {ID_CHARACTERS} characters.")
    return request.engine.session(id, request.caller)


async def respond(request: Request, session: str) -> Json:
    """Run the calls of one model turn, and get the messages to append.

    The body is the provider's response, its assistant message, or its stream, as a list of events
    or as text/event-stream. In the text dialect it may be a string.
    """
    opened, query, key = session_of(request, session), request.query, request.idempotency_key()
    response = _decoded(request)
    respond = partial(opened.respond, response, query.dialect, key, query.atomic)
    try:
        return await _view(await request.writing(session, respond, keyed=False), request)
    except (ValueError, TypeError, RecursionError):
        await _check_readable(response, request)
        raise


async def resume(request: Request, session: str) -> Json:
    """Go on with the turn that an approval or a crash interrupted."""
    turn = await request.writing(session, session_of(request, session).resume, keyed=True)
    return await _view(turn, request)


def _decoded(request: Request) -> Any:
    try:
        text = request.body.decode("utf-8-sig")
        if (request.header(b"content-type") or b"").lower().startswith(EVENT_STREAM.encode()):
            response = list(sse.events([text]))
        else:
            response = json.loads(text)  # not jiter: a fragment may end in half a surrogate pair
    except (ValueError, RecursionError) as error:
        raise invalid(f"The body is not JSON in UTF-8: {error}.") from None
    is_text = isinstance(response, str) and request.query.dialect == "text"
    if not (is_text or (response and isinstance(response, dict | list))):
        raise invalid("The body must be a model's response, its message, or its events.")
    return response


async def _check_readable(response: Any, request: Request) -> None:
    """Tells the client's fault from ours."""
    intake = Intake(request.query.dialect, request.engine._runtime.limits, lambda _: None)
    try:
        await intake.read(response)
    except (ValueError, TypeError, RecursionError) as error:
        raise invalid(str(error)) from None


async def _view(turn: Turn, request: Request) -> Json:
    return {
        "messages": turn.messages,
        "results": list(map(view, turn.results)),
        "text": turn.text,
        "pending": [await request.engine._approvals.for_caller(each) for each in turn.pending],
        "notes": turn.notes,
        "error": turn.error,
    }


OPERATIONS = (
    Operation(
        "POST",
        "/v1/sessions/{session}/turns",
        respond,
        shapes.Turn,
        query=shapes.TurnQuery,
        body={"type": ["object", "array", "string"]},
        keyed=True,
    ),
    Operation("POST", "/v1/sessions/{session}/resume", resume, shapes.Turn),
)
