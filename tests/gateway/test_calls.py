import asyncio
import json
import socket
import threading

import pytest

from tests.gateway.support import connected, make_key, raw, serving
from tests.support import said, until
from toolrail import Engine, Image, ToolError, tool
from toolrail.policies import Budget, Cost, Fallback, RateLimit, Retry
from toolrail.testing import FakeClock


async def test_a_call_gives_its_value_and_the_text_for_a_model(client):
    response = await client.post("/v1/tools/add", json={"a": 2, "b": 3})
    body = response.json()
    assert (response.status_code, body["ok"], body["value"], body["content"]) == (200, True, 5, "5")


@pytest.mark.parametrize("body", [b'\xef\xbb\xbf{"a": 2, "b": 3}', b'\r\n{"a": 2,\r\n"b": 3}\r\n'])
async def test_a_saved_file_does_as_a_body(client, body):
    assert (await client.post("/v1/tools/add", content=body)).json()["value"] == 5


@pytest.mark.parametrize(
    ("name", "body", "status", "code"),
    [
        ("absent", b"{}", 404, "unknown_tool"),
        ("add", b'{"a": 1}', 422, "invalid_arguments"),
        ("add", b"", 422, "invalid_arguments"),
        ("add", b"\xff\xfe nonsense", 422, "unparsable"),
        ("add", b'{"a": 1, "b"', 422, "truncated"),
        ("add", b'{"a": "%s"}' % (b"x" * 4 * 2**20), 413, "too_large"),
        ("add", b"x" * 5 * 2**20, 413, "too_large"),
        ("refund", b'{"amount": 1}', 202, "pending_approval"),
        ("ship", b'{"order": "unknown"}', 422, "failed"),
        ("ship", b'{"order": "lost"}', 504, "outcome_unknown"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_statuses(client, name, body, status, code):
    response = await client.post(f"/v1/tools/{name}", content=body)
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)
    assert "secret detail" not in response.text


async def test_statuses_of_limits_and_outages():
    async def limited() -> int:
        return 1

    async def slow() -> int:
        await asyncio.Event().wait()

    async def down() -> int:
        raise ToolError("Closed.", retryable=True, retry_after=7)

    async def broken() -> int:
        raise KeyError

    def read(function, *policies, **options):
        return tool(function, effect="read", policies=[Retry(attempts=1), *policies], **options)

    tools = [
        read(limited, RateLimit(1, per=600)),
        read(limited, Cost(1), Budget(caller=1), name="dear"),
        *(read(slow, timeout=0.01), read(down), read(broken)),
    ]
    async with serving(tools) as client:
        names = ("limited", "limited", "dear", "dear", "slow", "down", "broken")
        answers = [await client.post(f"/v1/tools/{name}") for name in names]
    assert [answer.status_code for answer in answers] == [200, 429, 200, 403, 504, 503, 502]
    assert 400 < int(answers[1].headers["retry-after"]) <= 600
    assert answers[5].headers["retry-after"] == "7"


async def test_an_idempotency_key_replays_and_is_each_callers_own(client, shop):
    def pay(amount, key="k1", **headers):
        headers = {"Idempotency-Key": key, **headers}
        return client.post("/v1/tools/pay", json={"amount": amount}, headers=headers)

    first, again = (await pay(5)).json(), (await pay(5, '"k1"')).json()
    assert (again["value"], again["replayed"]) == (first["value"], True)
    assert (await pay(6)).status_code == 409
    assert (await pay(6, "")).status_code == 422
    other = await pay(5, **await make_key(client.engine, "bob", "money"))
    assert (other.json()["replayed"], shop.paid) == (False, [5, 5])


@pytest.mark.parametrize("key", [{}, {"Idempotency-Key": "k"}], ids=["no key", "key"])
async def test_a_client_that_disconnects_in_mid_write_and_retries_pays_once(client, shop, key):
    shop.open.clear()
    headers = [f"{name}: {value}" for name, value in key.items()]
    async with connected(client, raw("/v1/tools/pay", b'{"amount": 5}', *headers)):
        await until(lambda: shop.started)
    await until(lambda: not client.gateway._guard._calls)
    shop.open.set()
    await until(lambda: shop.paid)
    retry = (await client.post("/v1/tools/pay", json={"amount": 5}, headers=key)).json()
    assert (retry["value"], retry["replayed"], shop.paid) == ({"receipt": 1}, True, [5])


@pytest.mark.parametrize("path", ["/v1/tools/pay", "/v1/sessions/s/turns"])
@pytest.mark.parametrize("durable", [True, False])
async def test_it_pays_once_if_the_server_sees_the_retry_before_the_disconnect(
    shop, sqlite_url, path, durable
):
    def request():
        body = said(("pay", {"amount": 5})) if "turns" in path else {"amount": 5}
        return raw(path, json.dumps(body).encode())

    shop.open.clear()
    async with serving(Engine(shop.tools(), sqlite_url if durable else None)) as client:
        address = ("127.0.0.1", client.port)
        with socket.create_connection(address) as first:
            async with connected(client) as (reader, writer):
                first.sendall(request())
                await until(lambda: shop.started and len(client.connections) == 2)
                writer.write(request())  # the loop does not run between these two lines
                first.close()
                await until(lambda: client.gateway._guard._abandoned() or shop.started > 1)
                shop.open.set()
                assert b" 200 " in await reader.readline()
    assert shop.paid == [5]


async def test_it_pays_once_if_the_client_leaves_while_the_outcome_is_being_stored(client, shop):
    request, disk = raw("/v1/tools/pay", b'{"amount": 5}'), threading.Event()
    shop.open.clear()
    async with connected(client, request):
        await until(lambda: shop.started)
        client.engine._runtime.store.submit("slow", True, lambda _: disk.wait(30))
        shop.open.set()
        await until(lambda: shop.paid)
        await FakeClock().advance()  # in which the call comes to wait for the store
    async with connected(client, request) as (reader, _):
        await until(lambda: client.gateway._guard._calls == 2)
        await FakeClock().advance()
        disk.set()
        assert b'"replayed":true' in await reader.readuntil(b'"degraded"') + await reader.read(99)
    assert shop.paid == [5]


async def test_the_same_write_runs_again_once_its_result_was_delivered(client, shop):
    for _ in range(2):
        await client.post("/v1/tools/pay", json={"amount": 5})
    assert shop.paid == [5, 5]


async def test_a_read_stops_when_its_client_leaves(client, shop):
    shop.open.clear()
    async with connected(client, raw("/v1/tools/wait")):
        await until(lambda: shop.started)
    await until(lambda: shop.stopped)


async def test_hidden_fields_are_not_in_the_value(client):
    response = await client.post("/v1/tools/card")
    assert response.json()["value"] == {"brand": "visa"}
    assert "4111" not in response.text


async def test_only_its_caller_reads_the_whole_of_a_cut_result(client):
    body = (await client.post("/v1/tools/log")).json()
    assert body["value"][:2] == [0, 1]
    assert "Cut from" in body["note"]
    path = f"/v1/results/{body['handle']}"
    assert (await client.get(path)).json() == list(range(20_000))
    assert (await client.get(path, headers=await make_key(client.engine, "bob"))).status_code == 404


async def test_a_value_is_unwrapped_only_if_the_engine_wrapped_it():
    @tool(effect="read")
    def own() -> dict:
        return {"note": "mine", "result": 1}

    @tool(effect="read", policies=[Retry(attempts=1), Fallback(lambda *_, **__: 7)])
    def guessed() -> int:
        raise ConnectionError

    async with serving([own, guessed]) as client:
        assert (await client.post("/v1/tools/own")).json()["value"] == {"note": "mine", "result": 1}
        body = (await client.post("/v1/tools/guessed")).json()
    assert (body["value"], body["degraded"]) == (7, True)


async def test_images_come_as_base64():
    @tool(effect="read")
    def picture() -> Image:
        return Image(b"\x89PNG\r\n\x1a\n", "image/png")

    async with serving([picture]) as client:
        body = (await client.post("/v1/tools/picture")).json()
    assert body["images"] == [{"media_type": "image/png", "base64": "iVBORw0KGgo="}]


async def test_a_client_cannot_pick_an_old_version():
    old = tool(lambda: "1.0", name="f", version="1.0", effect="pure")
    async with serving([old, tool(lambda: "2.0", name="f", version="2.0")]) as client:
        assert (await client.post("/v1/tools/f")).json()["value"] == "2.0"
        assert (await client.post("/v1/tools/f@1.0")).status_code == 404


async def test_a_name_may_hold_what_a_path_must_escape():
    async with serving([tool(lambda: 1, name="files/read it", effect="pure")]) as client:
        assert (await client.post("/v1/tools/files%2Fread%20it")).json()["value"] == 1


async def test_tools_are_listed_and_searched_within_the_callers_scopes(client):
    bob = await make_key(client.engine, "bob")

    async def names(path, headers=None):
        return [each["name"] for each in (await client.get(path, headers=headers)).json()["tools"]]

    assert await names("/v1/tools") == list(client.engine.tools)
    assert await names("/v1/tools", bob) == ["add", "wait", "ship", "card", "log"]
    assert await names("/v1/search?q=pay+an+invoice&k=1") == ["pay"]
    assert await names("/v1/search?q=pay+an+invoice&k=1&dialect=anthropic") == ["pay"]
    assert "pay" not in await names("/v1/search?q=pay+an+invoice", bob)


@pytest.mark.parametrize(
    "dialect", ["openai-chat", "openai-responses", "anthropic", "gemini", "text"]
)
async def test_tools_are_listed_in_any_dialect(client, dialect):
    listed = await client.get("/v1/tools", params={"dialect": dialect})
    assert listed.json()["tools"] == client.engine.schemas(dialect)


@pytest.mark.parametrize(("query", "field"), [("dialect=x", "dialect"), ("dialet=x", "dialet")])
async def test_a_wrong_query_is_named(client, query, field):
    response = await client.get(f"/v1/tools?{query}")
    assert (response.status_code, response.json()["error"]["message"].split(":")[0]) == (422, field)


async def test_unknown_routes_and_methods(client):
    assert (await client.get("/v1/absent")).status_code == 404
    response = await client.delete("/v1/tools/add")
    assert (response.status_code, response.headers["allow"]) == (405, "POST")
