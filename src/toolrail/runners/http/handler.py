"""The handler of a tool that is one HTTP request."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from toolrail.core.call import Call
from toolrail.core.clock import Clock
from toolrail.core.context import Context
from toolrail.core.result import Json
from toolrail.core.tool import REMOTE_TIMEOUT
from toolrail.runners.base import RunnerHost
from toolrail.runners.http import answers
from toolrail.runners.http.answers import ErrorRule, Response
from toolrail.runners.http.bodies import Body
from toolrail.runners.http.secrets import Secrets
from toolrail.runners.http.styles import Parameter
from toolrail.runners.http.template import Request, Template
from toolrail.runners.http.tokens import ClientCredentials

if TYPE_CHECKING:
    from toolrail.runners.http.pools import Pool

MAX_RESPONSE_BYTES = 16 * 2**20


class HttpHandler:
    """Pass it to `Tool.from_schema`. Arguments fill the path, then the query or the body.

    Args:
        url: May have `{name}` placeholders in its path, and a query with `key={name}` or
            fixed values.
        headers: Sent as they are.
        secrets: Values to remove from whatever the server sends back. What follows the scheme
            in an Authorization header is one already.
        errors: The first rule that matches a response words its failure.
        parameters: By argument, for those that have a place or style of their own.
        body: What the other arguments become. The default is the query for GET, HEAD and
            DELETE, and a JSON object for the rest.
        credentials: Get a bearer token with these.
        max_response_bytes: Counted after decompression.
        example_schema: Gives the schema from which a dry run makes its example. Responses are
            not checked against it.
    """

    is_remote = True

    def __init__(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        secrets: Iterable[str] = (),
        errors: Sequence[ErrorRule] = (),
        parameters: Mapping[str, Parameter] | None = None,
        body: Body | None = None,
        credentials: ClientCredentials | None = None,
        max_response_bytes: int = MAX_RESPONSE_BYTES,
        example_schema: Callable[[], Json | None] | None = None,
    ) -> None:
        self.__doc__ = ""  # Or this class's docstring would describe the tool to the model.
        if body is None and method.upper() not in ("GET", "HEAD", "DELETE"):
            body = Body()
        self._template = Template(method, url, headers or {}, parameters or {}, body)
        self.method = self._template.method
        self.placeholders = self._template.placeholders
        """The arguments that the path needs."""
        self.query_placeholders = self._template.query_placeholders
        self.example_schema = example_schema
        login = self._template.headers.get("authorization", "").rpartition(" ")[2]
        self._secrets = Secrets(
            [*secrets, login, *(credentials.secrets.values if credentials else ())]
        )
        self._with_token = "", self._secrets
        self._errors = tuple(errors)
        self._credentials = credentials
        self._max_bytes = max_response_bytes

    def __repr__(self) -> str:
        return f"<HttpHandler {self.method}>"

    async def __call__(
        self, /, *, _toolrail_context: Context | None = None, **arguments: Any
    ) -> Any:
        from toolrail.runners.http import pools

        request = self._template.fill(arguments)
        if _toolrail_context is None:  # called directly, with no engine
            async with aclosing(pools.Pool(asyncio.get_running_loop())) as pool:
                return await self._exchange(request, pool, Clock(), None)
        call = _toolrail_context._call
        if call.tool.writes and call.idempotency_key:
            request.headers["idempotency-key"] = call.idempotency_key
        host = cast(RunnerHost, call.origin.services)
        if (tracer := call.origin.services.events.tracer) is not None:
            tracer.carry(request.headers)
        return await self._exchange(request, pools.current(host), host.clock, call)

    async def _exchange(
        self, request: Request, pool: "Pool", clock: Clock, call: Call | None
    ) -> Any:
        timeout = call.tool.timeout if call else REMOTE_TIMEOUT
        if self._credentials is None:
            secrets = self._secrets
            response = await pool.client.send(request, secrets, timeout, self._max_bytes)
        else:
            response, secrets = await self._signed(request, self._credentials, pool, clock, timeout)
        if call and call.debug:
            call.notice("response", **answers.for_debugging(response, secrets))
        writes = call.tool.writes if call else self.method not in ("GET", "HEAD")
        return answers.interpret(response, self._errors, secrets, writes, clock.now())

    async def _signed(
        self,
        request: Request,
        credentials: ClientCredentials,
        pool: "Pool",
        clock: Clock,
        timeout: float,
    ) -> tuple[Response, Secrets]:
        """A 401 means that nothing was done, so even a write can go again with a new token."""
        send = partial(pool.client.send, timeout=timeout, max_bytes=self._max_bytes)
        tokens = pool.tokens[credentials]
        for _ in range(2):
            token = await tokens.get(credentials, send, clock, timeout)
            last, secrets = self._with_token
            if token != last:
                secrets = Secrets([*self._secrets.values, token, last])
                self._with_token = token, secrets
            request.headers["authorization"] = f"Bearer {token}"
            response = await send(request, secrets)
            if response.status != 401 or response.redirected:
                break
            tokens.drop(token)
        return response, secrets
