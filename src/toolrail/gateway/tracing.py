"""Serves a request in the trace that its client names."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from toolrail.core.events import Tracer


def in_clients_trace(app: ASGIApp, tracer: Tracer) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        sent = {name: ",".join(headers.getlist(name)) for name in ("traceparent", "tracestate")}
        await tracer.continued(sent, app(scope, receive, send))

    return serve
