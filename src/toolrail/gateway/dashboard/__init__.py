"""Pages about the recorded calls, and an inbox for decisions. They are for operators alone."""

from typing import TYPE_CHECKING

from starlette.responses import RedirectResponse
from starlette.routing import Route

from toolrail.gateway.dashboard.app import Dashboard

if TYPE_CHECKING:
    from toolrail.gateway.app import Gateway


def add_to(gateway: "Gateway") -> None:
    """To the guard it is public, since it must show its own form to those without a token."""
    dashboard = Dashboard(lambda: gateway.engine, gateway.credentials.identify)
    gateway.add(Route("/dashboard", RedirectResponse("dashboard/"), methods=["GET"]), "public")
    gateway.add(Route("/dashboard/{page:path}", dashboard, methods=["GET", "POST"]), "public")
