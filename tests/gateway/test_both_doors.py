"""What must be alike over the HTTP API and MCP."""

import asyncio
import json
import socket

import pytest

from tests.gateway.mcp.support import OLDER, call, request
from tests.gateway.support import connected, make_key, raw, serving
from tests.support import until
from toolrail import Engine, Tool, run_code, run_plan, tool
from toolrail.gateway import pacing, retries

JSON = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
LIST = request("tools/list", version=OLDER)


def over_http(name, arguments):
    return raw(f"/v1/tools/{name}", json.dumps(arguments).encode(), "Connection: close")


def over_mcp(name, arguments):
    body = json.dumps(call(name, arguments, version=OLDER)).encode()
    return raw("/mcp", body, "Connection: close", *(f"{k}: {v}" for k, v in JSON.items()))


doors = pytest.mark.parametrize("door", [over_http, over_mcp])


@doors
@pytest.mark.parametrize("durable", [True, False])
@pytest.mark.parametrize("planned", [True, False])
async def test_a_write_that_ends_before_the_loop_has_seen_its_client_leave_pays_once(
    door, durable, planned, sqlite_url
):
    paid = []

    @tool(effect="write")
    async def pay():
        for connection in client.connections:
            connection.transport.pause_reading()  # as good as a loop that is too busy to look
        first.close()
        paid.append(1)

    plan = {"steps": [{"id": "step_pay", "tool": "pay", "args": {}}]}
    sent = door("run_plan", plan) if planned else door("pay", {})
    async with serving(Engine([pay, run_plan], sqlite_url if durable else None)) as client:
        with socket.create_connection(("127.0.0.1", client.port)) as first:
            first.sendall(sent)
            await until(lambda: paid and not client.gateway._guard._calls)
        async with connected(client, sent) as (reader, _):
            assert b" 200 " in await reader.readline()
    assert paid == [1]


@doors
async def test_a_retry_that_is_well_ahead_of_the_disconnection_pays_once(
    door, client, shop, monkeypatch
):
    monkeypatch.setattr(retries, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(retries, "NOTICE_SECONDS", 30)
    shop.open.clear()
    sent = door("pay", {"amount": 5})
    async with connected(client, sent) as (_, first):
        await until(lambda: shop.started)
        async with connected(client, sent) as (reader, _):
            await until(lambda: client.gateway._guard._calls == 2)
            for _ in range(3):
                await client.get("/healthz")
            first.transport.abort()
            await until(lambda: client.gateway._guard._abandoned())
            shop.open.set()
            assert b'replayed":true' in await reader.read()
    assert shop.paid == [5]


@doors
async def test_twins_whose_clients_both_stay_both_run(door, client, shop, monkeypatch):
    monkeypatch.setattr(retries, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(retries, "NOTICE_SECONDS", 0.001)
    shop.open.clear()
    sent = door("pay", {"amount": 5})
    async with connected(client, sent) as (one, _), connected(client, sent) as (other, _):
        await until(lambda: shop.started == 2)
        shop.open.set()
        await asyncio.gather(one.read(), other.read())
    assert shop.paid == [5, 5]
    assert not any(vars(client.gateway.tries).values())


async def listings(client, **options):
    return [
        await client.get("/v1/tools", **options),
        await client.get("/openapi.json", **options),
        await client.post("/mcp", json=LIST, headers=JSON | options.get("headers", {})),
    ]


async def test_run_code_tells_of_the_functions_that_its_caller_may_use(shop):
    async with serving([shop.add, shop.pay, run_code]) as client:
        bob = await make_key(client.engine, "bob")
        for answer in await listings(client):
            assert "async def pay(*, amount: int)" in answer.text
        for answer in await listings(client, headers=bob):
            assert "async def add(" in answer.text
            assert "def pay" not in answer.text


async def test_the_loop_runs_while_tools_are_listed(monkeypatch):
    monkeypatch.setattr(pacing, "SLICE_SECONDS", 0)
    pauses = []

    async def pause():
        pauses.append(await asyncio.sleep(0))

    monkeypatch.setattr(pacing, "pause", pause)
    schema = {"description": "Look.", "parameters": {"type": "object"}}
    async with serving(
        [Tool.from_schema(lambda: 1, name=f"t{n}", **schema) for n in range(5)]
    ) as client:
        assert all('"t4"' in a.text or "/t4" in a.text for a in await listings(client))
    assert len(pauses) == 3 * 5
