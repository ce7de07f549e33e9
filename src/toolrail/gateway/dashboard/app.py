"""The dashboard's ASGI app: signs an operator in, and runs the page that they ask for."""

import asyncio
import hmac
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from toolrail.core import faults
from toolrail.core.caller import Caller
from toolrail.core.errors import StoreError
from toolrail.engine.engine import Engine
from toolrail.gateway import logs
from toolrail.gateway.callers import OPERATOR
from toolrail.gateway.dashboard import logins
from toolrail.gateway.dashboard.page import Visit, link
from toolrail.gateway.dashboard.pages import PAGES, inbox
from toolrail.gateway.dashboard.rendering import render
from toolrail.gateway.guard import BODY, CALLER, bearer_token
from toolrail.gateway.replies import Refused, not_found

AT_ONCE = 4
"""Tokens being checked, and pages being made. More wait, so that tools keep their threads."""
_FILES = {"style.css": "text/css", "script.js": "text/javascript", "icon.svg": "image/svg+xml"}
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",  # with none at all, a form's Origin would be "null"
    "x-content-type-options": "nosniff",
}


class Dashboard:
    """It runs behind a `Guard`, on a route with a `page` parameter.

    Args:
        standalone: Whoever signs in has started it, and may do so by a link.
    """

    def __init__(
        self,
        current_engine: Callable[[], Engine],
        identify: Callable[[bytes], Awaitable[Caller | None]],
        standalone: bool = False,
    ) -> None:
        self._current_engine = current_engine
        self._identify = identify
        self._standalone = standalone
        self._pages = {page.path: page for page in PAGES}
        self._checking = asyncio.Semaphore(AT_ONCE)
        self._making = asyncio.Semaphore(AT_ONCE)
        self._refusals = logs.Refusals()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._answer(Request(scope), scope["path_params"]["page"])
        response.headers.update(_HEADERS)
        await response(scope, receive, send)

    async def _answer(self, request: Request, path: str) -> Response:
        if path in _FILES:
            content = (files(__package__) / "static" / path).read_bytes()
            return Response(content, media_type=_FILES[path])
        if "/" in path:  # from where no link would lead anywhere
            raise not_found("page")
        is_post = request.method == "POST"
        sent = request.scope[BODY] if is_post else request.scope["query_string"]
        pairs = parse_qsl(sent.decode(errors="replace"))
        fields = {name: value.strip() for name, value in pairs if value.strip()}
        frame: dict[str, Any] = {"path": path, "fields": fields, "standalone": self._standalone}
        try:
            if path == "login":
                async with self._checking:
                    return await self._sign_in(request, fields)
            return await self._visit(request, path, fields, frame)
        except StoreError as error:
            reference = faults.report("The dashboard cannot reach the store", error)
            message = f"The store cannot be read just now. The log has reference {reference}."
            refusal = Refused(503, "unavailable", message)
        except Refused as error:
            refusal = error
        self._refusals.note(refusal, request.scope, request.scope.get(CALLER))
        frame |= {"refusal": refusal, "next": self._next(path, fields, is_post)}
        template = "problem" if "operator" in frame or refusal.status >= 500 else "login"
        headers = {"www-authenticate": "Bearer"} if refusal.status == 401 else None
        return HTMLResponse(
            await asyncio.to_thread(render, template, frame), refusal.status, headers
        )

    async def _visit(
        self, request: Request, path: str, fields: dict[str, str], frame: dict[str, Any]
    ) -> Response:
        engine, secret = self._current_engine(), request.cookies.get(_cookie_name(request), "")
        async with self._checking:
            token = await logins.token_of(engine, secret) if secret else b""
            if not token:
                header = request.headers.get("authorization", "")
                secret, token = "", bearer_token(header.encode("latin-1"))
            operator = request.scope[CALLER] = await self._operator(token)
        proof = logins.proof_of(secret.encode() or token)
        frame |= {"operator": operator.id, "proof": proof, "pages": PAGES}
        visit, page = Visit(engine, operator.id, fields, self._standalone), self._pages.get(path)
        if request.method == "POST":
            if not hmac.compare_digest(fields.get("proof", "").encode(), proof.encode()):
                raise Refused(403, "wrong_form", "That form is out of date. Nothing was changed.")
            if path == "logout":
                await logins.end(engine, secret)
                return _redirect(request, link(""), cookie="")
            if page is None or page.act is None:
                raise not_found("form")
            return RedirectResponse(await page.act(visit), 303)
        if page is None:
            raise not_found("page")
        async with self._making:
            frame |= {"now": visit.now, "waiting": await inbox.count(engine)}
            shown = frame | await page.show(visit)
            return HTMLResponse(await asyncio.to_thread(render, page.name, shown))

    async def _sign_in(self, request: Request, fields: dict[str, str]) -> Response:
        # A key or JWT outlives this process, so it must not work from a URL, where logs keep it.
        may_be_read = request.method == "POST" or self._standalone
        token = fields.get("token", "").encode() if may_be_read else b""
        operator = await self._operator(token)
        secret = await logins.begin(self._current_engine(), token)
        logs.event("signed in", caller=operator.id)
        return _redirect(request, self._next("login", fields, True), cookie=secret)

    async def _operator(self, token: bytes) -> Caller:
        if not token:
            raise Refused(401, "signed_out", "")
        caller = await self._identify(token)
        if caller is None:
            raise Refused(401, "unauthenticated", "The token is wrong, expired or revoked.")
        if OPERATOR not in caller.scopes:
            raise Refused(403, "denied", f"That token lacks the scope {OPERATOR}.")
        return caller

    def _next(self, path: str, fields: dict[str, str], is_post: bool) -> str:
        """Where to go once signed in: always one of our own pages."""
        if path == "login":
            path, _, query = fields.get("next", "").removeprefix("./").partition("?")
            fields, is_post = dict(parse_qsl(query)), False
        return link(path, **({} if is_post else fields)) if path in self._pages else link("")


def _cookie_name(request: Request) -> str:
    """All ports of a host share their cookies, and one dashboard must not sign another out."""
    return f"toolrail-login-{request.url.port or 0}"


def _redirect(request: Request, to: str, cookie: str) -> Response:
    response = RedirectResponse(to, 303)
    response.set_cookie(
        _cookie_name(request),
        cookie,
        max_age=int(logins.LIFETIME) if cookie else 0,
        path=None,  # so it is the folder as the browser sees it, whatever the prefix
        secure=request.headers.get("origin", request.url.scheme).startswith("https"),
        httponly=True,
        samesite="lax",
    )
    return response
