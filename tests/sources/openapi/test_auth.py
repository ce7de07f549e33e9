"""Credentials go where a document says, and nowhere else."""

import asyncio
import json
import threading
from itertools import count

import pytest

from tests.loopback import Reply
from tests.sources.openapi.support import TEXT, call, document, operation, tools
from toolrail import Engine
from toolrail.core.errors import DefinitionError
from toolrail.testing import FakeClock

KEY = "top-secret+key"
SCHEMES = {
    "bearer": {"type": "http", "scheme": "Bearer"},
    "basic": {"type": "http", "scheme": "basic"},
    "oauth": {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "/token"}}},
    **{at: {"type": "apiKey", "in": at, "name": "key"} for at in ("header", "query", "cookie")},
}
CLIENT = {"oauth": {"client_id": "shop", "client_secret": KEY}}


def secured(*security, method="get", **spec):
    return document(operation(method, security=list(security), **spec), securitySchemes=SCHEMES)


def echo(seen):
    return Reply([seen.target, dict(seen.headers)])


def issuing(otherwise=echo):
    numbers = count(1)

    def answer(seen):
        if seen.path != "/token":
            return otherwise(seen)
        return Reply({"access_token": f"access-{next(numbers)}", "expires_in": 3600})

    return answer


def paths(server):
    return [seen.path for seen in server.requests]


@pytest.mark.parametrize(
    ("scheme", "given", "header", "value"),
    [
        ("bearer", KEY, "Authorization", f"Bearer {KEY}"),
        ("oauth", KEY, "Authorization", f"Bearer {KEY}"),
        (
            "basic",
            {"username": "a", "password": KEY},
            "Authorization",
            "Basic YTp0b3Atc2VjcmV0K2tleQ==",
        ),
        ("header", KEY + "\n", "key", KEY),
        ("cookie", KEY, "Cookie", f"key={KEY}"),
        ("query", KEY, None, "/things?key=top-secret%2Bkey"),
    ],
)
async def test_each_kind_is_sent_and_never_shown(server, scheme, given, header, value):
    server.answer(echo)
    result = await call(secured({}, {scheme: []}), server, auth={scheme: given})
    (seen,) = server.requests
    assert (seen.headers[header] if header else seen.target) == value
    assert "[redacted]" in result.content and "top-secret" not in result.content


async def test_the_first_alternative_that_can_be_met_is_used(server):
    auth = {"header": KEY, "query": KEY, "bearer": KEY}
    options = [{"basic": [], "bearer": []}, {"header": [], "query": []}, {"bearer": []}]
    await call(secured(*options), server, auth=auth)
    await call(secured() | {"security": options}, server, auth=auth)
    signed, public = server.requests
    assert (signed.headers["key"], signed.query) == (KEY, [("key", KEY)])
    assert "Authorization" not in signed.headers
    assert KEY not in str(public.headers) and public.query == []


async def test_a_document_that_never_says_where_uses_its_scheme_everywhere(server):
    await call(document(operation(), securitySchemes=SCHEMES), server, auth={"header": KEY})
    assert server.requests[0].headers["key"] == KEY


def test_a_key_that_is_also_a_parameter_is_not_the_models(server):
    data = secured({"query": []}, parameters=[{"name": "key", "in": "query", "schema": TEXT}])
    assert tools(data, server, auth={"query": KEY})[0].parameters["properties"] == {}


async def test_an_overlay_reads_credentials_from_the_environment(server, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", KEY)
    (tmp_path / "overlay.json").write_text(json.dumps({"auth": {"header": "${SHOP_KEY}"}}))
    await call(secured({"header": []}), server, overlay=tmp_path / "overlay.json")
    assert server.requests[0].headers["key"] == KEY


@pytest.mark.parametrize(
    ("auth", "words"),
    [
        ({"baerer": KEY}, "Did you mean 'bearer'"),
        ({"basic": KEY}, "password and username"),
        ({"header": None}, "must be text"),
        ({"bearer": f"{KEY}\nmore"}, "one line"),
    ],
)
def test_a_bad_credential_is_a_mistake(server, auth, words):
    with pytest.raises(DefinitionError, match=words) as caught:
        tools(secured(), server, auth=auth)
    assert KEY not in str(caught.value)


async def test_a_token_is_fetched_once_and_renewed_before_it_ends(server):
    server.answer(issuing())
    clock = FakeClock()
    async with Engine(tools(secured({"oauth": ["a", "b"]}), server, auth=CLIENT), clock=clock) as e:
        results = await asyncio.gather(*(e.call("op") for _ in range(8)))
        clock.elapsed += 3590
        await e.call("op")
    assert paths(server) == ["/token", *["/things"] * 8, "/token", "/things"]
    assert server.requests[0].body == b"grant_type=client_credentials&scope=a%20b"
    assert server.requests[0].headers["Authorization"].startswith("Basic ")
    assert server.requests[-1].headers["Authorization"] == "Bearer access-2"
    assert all(result.ok and "access-1" not in result.content for result in results)


async def test_a_revoked_token_is_replaced_once(server):
    server.answer(issuing(lambda seen: Reply(seen.headers["Authorization"], 401)))
    result = await call(secured({"oauth": []}, method="post"), server, auth=CLIENT)
    assert paths(server) == ["/token", "/things"] * 2
    assert result.error.code == "failed" and "access-" not in result.content


async def test_a_server_that_refuses_basic_gets_the_client_in_the_form(server):
    server.answer(Reply(status=401), issuing())
    assert (await call(secured({"oauth": []}), server, auth=CLIENT)).ok
    assert b"client_id=shop&client_secret=top-secret%2Bkey" in server.requests[1].body


@pytest.mark.parametrize("reply", [Reply(KEY, 503), Reply({"token": KEY}), Reply([KEY])])
async def test_a_write_without_a_token_never_left(server, reply):
    server.answer(reply)
    data = secured({"oauth": []}, method="post")
    async with Engine(tools(data, server, auth=CLIENT)) as engine:
        results = await asyncio.gather(*(engine.call("op") for _ in range(4)))
    assert {(result.error.code, KEY in result.content) for result in results} == {("failed", False)}
    assert paths(server) == ["/token"]


async def test_a_write_whose_token_never_comes_is_a_plain_failure(server):
    ended = threading.Event()
    server.answer(lambda _: ended.wait(5) and b"")
    hasty = {"x-toolrail": {"policies": {"timeout": "900ms"}}}
    result = await call(secured({"oauth": []}, method="post", **hasty), server, auth=CLIENT)
    ended.set()
    assert (result.error.code, result.error.transient) == ("failed", True)
