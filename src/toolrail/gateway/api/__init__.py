"""The HTTP API."""

from typing import TYPE_CHECKING

from starlette.routing import Route

from toolrail.core.result import Json
from toolrail.gateway.api import document, events, operators, probes, sessions, tools
from toolrail.gateway.api.operations import Endpoint, Operation, Request

if TYPE_CHECKING:
    from toolrail.gateway.app import Gateway


async def openapi(request: Request) -> Json:
    """This document. It lists the tools that you may use."""
    return await document.describe(request, OPERATIONS)


OPERATIONS: tuple[Operation, ...] = (
    *tools.OPERATIONS,
    *sessions.OPERATIONS,
    *events.OPERATIONS,
    *operators.OPERATIONS,
    *probes.OPERATIONS,
    Operation("GET", "/openapi.json", openapi, Json),
)


def add_to(gateway: "Gateway") -> None:
    for operation in OPERATIONS:
        endpoint = Endpoint(gateway, operation)
        gateway.add(Route(operation.path, endpoint, methods=[operation.method]), operation.access)
