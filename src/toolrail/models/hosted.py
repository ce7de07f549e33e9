"""A model behind a provider's HTTP API."""

import asyncio
import json
import logging
import random
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from typing import Any

import httpx2
from pydantic_core import to_json

from toolrail.core.clock import Clock
from toolrail.core.loops import Loop, PerLoop
from toolrail.core.result import Json
from toolrail.dialects.data import plain
from toolrail.models import streams
from toolrail.models.base import Model, Prices, Request
from toolrail.models.bodies import Provider
from toolrail.models.errors import ModelError
from toolrail.models.failures import failure

log = logging.getLogger("toolrail")

CONNECT_SECONDS = 10.0
FIRST_WAIT, LONGEST_BACKOFF = 0.5, 8.0
LONGEST_WAIT = 120.0
"""If the provider asks for more, its error is raised at once, with `retry_after`."""
ERROR_BYTES = 256 * 1024
OPENING_EVENTS = 100
LINGER_SECONDS = 0.5
"""For a response to close after its last event, so that its connection can be used again."""


class _Connections:
    """One loop's, for every model. A loop closes a suspended generator when it shuts down."""

    def __init__(self, loop: Loop) -> None:
        limits = httpx2.Limits(max_connections=1000, max_keepalive_connections=100)
        self.client = httpx2.AsyncClient(limits=limits)
        self._life = self._live(self.client, loop)
        with suppress(StopIteration):
            self._life.asend(None).send(None)

    @staticmethod
    async def _live(client: httpx2.AsyncClient, loop: Loop) -> AsyncGenerator[None, None]:
        try:
            yield
        finally:
            _connections.pop(loop, None)
            await client.aclose()


_connections = PerLoop(_Connections)


@dataclass(repr=False, eq=False, kw_only=True)
class HostedModel(Model):
    """Make one with `connect`."""

    name: str
    provider: Provider
    model: str
    url: httpx2.URL
    key: str
    headers: Mapping[str, str]
    extra: Mapping[str, Any]
    temperature: float | None
    max_tokens: int | None
    attempts: int
    timeout: float
    clock: Clock
    prices: Prices | None = None

    def __post_init__(self) -> None:
        self.dialect = self.provider.dialect

    async def stream(self, request: Request) -> AsyncGenerator[Json, None]:
        content = self._content(request)
        for attempt in range(1, self.attempts + 1):
            has_begun = False
            try:
                async with aclosing(self._attempt(content)) as events:
                    async for event in events:
                        has_begun = True
                        yield event
                return
            except ModelError as error:
                error.interrupted = has_begun
                backoff = min(FIRST_WAIT * 2 ** min(attempt - 1, 8), LONGEST_BACKOFF)
                wait = error.retry_after or backoff * random.uniform(0.75, 1)
                gives_up = attempt == self.attempts or wait > LONGEST_WAIT
                if has_begun or gives_up or not error.transient:
                    raise
                log.warning("Trying again in %.1f s. %s", wait, error)
            await self.clock.sleep(wait)

    def _content(self, request: Request) -> bytes:
        request = replace(
            request,
            max_tokens=request.max_tokens or self.max_tokens,
            temperature=self.temperature if request.temperature is None else request.temperature,
        )
        is_official = str(self.url).startswith(f"{self.provider.base_url}/")
        body = self.provider.body(request, self.model, is_official)
        for name, value in self.extra.items():
            merges = isinstance(value, dict) and isinstance(body.get(name), dict)
            body[name] = body[name] | value if merges else value
        body = {name: value for name, value in body.items() if value is not None}
        try:
            return to_json(body)
        except ValueError:  # a lone surrogate
            return to_json(plain(body))

    async def _attempt(self, content: bytes) -> AsyncGenerator[Json, None]:
        """The opening events are held back, so that a failure right after them can be retried."""
        # Not built by the client, which would add the cookies of other callers' responses.
        outgoing = httpx2.Request("POST", self.url, headers=self.headers, content=content)
        timeout = httpx2.Timeout(self.timeout, connect=min(CONNECT_SECONDS, self.timeout))
        outgoing.extensions = {"timeout": timeout.as_dict()}
        held: list[Json] | None = []
        has_ended = False
        try:
            client = _connections[asyncio.get_running_loop()].client
            response = await client.send(outgoing, stream=True)
            async with aclosing(response), aclosing(self._events(response)) as events:
                async for event in events:
                    if error := streams.error_in(event):
                        raise self._failure(response, error)
                    if event is streams.DONE and held == []:
                        break  # with nothing before it
                    has_ended = has_ended or streams.is_closing(event)
                    if held is not None:
                        if (
                            not has_ended
                            and len(held) < OPENING_EVENTS
                            and streams.is_opening(event)
                        ):
                            held.append(event)
                            continue
                        for opening in held:
                            yield opening
                        held = None
                    if event is not streams.DONE:
                        yield event
                    if streams.is_last(event):
                        with suppress(TimeoutError):
                            async with asyncio.timeout(LINGER_SECONDS):
                                async for _ in events:
                                    pass
                        break
        except streams.Garbled:
            if not has_ended:
                raise ModelError("unavailable", f"{self.name} sent a broken event.") from None
        except streams.TooLarge:
            raise ModelError("invalid_request", f"{self.name} sent too large an event.") from None
        except (httpx2.RequestError, OSError) as error:
            if not has_ended:  # its own text stays out, since it may quote what was sent
                cause = "an untrusted certificate" if "CERTIFICATE_" in str(error) else None
                problem = f"The connection to {self.name} at {self.url.netloc.decode()} failed"
                message = f"{problem} ({cause or type(error).__name__})."
                raise ModelError("unavailable", message) from None
        if not has_ended:
            raise ModelError("unavailable", f"The response of {self.name} stopped before its end.")

    async def _events(self, response: httpx2.Response) -> AsyncGenerator[Json, None]:
        is_fine = response.status_code < 300
        content = bytearray()
        async with aclosing(response.aiter_bytes()) as chunks:
            async for chunk in chunks:
                content += chunk
                if is_fine and streams.is_stream(content):
                    async with aclosing(streams.sse_events(bytes(content), chunks)) as events:
                        async for event in events:
                            yield event
                    return
                if len(content) > (streams.EVENT_BYTES if is_fine else ERROR_BYTES):
                    break
        text = content.decode("utf-8-sig", "replace")
        try:
            body = json.loads(text)
            whole = streams.body_events(body, self.dialect)
        except (ValueError, RecursionError):
            body, whole = text, []
        if not (is_fine and whole):
            raise self._failure(response, body)
        for event in whole:
            yield event

    def _failure(self, response: httpx2.Response, body: Any) -> ModelError:
        status, now = response.status_code, self.clock.now()
        return failure(self.name, status, response.headers, body, now, self.key)
