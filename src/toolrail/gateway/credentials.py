"""Turns a bearer token into a caller."""

import hmac
from collections.abc import Callable
from typing import TYPE_CHECKING

from toolrail.core.caller import Caller
from toolrail.engine.engine import Engine
from toolrail.gateway.callers import TOKEN_CALLER, WithEveryScope
from toolrail.store import keys
from toolrail.store.base import READING

if TYPE_CHECKING:
    from toolrail.gateway.issuer import Verifier

TRUST_SECONDS = 1.0
"""How long a key or JWT is taken on trust once checked, and so how long revoking can take."""
TRUSTED = 10_000


class Credentials:
    def __init__(
        self, current_engine: Callable[[], Engine], token: str | None, verifier: "Verifier | None"
    ) -> None:
        self._current_engine = current_engine
        self._token = token.encode() if token else None
        self._token_caller = WithEveryScope(TOKEN_CALLER)
        self._verifier = verifier
        self._clock = current_engine()._runtime.clock
        self._trusted: dict[str, tuple[Caller, float]] = {}

    def recall(self, token: bytes) -> Caller | None:
        """The caller, if that can be told without waiting."""
        if self._token is not None and hmac.compare_digest(token, self._token):
            return self._token_caller.of(self._current_engine())
        found = self._trusted.get(keys.digest(token))
        return found[0] if found and self._clock.monotonic() < found[1] else None

    async def identify(self, token: bytes) -> Caller | None:
        """None if the token is wrong.

        Raises:
            StoreError: The keys are out of reach.
            Refused: The issuer's keys are.
        """
        if caller := self.recall(token):
            return caller
        until = self._clock.monotonic() + TRUST_SECONDS
        if token.startswith(keys.PREFIX.encode()):
            store = self._current_engine()._runtime.store
            key = await store.run(READING, False, keys.in_force, token, self._clock.now())
            caller = Caller(key.caller_id, key.scopes) if key else None
        elif self._verifier is not None:
            caller = await self._verifier.identify(token)
        if caller is not None:
            if len(self._trusted) >= TRUSTED:
                self._trusted.clear()
            self._trusted[keys.digest(token)] = (caller, until)
        return caller
