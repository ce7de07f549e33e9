"""What an HTTP tool sends, and what its arguments cannot make it send."""

import asyncio
import gc
import subprocess
import sys

import pytest

from tests.loopback import Reply
from tests.runners.http_support import call, http_tool
from toolrail import Engine
from toolrail.core.errors import DefinitionError
from toolrail.runners.http import HttpHandler, Parameter


@pytest.mark.parametrize("method", ["GET", "HEAD", "DELETE"])
async def test_arguments_fill_the_path_and_then_the_query(server, method):
    arguments = {"id": "a b?#é", "n": 3.0, "on": True, "tag": ["x&y", "z"], "no": None}
    await call(method, server.url + "/items/{id}.json?v=2", arguments | {"self": {"a": 1}})
    (seen,) = server.requests
    assert (seen.method, seen.path, seen.body) == (method, "/items/a%20b%3F%23%C3%A9.json", b"")
    assert seen.query == [
        *[("v", "2"), ("n", "3"), ("on", "true"), ("tag", "x&y"), ("tag", "z")],
        ("self", '{"a":1}'),
    ]


async def test_a_write_sends_json_and_an_idempotency_key(server):
    await call("POST", server.url + "/items/{id}", {"id": 7, "big": 2**70, "no": None})
    await call("GET", server.url)
    write, read = server.requests
    assert (write.target, write.json) == ("/items/7", {"big": 2**70, "no": None})
    assert write.headers["Content-Type"] == "application/json"
    assert write.headers["Idempotency-Key"] and "Idempotency-Key" not in read.headers


@pytest.mark.parametrize(
    "value",
    [
        *("..", ".", "", " ", "../admin", "%2e%2E", "%252e", "..\\x", "..;x", [], None),
        *("a/../b", "a%2F..", "a/.", "/etc", "a/", "a//b", "a\\..", "a;x/..", "..?x", ".\t."),
    ],
)
async def test_an_argument_cannot_leave_its_path_segment(server, value):
    result = await call("DELETE", server.url + "/items/{id}", {"id": value})
    assert (result.error.code, result.error.fields) == ("invalid_arguments", ("id",))
    assert server.requests == []


@pytest.mark.parametrize(
    ("value", "sent"), [("group/project", "group%2Fproject"), ("a\\b", "a%5Cb"), ("#a", "%23a")]
)
async def test_a_separator_in_a_path_value_is_encoded(server, value, sent):
    assert (await call("GET", server.url + "/items/{id}/tags", {"id": value})).ok
    assert server.requests[0].target == f"/items/{sent}/tags"


async def test_a_placeholder_in_the_query_takes_its_argument(server):
    url = server.url + "/?v=2&q={city}&page={page}"
    await call("POST", url, {"city": "a&v=3", "note": "hi"})
    assert (server.requests[0].target, server.requests[0].json) == (
        "/?v=2&q=a%26v%3D3",
        {"note": "hi"},
    )


async def test_a_declared_header_replaces_our_default_but_not_a_fixed_one(server):
    declared = {"agent": Parameter("User-Agent", "header", "simple")}
    await call("GET", server.url, {"agent": "mine"}, parameters=declared)
    await call("GET", server.url, {}, parameters=declared)
    await call("GET", server.url, {"agent": "x"}, parameters=declared, headers={"User-Agent": "a"})
    assert [seen.headers["User-Agent"] for seen in server.requests] == ["mine", "toolrail", "a"]


@pytest.mark.parametrize("name", ["tenant", "TENANT", "tenant[0]"])
async def test_an_argument_cannot_override_the_fixed_query(server, name):
    result = await call("GET", server.url + "/?tenant=ours", {name: "theirs"})
    assert (result.error.code, server.requests) == ("invalid_arguments", [])


async def test_an_exploded_object_cannot_pass_for_another_parameter(server):
    parameters = {"filter": Parameter("filter"), "role": Parameter("role")}
    result = await call("GET", server.url, {"filter": {"role": "admin"}}, parameters=parameters)
    assert (result.error.code, server.requests) == ("invalid_arguments", [])


async def test_an_argument_cannot_add_or_override_a_header(server):
    options = {
        "headers": {"X-Tenant": "ours", "Cookie": "a=1"},
        "parameters": {
            "tenant": Parameter("x-tenant", "header", "simple"),
            "trace": Parameter("X-Trace", "header", "simple"),
            "b": Parameter("b", "cookie"),
        },
    }
    refused = await call("GET", server.url, {"trace": "1\r\nX-Admin: yes"}, **options)
    await call("GET", server.url, {"tenant": "theirs", "b": "2; a=3", "Host": "x"}, **options)
    (seen,) = server.requests
    assert refused.error.code == "invalid_arguments"
    assert seen.headers.get_all("X-Tenant") == ["ours"]
    assert (seen.headers["Cookie"], seen.query) == ("a=1; b=2%3B%20a%3D3", [("Host", "x")])


async def test_a_url_that_is_too_long_is_refused(server):
    result = await call("DELETE", server.url, {"q": "x" * 70_000})
    assert (result.error.code, server.requests) == ("invalid_arguments", [])


@pytest.mark.parametrize(
    ("url", "headers", "words"),
    [
        ("https://{tenant}.example/?k=hunter22", {}, "scheme or host"),
        ("https://api.example{path}", {}, "scheme or host"),
        ("{base}/items", {}, "scheme or host"),
        ("ftp://api.example/hunter22", {}, "must begin with http"),
        ("https://api.example:hunter22/", {}, "valid host"),
        ("https://api.example/?q=in:{city}", {}, "in its query"),
        ("https://api.example/?{key}=hunter22", {}, "in its query"),
        ("https://api.example/{city}?q={city}", {}, "in its query"),
        ("https://api.example/", {"X-Key": "hunter22\nmore"}, "one line"),
        ("https://api.example/", {"X Key": "hunter22"}, "header's name"),
    ],
)
def test_a_bad_definition_is_refused_without_quoting_secrets(url, headers, words):
    with pytest.raises(DefinitionError, match=words) as caught:
        HttpHandler("GET", url, headers=headers)
    assert "hunter22" not in str(caught.value)


async def test_tools_share_a_connection_but_no_cookies_until_the_engine_closes(server):
    server.answer(Reply({}, headers={"Set-Cookie": "session=ann"}))
    first, second = http_tool("GET", server.url), http_tool("POST", server.url)
    second.name = "other"
    async with Engine([first, second]) as engine:
        await engine.call("remote")
        await engine.call("other")
    assert len({seen.port for seen in server.requests}) == 1
    assert "Cookie" not in server.requests[1].headers
    assert server.hung_up.acquire(timeout=5)


def test_connections_close_with_a_loop_that_ends_before_the_engine(server):
    engine = Engine([http_tool("GET", server.url)])
    for _ in range(2):
        assert asyncio.run(engine.call("remote")).ok
        assert server.hung_up.acquire(timeout=5)
    engine.close()


async def test_connections_close_when_an_engine_is_dropped(server):
    assert (await Engine([http_tool("GET", server.url)]).call("remote")).ok
    await asyncio.to_thread(gc.collect)
    assert await asyncio.to_thread(server.hung_up.acquire, timeout=5)


async def test_connections_of_another_loop_close_with_the_engine(server):
    async with Engine([http_tool("GET", server.url)]) as engine:
        assert (await asyncio.to_thread(engine.call_sync, "remote")).ok
    assert server.hung_up.acquire(timeout=5)


async def test_a_tool_can_be_called_directly(server):
    assert await http_tool("GET", server.url + "/{id}")(id=1) == {"ok": True}


async def test_the_proxy_of_the_environment_is_used(server, refusing_url, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "")
    await call("GET", refusing_url + "/a")
    assert server.requests[0].target == refusing_url + "/a"
    monkeypatch.setenv("http_proxy", refusing_url.replace("http", "gopher"))
    assert (await call("POST", refusing_url)).error.code == "failed"


def test_defining_a_tool_does_not_import_the_client():
    code = (
        "import sys; from toolrail.runners.http import HttpHandler;"
        "HttpHandler('GET', 'https://api.example'); print('httpx2' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
