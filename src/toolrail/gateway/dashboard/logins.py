"""Keeps an operator's token between requests, for every worker that shares the store.

The cookie is a random secret, and the store holds the token masked by it. Neither gives the token
away alone, and as the token is checked on each request, revoking it ends the login.
"""

import base64
import hashlib
import hmac
import secrets

from toolrail.core.limits import DAY
from toolrail.engine.engine import Engine
from toolrail.store import keys, sessions
from toolrail.store.base import READING, Transaction
from toolrail.store.records import Kept

LIFETIME = 7 * DAY
OWNER = "logins"
"""No caller or conversation has this name."""


async def begin(engine: Engine, token: bytes) -> str:
    secret, now = secrets.token_urlsafe(32), engine._runtime.clock.now()
    login = Kept(
        id=_id(secret),
        conversation=OWNER,
        created_at=now,
        expires_at=now + LIFETIME,
        owner=OWNER,
        media_type="application/octet-stream",
        text=base64.b64encode(_masked(token, secret)).decode(),
    )
    await engine._runtime.store.run(OWNER, True, sessions.keep, login, LIFETIME)
    return secret


async def token_of(engine: Engine, secret: str) -> bytes:
    """Empty if there is no such login."""
    store, now = engine._runtime.store, engine._runtime.clock.now()
    login = await store.run(READING, False, sessions.fetch, _id(secret), OWNER, now)
    return _masked(base64.b64decode(login.text), secret) if login else b""


async def end(engine: Engine, secret: str) -> None:
    def forget(tx: Transaction) -> None:
        tx.delete(Kept, _id(secret))

    await engine._runtime.store.run(OWNER, True, forget)


def proof_of(secret: bytes) -> str:
    """What our forms carry. Another site can neither read nor work it out."""
    return hmac.new(secret, b"form", "sha256").hexdigest()


def _id(secret: str) -> str:
    return f"login_{keys.digest(secret.encode())}"


def _masked(token: bytes, secret: str) -> bytes:
    pad = hashlib.shake_256(secret.encode()).digest(len(token))
    return bytes(a ^ b for a, b in zip(token, pad, strict=True))
