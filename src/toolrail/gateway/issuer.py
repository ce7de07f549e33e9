"""JWTs from an authorization server, checked against its published keys."""

import asyncio
import math
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx2
import jwt
from jiter import from_json

from toolrail.core import faults
from toolrail.core.caller import Caller
from toolrail.core.clock import Clock
from toolrail.core.errors import DefinitionError
from toolrail.gateway.callers import is_reserved
from toolrail.gateway.replies import unavailable
from toolrail.gateway.sites import LOOPBACK

RSA = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512")
ALGORITHMS = (*RSA, "ES256", "ES384", "ES512", "EdDSA")
"""Only those with a public key: a published secret would let anyone sign."""
LEEWAY = 5.0
"""Seconds by which the issuer's clock may differ."""
REFRESH_SECONDS = 300.0
RETRY_SECONDS = 10.0
"""However many tokens name unknown keys, the issuer is asked no more often than this."""
STALE_SECONDS = 3600.0
"""How long keys are used while the issuer is out of reach."""
FETCH_SECONDS = 5.0
DOCUMENT_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Issuer:
    """An authorization server whose JWTs the gateway accepts.

    Args:
        url: Exactly what its tokens carry as `iss`.
        audience: What they must carry as `aud`. For MCP clients, the public URL of `/mcp`.
        keys_url: Its JWKS. The default is the one that its metadata names.
    """

    url: str
    audience: str
    keys_url: str | None = None

    def __post_init__(self) -> None:
        _check_url(self.keys_url or self.url)
        if not self.audience:
            raise DefinitionError("An issuer needs an audience: the name of this gateway there.")


class Verifier:
    def __init__(self, issuer: Issuer, clock: Clock) -> None:
        self._issuer = issuer
        self._clock = clock
        self._keys: list[jwt.PyJWK] = []
        self._fetched_at = self._tried_at = -math.inf
        self._fetching: asyncio.Task[None] | None = None

    async def identify(self, token: bytes) -> Caller | None:
        try:
            header = jwt.get_unverified_header(token)
        except (jwt.PyJWTError, RecursionError):
            return None
        algorithm = header.get("alg")
        if algorithm not in ALGORITHMS:
            return None
        for key in await self._keys_named(header.get("kid")):
            if algorithm == key.algorithm_name or {algorithm, key.algorithm_name} <= {*RSA}:
                try:
                    return _caller_of(self._claims(token, key, algorithm))
                except jwt.PyJWTError:
                    continue
        return None

    def _claims(self, token: bytes, key: jwt.PyJWK, algorithm: str) -> dict[str, Any]:
        return jwt.decode(
            token,
            key.key,
            [algorithm],
            {"require": ["exp", "sub"]},
            audience=self._issuer.audience,
            issuer=self._issuer.url,
            leeway=LEEWAY,
        )

    async def _keys_named(self, id: object) -> list[jwt.PyJWK]:
        def usable() -> list[jwt.PyJWK]:
            fresh = now - self._fetched_at < STALE_SECONDS
            return [key for key in self._keys if id in (None, key.key_id)] if fresh else []

        now = self._clock.monotonic()
        is_due = not usable() or now - self._fetched_at >= REFRESH_SECONDS
        if is_due and now - self._tried_at >= RETRY_SECONDS:
            self._tried_at, self._fetching = now, asyncio.create_task(self._refresh())
        if not usable() and self._fetching is not None and not self._fetching.done():
            await asyncio.shield(self._fetching)
        if now - self._fetched_at >= STALE_SECONDS:
            raise unavailable("The issuer's keys are out of reach, so no JWT can be checked.")
        return usable()

    async def _refresh(self) -> None:
        try:
            async with asyncio.timeout(FETCH_SECONDS), httpx2.AsyncClient() as client:
                url = self._issuer.keys_url or await self._discover(client)
                published = jwt.PyJWKSet.from_dict(await _get(client, url))
        except Exception as error:
            faults.report(f"The keys of {self._issuer.url} could not be fetched", error)
        else:
            self._keys = [key for key in published.keys if key.public_key_use in (None, "sig")]
            self._fetched_at = self._clock.monotonic()

    async def _discover(self, client: httpx2.AsyncClient) -> str:
        """By OpenID Connect's address, else by that of RFC 8414."""
        parts = urlsplit(self._issuer.url.removesuffix("/"))
        try:
            metadata = await _get(client, f"{parts.geturl()}/.well-known/openid-configuration")
        except httpx2.HTTPStatusError:
            path = f"/.well-known/oauth-authorization-server{parts.path}"
            metadata = await _get(client, parts._replace(path=path).geturl())
        if metadata["issuer"] != self._issuer.url:
            raise ValueError(f"Its metadata calls it {metadata['issuer']!r:.200}.")
        return _check_url(metadata["jwks_uri"])


async def _get(client: httpx2.AsyncClient, url: str) -> Any:
    body = b""
    async with client.stream("GET", url) as response:
        async for part in response.raise_for_status().aiter_bytes():
            if len(body := body + part) > DOCUMENT_BYTES:
                raise ValueError(f"{url} is over {DOCUMENT_BYTES} bytes.")
    return from_json(body)


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if not (parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in LOOPBACK)):
        raise DefinitionError(f"An issuer's keys must come over https, which {url!r} does not.")
    return url


def _caller_of(claims: dict[str, Any]) -> Caller | None:
    subject, scopes = claims["sub"], claims.get("scope", claims.get("scp"))
    if not subject or is_reserved(subject):
        return None
    listed = scopes.split() if isinstance(scopes, str) else scopes
    named = (scope for scope in listed if isinstance(scope, str)) if type(listed) is list else ()
    return Caller(subject, named)
