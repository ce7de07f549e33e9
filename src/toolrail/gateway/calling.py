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
    if runtime.versions is None:
        return runtime.start(route, name, arguments, origin, key)
    if isinstance(route, NoRoute):  # which must suggest only what this caller may see
        return runtime.start(NoRoute(name, runtime.catalog_for(origin)), name, arguments, origin)
    return runtime.versions.call(name, arguments, origin, key)


def socket_check(scope: Mapping[str, Any]) -> Callable[[], bool]:
    check: Callable[[], bool] = scope.get("state", {}).get(IS_CONNECTED, lambda: True)
    return check


class ClientOrigin(Origin):
    """A write that ends is delivered only if its client is there. A busy loop learns that late."""

    def __init__(self, services: Services, caller: Caller, check: Callable[[], bool]) -> None:
        super().__init__(services, caller)
        self._check = check

    @property
    def connected(self) -> bool:  # type: ignore[override]
        return self._check()
