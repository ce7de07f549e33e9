"""How either door starts a client's lone call."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from toolrail.core.call import Origin, Services
from toolrail.core.caller import Caller
from toolrail.core.result import Result
from toolrail.engine.catalog import NoRoute
from toolrail.engine.route import Route
from toolrail.engine.runtime import Runtime

IS_CONNECTED = "toolrail.is_connected"
"""Where a request's state holds a function that asks its socket, if the server lends one."""
KEY_CHARACTERS = 255


def start_call(
    runtime: Runtime,
    route: Route | NoRoute,
    name: str,
    arguments: object,
    origin: Origin,
    key: str | None,
) -> Awaitable[Result]:
    """As `Engine.call`, but a client does not get to pick a version by "refund@1.0.0"."""
    if runtime.versions is None or isinstance(route, NoRoute):
        return runtime.start(route, name, arguments, origin, key)
    return runtime.versions.call(name, arguments, origin, key)


def origin_of(services: Services, caller: Caller, scope: Mapping[str, Any]) -> Origin:
    ask = scope.get("state", {}).get(IS_CONNECTED)
    return Origin(services, caller) if ask is None else _ClientOrigin(services, caller, ask)


class _ClientOrigin(Origin):
    """A write that ends is delivered only if its socket is open, which a busy loop learns late."""

    def __init__(self, services: Services, caller: Caller, ask: Callable[[], bool]) -> None:
        super().__init__(services, caller)
        self._ask = ask

    @property
    def connected(self) -> bool:  # type: ignore[override]
        return self._ask()
