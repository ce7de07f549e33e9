"""A caller's events, as server-sent events."""

import asyncio
from functools import partial

from starlette.types import ASGIApp, Receive, Scope, Send

from toolrail.core.call import Origin
from toolrail.core.events import Done, Event, Events, Notice, Progress, Running
from toolrail.core.result import Json
from toolrail.core.subscriptions import EventStream
from toolrail.gateway.api.operations import Operation, Request, as_json
from toolrail.gateway.api.results import view
from toolrail.gateway.api.sessions import EVENT_STREAM, session_of
from toolrail.gateway.guard import bearer_token

BEAT_SECONDS = 15.0
"""How often a comment keeps proxies from hanging up, and the token is checked again."""
NOTICE_DETAILS = {"approval": ("id",), "retry": ("delay",), "rate_limited": ("retry_after",)}
"""Other details are for the developer: they may hold hidden values, or other callers'."""
HEADERS = [
    (b"content-type", EVENT_STREAM.encode()),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]


class _OfOwner(EventStream):
    """The events of one caller, in all their sessions and outside them."""

    def __init__(self, events: Events, owner: str) -> None:
        self._owner = owner
        super().__init__(events, owner)

    def offer(self, event: Event, conversation: str) -> None:
        if f"{conversation}/".startswith(f"{self._owner}/"):
            super().offer(event, self._owner)


async def follow_all(request: Request) -> ASGIApp:
    """Follow all your calls from now on."""
    runtime = request.engine._runtime
    return partial(_send, request, _OfOwner(runtime.events, Origin(runtime, request.caller).owner))


async def follow_session(request: Request, session: str) -> ASGIApp:
    """Follow a session's calls from now on."""
    return partial(_send, request, session_of(request, session).events())


async def _send(
    request: Request, stream: EventStream, scope: Scope, receive: Receive, send: Send
) -> None:
    async def write(text: str, more: bool = True) -> None:
        await send({"type": "http.response.body", "body": text.encode(), "more_body": more})

    async def beat() -> None:
        token = bearer_token(request.header(b"authorization") or b"")
        while True:
            await request.engine._runtime.clock.sleep(BEAT_SECONDS)
            if await request.gateway.credentials.identify(token) is None:
                return
            await write(":\n\n")

    async def relay() -> None:
        dropped = 0
        async for event in stream:
            if stream.dropped > dropped:
                await write(_frame("dropped", {"count": stream.dropped - dropped}))
                dropped = stream.dropped
            await write(_frame(type(event).__name__.lower(), _view(event)))

    def end(ended: asyncio.Future[None]) -> None:
        if not ended.cancelled():
            ended.exception()  # the token could not be checked, which ends the stream too
        stream.close()

    with stream:
        await send({"type": "http.response.start", "status": 200, "headers": HEADERS})
        await write(":\n\n")
        beating = asyncio.create_task(beat())
        beating.add_done_callback(end)
        request.gateway.streams.add(stream)
        if request.gateway.is_stopping or scope["method"] == "HEAD":
            stream.close()
        try:
            await request.while_connected(relay())
        finally:
            beating.cancel()
            request.gateway.streams.discard(stream)
        await write("", more=False)


def _frame(kind: str, data: Json) -> str:
    return f"event: {kind}\ndata: {as_json(data)}\n\n"


def _view(event: Event) -> Json:
    shown = {
        name: getattr(event, name) for name in ("call_id", "name", "title", "session_id", "at")
    }
    if isinstance(event, Running):
        shown["attempt"] = event.attempt
    elif isinstance(event, Progress):
        shown |= {"message": event.message, "done": event.done, "total": event.total}
    elif isinstance(event, Notice):
        details = NOTICE_DETAILS.get(event.kind, ())
        shown |= {"kind": event.kind, **{name: event.details.get(name) for name in details}}
    elif isinstance(event, Done):
        shown["result"] = view(event.result)
    return shown


OPERATIONS = (
    Operation("GET", "/v1/events", follow_all, str, media_type=EVENT_STREAM),
    Operation("GET", "/v1/sessions/{session}/events", follow_session, str, media_type=EVENT_STREAM),
)
