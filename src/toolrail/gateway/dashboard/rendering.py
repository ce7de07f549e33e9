"""Fills in a template. Every value is escaped, and no template marks anything as safe."""

import json
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from toolrail.core.visible import visible
from toolrail.gateway.dashboard.page import PERIODS, USUAL_PERIOD, link
from toolrail.observe.figures import duration, percent

_SPANS = ((86_400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def render(name: str, variables: dict[str, Any]) -> bytes:
    return _environment().get_template(f"{name}.html").render(variables).encode()


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def when(at: float, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return datetime.fromtimestamp(at, UTC).strftime(form)


def span(seconds: float) -> str:
    size, unit = next((each for each in _SPANS if seconds >= each[0]), _SPANS[-1])
    return f"{max(seconds, 0) // size:.0f} {unit}"


def _as_shown(value: object) -> object:
    if type(value) is not str or value.isprintable():  # a macro's output is of a subclass
        return value
    lines = value.replace("\r\n", "\n").expandtabs(4).split("\n")
    return "\n".join(map(visible, lines))


@cache
def _environment() -> Environment:
    here = Path(__file__).parent
    environment = Environment(
        loader=FileSystemLoader([here / "templates", here / "pages"]),
        autoescape=True,
        finalize=_as_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(link=link, periods=PERIODS, usual_period=USUAL_PERIOD)
    environment.filters.update(
        duration=duration,
        percent=percent,
        number=number,
        when=when,
        span=span,
        json=lambda data: json.dumps(data, ensure_ascii=False, indent=2),
    )
    return environment
