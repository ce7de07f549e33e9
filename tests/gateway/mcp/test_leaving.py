"""Clients that cancel or disconnect, and the sessions of the handshake revisions."""

import asyncio
import json
import threading

import pytest

from tests.gateway.mcp.support import (
    ANN,
    BOB,
    MODERN,
    OLDER,
    TOKEN,
    Post,
    call,
    cancellation,
    headers_for,
    in_a_host,
    initialize,
    on_loopback,
    over_stdio,
    request,
)
from tests.support import until
from toolrail import Engine, run_plan, tool
from toolrail.gateway.app import Gateway
from toolrail.gateway.mcp import stdio
from toolrail.gateway.mcp.app import McpApp
from toolrail.gateway.mcp.pipes import Pipes
from toolrail.policies import ledger


class Shop:
    def __init__(self):
        self.go_on = asyncio.Event()
        self.started = self.paid = self.stopped = 0

    @tool(effect="write")
    async def pay(self):
        self.started += 1
        await self.go_on.wait()
        self.paid += 1
        return {"receipt": self.paid}

    @tool(effect="read")
    async def look(self):
        self.started += 1
        try:
            await self.go_on.wait()
        except asyncio.CancelledError:
            self.stopped += 1
            raise


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture(params=["memory", "sqlite"])
async def engine(request, shop, sqlite_url):
    async with Engine(
        [shop.pay, shop.look], sqlite_url if request.param == "sqlite" else None
    ) as e:
        yield e
        shop.go_on.set()


def paid_once(shop, answer):
    result = answer["result"]
    assert (shop.started, result["structuredContent"]) == (1, {"receipt": 1})
    assert result["_meta"]["toolrail/replayed"]


async def let_it_end_after_the_retry(shop, engine):
    await until(lambda: shop.started > 1 or any(not c.attempts for c in engine._runtime.writing))
    shop.go_on.set()


def counted(function, returns):
    def counting(*arguments):
        returns.append(function(*arguments))
        return returns[-1]

    return counting


async def open_session(app, caller=ANN):
    post = Post(app, initialize(), caller)
    await post
    return {"mcp-session-id": post.headers["mcp-session-id"]}


@pytest.mark.parametrize(("version", "mounted"), [(MODERN, False), (OLDER, False), (MODERN, True)])
@pytest.mark.parametrize("ends_first", [False, True], ids=["while it runs", "afterwards"])
async def test_a_client_that_disconnects_in_mid_write_and_retries_pays_once(
    shop, engine, version, mounted, ends_first
):
    async def post(port, id):
        message = call("pay", id=id, version=version)
        body = json.dumps(message)
        headers = headers_for(message) | {"host": "localhost", "authorization": f"Bearer {TOKEN}"}
        headers |= {"content-length": len(body), "connection": "close"}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(f"POST /mcp HTTP/1.1\r\n{head}\r\n{body}".encode())
        return reader, writer

    gateway = Gateway(engine, token=TOKEN)
    async with on_loopback(in_a_host(gateway, "") if mounted else gateway) as port:
        _, writer = await post(port, 1)
        await until(lambda: shop.started)
        writer.close()
        if ends_first:
            await until(lambda: not engine._runtime.writing)
            shop.go_on.set()
            await until(lambda: shop.paid)
        reader, writer = await post(port, 2)
        if not ends_first:
            await let_it_end_after_the_retry(shop, engine)
        paid_once(shop, json.loads((await reader.read()).partition(b"\r\n\r\n")[2]))
        writer.close()


async def test_so_does_one_whose_retry_is_read_before_its_disconnection(shop, engine):
    app = McpApp(lambda: engine)
    first = Post(app, call("pay"))
    await until(lambda: shop.started)
    retry = Post(app, call("pay"))
    asyncio.get_running_loop().call_soon(first.disconnect)
    await let_it_end_after_the_retry(shop, engine)
    paid_once(shop, await retry)


async def test_so_does_one_whose_retry_reaches_another_worker_first(shop, durable_url, monkeypatch):
    monkeypatch.setattr(ledger, "NOTICE_SECONDS", 30)
    claims = []
    monkeypatch.setattr(ledger, "_claim", counted(ledger._claim, claims))
    async with Engine([shop.pay], durable_url) as one, Engine([shop.pay], durable_url) as other:
        first = Post(McpApp(lambda: one), call("pay"))
        await until(lambda: shop.started)
        claims.clear()
        retry = Post(McpApp(lambda: other), call("pay"))
        await until(lambda: claims)
        first.disconnect()
        await first
        shop.go_on.set()
        paid_once(shop, await retry)


async def test_a_plan_that_is_left_half_way_and_retried_repeats_no_step(shop, sqlite_url):
    reserved = []

    @tool(effect="write")
    async def reserve():
        reserved.append(1)

    steps = [{"id": f"step_{name}", "tool": name, "args": {}} for name in ("reserve", "pay")]
    plan = call("run_plan", {"steps": steps})
    async with Engine([reserve, shop.pay, run_plan], sqlite_url) as engine:
        app = McpApp(lambda: engine)
        first = Post(app, plan)
        await until(lambda: shop.started)
        first.disconnect()
        await first
        shop.go_on.set()
        answer = await Post(app, plan)
    assert answer["result"]["structuredContent"]["step_pay"]["value"] == {"receipt": 1}
    assert (len(reserved), shop.started) == (1, 1)


async def test_a_piped_plan_is_not_counted_as_heard_either(shop, sqlite_url):
    shop.go_on.set()
    plan = call("run_plan", {"steps": [{"id": "step_pay", "tool": "pay", "args": {}}]})
    async with Engine([shop.pay, run_plan], sqlite_url) as engine:
        for _ in range(2):
            async with over_stdio(engine, piped=[plan]) as client:
                assert not (await client.read())["result"]["isError"]
    assert shop.started == 1


async def test_a_write_that_was_answered_runs_again(shop, engine):
    app = McpApp(lambda: engine)
    shop.go_on.set()
    await Post(app, call("pay"))
    await Post(app, call("pay"))
    await asyncio.gather(Post(app, call("pay")), Post(app, call("pay")))
    assert shop.paid == 4


async def test_a_read_stops_when_its_client_disconnects(shop, engine):
    post = Post(McpApp(lambda: engine), call("look"))
    await until(lambda: shop.started)
    post.disconnect()
    await post
    await until(lambda: shop.stopped)


async def test_a_server_that_cancels_a_request_is_obeyed(shop, engine):
    post = Post(McpApp(lambda: engine), call("look"))
    await until(lambda: shop.started)
    post.task.cancel()
    await until(lambda: shop.stopped and post.task.cancelled())


async def test_a_cancellation_reaches_only_the_call_of_its_own_session(shop, engine):
    app = McpApp(lambda: engine)
    own, other, bobs = (
        await open_session(app),
        await open_session(app),
        await open_session(app, BOB),
    )
    post = Post(app, call("look", id=7, version=OLDER), headers=own)
    await until(lambda: shop.started)
    for caller, headers in ((ANN, other), (BOB, bobs), (BOB, own), (ANN, {})):
        await Post(app, cancellation(7), caller, headers)
    assert not shop.stopped
    await Post(app, cancellation(7), ANN, own)
    assert "error" in await post
    await until(lambda: shop.stopped)


async def test_a_write_that_is_cancelled_in_its_session_and_retried_pays_once(shop, engine):
    app = McpApp(lambda: engine)
    session = await open_session(app)
    first = Post(app, call("pay", id=1, version=OLDER), headers=session)
    await until(lambda: shop.started)
    notice = Post(app, cancellation(1), headers=session)
    retry = Post(app, call("pay", id=2, version=OLDER), headers=session)
    await let_it_end_after_the_retry(shop, engine)
    paid_once(shop, await retry)
    await asyncio.gather(first, notice)


@pytest.mark.parametrize("message", [call("look", version=OLDER), request("ping", version=OLDER)])
async def test_a_session_is_its_callers_in_any_worker(message, shop, engine):
    shop.go_on.set()
    session = await open_session(McpApp(lambda: engine))
    made_up = {"mcp-session-id": "0" * 64}
    for caller, headers, status in ((BOB, session, 404), (ANN, made_up, 404), (ANN, session, 200)):
        post = Post(McpApp(lambda: engine), message, caller, headers)
        await post
        assert post.status == status


async def test_a_write_that_is_cancelled_and_retried_over_stdio_pays_once(shop, engine):
    async with over_stdio(engine) as client:
        client.send(call("pay", id=1))
        await until(lambda: shop.started)
        client.send(cancellation(1), call("pay", id=2))
        await let_it_end_after_the_retry(shop, engine)
        answer = await client.read()
        client.close()
        assert (answer["id"], await client.rest()) == (2, [])
    paid_once(shop, answer)


async def test_so_does_one_whose_client_closes_stdin_and_starts_another_server(shop, engine):
    async with over_stdio(engine) as client:
        client.send(call("pay"))
        await until(lambda: shop.started)
        client.close()
        [answer] = await client.rest()
        assert "same call again" in answer["error"]["message"]
    async with over_stdio(engine) as client:
        client.send(call("pay"))
        await let_it_end_after_the_retry(shop, engine)
        paid_once(shop, await client.read())


async def test_so_does_one_that_leaves_while_its_write_holds_up_the_loop(monkeypatch):
    ended, paid, end = threading.Event(), [], Pipes._end
    monkeypatch.setattr(Pipes, "_end", lambda pipes: (end(pipes), ended.set()))

    @tool(effect="write")
    async def pay():
        client.close()
        paid.append(ended.wait(30))

    async with Engine([pay]) as engine:
        for _ in range(2):
            async with over_stdio(engine) as client:
                await client.ask(call("pay"))
    assert paid == [True]


async def test_a_read_does_not_keep_a_stdio_server_whose_client_has_left(shop, engine, monkeypatch):
    monkeypatch.setattr(stdio, "LAST_READS_SECONDS", 0)
    async with over_stdio(engine) as client:
        client.send(call("look"))
        await until(lambda: shop.started)
        client.close()
        assert (await client.rest(), shop.stopped) == ([], 1)


async def test_a_piped_write_is_answered_but_not_counted_as_heard(shop, engine):
    shop.go_on.set()
    async with over_stdio(engine, piped=[call("pay")]) as client:
        assert (await client.read())["result"]["structuredContent"] == {"receipt": 1}
    async with over_stdio(engine) as client:
        paid_once(shop, await client.ask(call("pay")))


async def test_a_stdio_server_that_is_stopped_answers_its_writes_and_drops_its_reads(shop, engine):
    async with over_stdio(engine) as client:
        client.send(call("pay", id=1), call("look", id=2))
        await until(lambda: shop.started == 2)
        client.server.cancel()
        await until(lambda: shop.stopped)
        shop.go_on.set()
        assert [answer["id"] for answer in await client.rest()] == [1]
