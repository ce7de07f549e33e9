"""Who is calling."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from toolrail.core.errors import DefinitionError

_LOCALE = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,34}")


def scope_set(scopes: Iterable[str]) -> frozenset[str]:
    """A lone string is one scope, not a scope for each letter."""
    return frozenset([scopes] if isinstance(scopes, str) else scopes)


@dataclass(frozen=True, init=False)
class Caller:
    """The person or service on whose behalf calls run. Never take it from the model."""

    id: str
    scopes: frozenset[str]
    timezone: str | None
    """An IANA name such as "Europe/Oslo". It decides which day "tomorrow" is."""
    locale: str | None
    """A language tag such as "nb-NO"."""

    def __init__(
        self,
        id: str,
        scopes: Iterable[str] = (),
        timezone: str | None = None,
        locale: str | None = None,
    ) -> None:
        if not isinstance(id, str) or not id:
            raise DefinitionError(f"A caller's id must be a non-empty string, got {id!r}.")
        if timezone is not None:
            _check_timezone(timezone)
        if locale is not None and not (isinstance(locale, str) and _LOCALE.fullmatch(locale)):
            raise DefinitionError(f'A locale is a tag such as "nb-NO", got {locale!r:.80}.')
        object.__setattr__(self, "id", id)
        object.__setattr__(self, "scopes", scope_set(scopes))
        object.__setattr__(self, "timezone", timezone)
        object.__setattr__(self, "locale", locale)


def _check_timezone(name: str) -> None:
    from zoneinfo import ZoneInfo

    try:
        ZoneInfo(name)
    except (KeyError, OSError, TypeError, ValueError):
        raise DefinitionError(
            f'There is no time zone {name!r}. Give an IANA name such as "Europe/Oslo".'
        ) from None
