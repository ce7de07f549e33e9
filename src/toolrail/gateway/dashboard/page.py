"""What a page is, and what it is given."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlencode

from toolrail.core.errors import DefinitionError
from toolrail.core.limits import DAY
from toolrail.engine.engine import Engine
from toolrail.gateway.replies import Refused, invalid
from toolrail.observe.records import Records

T = TypeVar("T")

PERIODS = {"1h": DAY / 24, "6h": DAY / 4, "24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY, "all": None}
USUAL_PERIOD = "24h"


@dataclass(frozen=True)
class Visit:
    """A request by an operator who is signed in."""

    engine: Engine
    operator: str
    fields: Mapping[str, str]
    """The query or, in a POST, the form. Blank fields are left out."""
    owns_store: bool
    """They started `toolrail dashboard`, and so may do all that the command line may."""

    @property
    def now(self) -> float:
        return self.engine._runtime.clock.now()

    @property
    def period(self) -> str:
        period = self.fields.get("period", USUAL_PERIOD)
        if period not in PERIODS:
            raise invalid(f"The period must be one of {', '.join(PERIODS)}.")
        return period

    @property
    def since(self) -> float | None:
        seconds = PERIODS[self.period]
        return seconds and self.now - seconds

    async def read(self, ask: Callable[[Records], T]) -> T:
        """Ask the records, off the event loop."""
        try:
            records = self.engine.records
        except DefinitionError as error:
            raise Refused(404, "no_store", str(error)) from None
        return await asyncio.to_thread(ask, records)


@dataclass(frozen=True)
class Page:
    """It is served at `path`, which has no slash, from the template `<name>.html` in `pages`."""

    name: str
    path: str
    show: Callable[[Visit], Awaitable[dict[str, Any]]]
    """Gives the template's variables, or raises `Refused`."""
    act: Callable[[Visit], Awaitable[str]] | None = None
    """Takes a form that is known to be our own, and gives the link to go to."""
    menu: str | None = None


def link(path: str, /, **query: object) -> str:
    """Links are relative, so they hold under any prefix, even one that a proxy takes off."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"./{path}?{urlencode(given, errors='replace')}" if given else f"./{path}"
