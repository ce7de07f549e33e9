"""What an HTTP tool makes of responses, redirects and outages."""

import base64
import gzip
import json
import logging
from urllib.parse import quote, quote_plus

import pytest

from tests.loopback import HANG_UP, Reply, serving
from tests.runners.http_support import call, http_tool
from toolrail import Engine
from toolrail.policies import Debug, Retry
from toolrail.runners.http import ErrorRule

JSON = {"Content-Type": "application/json"}
SECRET = 'k3y/é "+&top>secret'


def typed(content, media_type):
    return Reply(content, headers={"Content-Type": media_type})


def moved(status, location):
    return Reply(status=status, headers={"Location": location})


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        (Reply({"n": 2**70}), {"n": 2**70}),
        (typed(b"\xef\xbb\xbf[1]", "application/problem+json"), [1]),
        (typed('"é"'.encode("latin-1"), "application/json; charset=latin-1"), "é"),
        (typed("é".encode("latin-1"), "text/plain; charset=ISO-8859-1"), "é"),
        (typed(b"<a/>", "application/xml; charset=nonsense"), "<a/>"),
        (typed(b"%PDF", "application/pdf"), b"%PDF"),
        (Reply(b"[1]"), [1]),
        (Reply(b"plain"), "plain"),
        (Reply(status=204), None),
        (Reply(gzip.compress(b"[2]"), headers={**JSON, "Content-Encoding": "gzip"}), [2]),
    ],
)
async def test_a_response_becomes_a_value(server, reply, value):
    server.answer(reply)
    result = await call("GET", server.url)
    assert (result.ok, result.value) == (True, value)


@pytest.mark.parametrize(
    ("answer", "write_code", "transient"),
    [
        (Reply(status=400), "failed", False),
        (Reply(status=429), "failed", True),
        (Reply(status=408), "outcome_unknown", True),
        (Reply(status=503), "outcome_unknown", True),
        (HANG_UP, "outcome_unknown", True),
        (b"not http\r\n\r\n", "outcome_unknown", True),
    ],
)
async def test_a_write_is_unknown_unless_it_was_refused(server, answer, write_code, transient):
    server.answer(answer)
    read, write = await call("GET", server.url), await call("POST", server.url)
    assert (read.error.code, read.error.transient) == ("failed", transient)
    assert write.error.code == write_code


async def test_a_request_that_never_left_is_a_plain_failure(refusing_url):
    result = await call("POST", refusing_url)
    assert (result.error.code, result.error.transient) == ("failed", True)
    assert "Nothing was sent" in result.content


async def test_a_read_is_retried_once_and_a_write_never(server):
    server.answer(Reply(status=503))
    await call("GET", server.url, policies=[])
    await call("POST", server.url, policies=[])
    assert [seen.method for seen in server.requests] == ["GET", "GET", "POST"]


async def test_the_retries_of_an_idempotent_write_share_one_key(server):
    server.answer(Reply(status=503), Reply("done"))
    tool = http_tool("PUT", server.url, policies=[Retry(attempts=2, delay=0)])
    tool.idempotent = True
    async with Engine([tool]) as engine:
        assert (await engine.call("remote")).value == "done"
    first, second = (seen.headers["Idempotency-Key"] for seen in server.requests)
    assert first == second


async def test_the_model_reads_a_little_of_a_4xx_and_nothing_of_a_5xx(server):
    server.answer(
        Reply({"error": "no such 城市" + "x" * 5000}, 404),
        Reply(b"Traceback", 500),
        Reply(status=429, headers={"Retry-After": "7"}),
    )
    missing, broken, busy = [await call("GET", server.url) for _ in range(3)]
    assert 'HTTP 404: {"error":"no such 城市' in missing.content and len(missing.content) < 700
    assert "HTTP 500" in broken.content and "Traceback" not in broken.content
    assert busy.error.retry_after == 7


@pytest.mark.parametrize(
    ("reply", "content"),
    [
        (Reply({"code": "城市"}, 404), "Unknown city. Look it up."),
        (Reply(b"", 404), "The service answered HTTP 404. Check the id."),
        (Reply({"code": "quota"}), "Out of quota."),
        (Reply({"code": "城市"}), '{"code":"城市"}'),
    ],
)
async def test_the_first_matching_rule_words_a_failure(server, reply, content):
    rules = [
        ErrorRule(body="城市", message="Unknown city.", hint="Look it up."),
        ErrorRule("4xx", hint="Check the id."),
        ErrorRule(200, "quota", "Out of quota."),
    ]
    server.answer(reply)
    result = await call("GET", server.url, errors=rules)
    assert result.content.removeprefix("Error (failed): ") == content


@pytest.mark.parametrize(
    "answer",
    [
        Reply(b"x" * 2000),
        Reply(gzip.compress(bytes(5_000_000)), headers={"Content-Encoding": "gzip"}),
        Reply(b"not gzip", headers={"Content-Encoding": "gzip"}),
        Reply(b"{oops", headers=JSON),
        b"HTTP/1.1 201 Created\r\nContent-Length: 50\r\n\r\n{",
    ],
    ids=["large", "large once inflated", "bad gzip", "bad JSON", "cut short"],
)
async def test_a_write_with_an_unreadable_answer_took_effect(server, answer):
    server.answer(answer)
    assert not (await call("GET", server.url, max_response_bytes=1000)).ok
    write = await call("POST", server.url, max_response_bytes=1000)
    assert write.error.code == "invalid_result" and "took effect" in write.content


@pytest.mark.parametrize(
    ("method", "status", "second"),
    [("GET", 302, ("GET", b"")), ("POST", 303, ("GET", b"")), ("POST", 307, ("POST", b'{"a":1}'))],
)
async def test_a_redirect_within_the_origin_is_followed(server, method, status, second):
    server.answer(moved(status, "new?x=1"), Reply("there"))
    assert (await call(method, server.url + "/v1/old", {"a": 1})).value == "there"
    seen = server.requests[1]
    assert (seen.target, (seen.method, seen.body)) == ("/v1/new?x=1", second)


@pytest.mark.parametrize(("method", "code"), [("GET", "failed"), ("POST", "outcome_unknown")])
async def test_a_redirect_never_leaves_the_origin(server, method, code):
    with serving() as other:
        server.answer(moved(307, other.url))
        assert ((await call(method, server.url)).error.code, other.requests) == (code, [])


@pytest.mark.parametrize(
    "answers", [[moved(301, "/b")], [moved(302, "/b")], [moved(303, "/b"), Reply(status=404)]]
)
async def test_a_redirected_write_is_not_guessed_at(server, answers):
    server.answer(*answers)
    assert (await call("POST", server.url)).error.code == "outcome_unknown"
    assert len(server.requests) == len(answers)


async def test_a_loop_of_redirects_ends(server):
    server.answer(moved(302, "/"))
    assert ((await call("GET", server.url)).error.code, len(server.requests)) == ("failed", 6)


ECHOES = [
    SECRET,
    quote(SECRET),
    quote_plus(SECRET),
    json.dumps(SECRET),
    *(base64.b64encode(f"{user}:{SECRET}".encode()).decode() for user in ("a", "an", "ann")),
]


@pytest.mark.parametrize("status", [200, 401])
@pytest.mark.parametrize("media_type", ["application/json", "text/plain", "application/pdf"])
async def test_an_echoed_secret_goes_nowhere(server, caplog, status, media_type):
    caplog.set_level(logging.DEBUG)
    body = json.dumps({SECRET: ECHOES}) if "json" in media_type else " ".join(ECHOES)
    headers = {"Content-Type": media_type, "X-Echo": quote(SECRET)}
    server.answer(
        Reply(
            body.encode().replace(b"\\u00e9", b"\\u00E9", 1 if "json" in media_type else 0),
            status,
            headers,
        )
    )
    url = f"{server.url}/?key={quote(SECRET, safe='')}"
    tool = http_tool("GET", url, secrets=[SECRET], policies=[Debug()])
    async with Engine([tool]) as engine:
        with engine.events() as events:
            result = await engine.call("remote")
    heard = [event async for event in events]
    (raw,) = [event.details for event in heard if getattr(event, "kind", "") == "response"]
    assert (raw["status"], raw["headers"]["x-echo"]) == (status, "[redacted]")
    seen = repr([result.value, result.content, heard, caplog.text, tool, vars(tool.function)])
    assert "k3y" not in seen
    assert [echo for echo in ECHOES[4:] if echo[8:-4] in seen] == []


async def test_a_login_is_a_secret_without_being_listed(server):
    server.answer(lambda seen: Reply(seen.headers["Authorization"]))
    result = await call("GET", server.url.replace("//", "//ann:pass%40word@"))
    assert server.requests[0].headers["Authorization"] == "Basic YW5uOnBhc3NAd29yZA=="
    assert result.value == "Basic [redacted]"


async def test_a_short_value_from_the_environment_does_not_damage_results(server):
    server.answer(Reply({"currency": "eur"}))
    assert (await call("GET", server.url, secrets=["eu", ""])).value == {"currency": "eur"}
