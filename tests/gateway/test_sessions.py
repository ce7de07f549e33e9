import json
from contextlib import asynccontextmanager

import pytest

from tests.gateway.support import make_key, operator_key, serving
from tests.support import said, until
from toolrail import Engine, ToolError, tool
from toolrail.gateway.api.events import BEAT_SECONDS
from toolrail.policies import Undo
from toolrail.testing import FakeClock, ScriptedTurn

TURNS = "/v1/sessions/s/turns"


@pytest.mark.parametrize("dialect", ["openai-chat", "openai-responses", "anthropic", "gemini"])
async def test_a_response_in_any_form_gives_the_librarys_messages(client, dialect):
    turn = ScriptedTurn(("add", {"a": 1, "b": 2}), text="Adding.")
    expected = (await client.engine.session().respond(turn.body(dialect))).messages
    stream = "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in turn.events(dialect))
    whole = (await client.post(TURNS, json=turn.body(dialect))).json()
    assert (whole["messages"], whole["text"]) == (expected, "Adding.")
    for form in (
        {"json": turn.events(dialect)},
        {"content": stream, "headers": {"Content-Type": "text/event-stream; charset=utf-8"}},
    ):
        body = (await client.post(TURNS, **form)).json()
        assert (body["results"][0]["value"], body["messages"][-1]) == (3, expected[-1])


async def test_the_text_dialect_takes_a_string(client):
    text = '<tool_call>{"name": "add", "arguments": {"a": 1, "b": 2}}</tool_call>'
    turn = (await client.post(f"{TURNS}?dialect=text", json=text)).json()
    assert turn["results"][0]["value"] == 3


@pytest.mark.parametrize("body", [b"", b"{}", b'"a"', b'{"a": 1}', b"[1]", b"\xff", b"[" * 9999])
async def test_what_is_no_response_is_refused(client, body):
    assert (await client.post(TURNS, content=body)).status_code == 422


async def test_half_a_surrogate_pair_in_a_response_does_no_harm(client):
    body = json.dumps({"role": "assistant", "content": "\ud83d"})
    assert (await client.post(TURNS, content=body)).status_code == 200


async def test_a_turn_handed_in_twice_pays_once(client, shop):
    for _ in range(2):
        body = said(("pay", {"amount": 5}, "call_0"))
        await client.post(TURNS, json=body, headers={"Idempotency-Key": "turn-1"})
    assert shop.paid == [5]


async def test_a_turn_waits_for_an_operator_and_only_its_caller_resumes_it(client, shop):
    olga, bob = await operator_key(client.engine), await make_key(client.engine, "bob", "money")
    [pending] = (await client.post(TURNS, json=said(("refund", {"amount": 9})))).json()["pending"]
    path = f"/v1/approvals/{pending['id']}"
    for headers, expected in ((None, [pending]), (olga, [pending]), (bob, [])):
        assert (await client.get("/v1/approvals", headers=headers)).json()["approvals"] == expected
        assert (await client.get(path, headers=headers)).status_code == (200 if expected else 404)

    def approve(amount):
        return client.post(f"{path}/approve", json={"arguments": {"amount": amount}}, headers=olga)

    assert (await approve("much")).status_code == 422
    assert (await approve(4)).json()["decided_by"] == "olga"
    assert (await client.post(f"{path}/reject", headers=olga)).status_code == 409
    assert (await client.post("/v1/sessions/s/resume", headers=bob)).json()["results"] == []
    assert shop.paid == []
    [result] = (await client.post("/v1/sessions/s/resume")).json()["results"]
    assert (result["value"], shop.paid) == ("refunded", [-4])


async def test_nobody_approves_their_own_call(client, shop):
    both = await operator_key(client.engine, "both", "money")

    def refund():
        return client.post("/v1/tools/refund", json={"amount": 1}, headers=both)

    path = f"/v1/approvals/{(await refund()).json()['error']['reference']}"
    assert (await client.post(f"{path}/approve", headers=both)).status_code == 403
    assert (await refund()).status_code == 202
    await client.post(f"{path}/approve", headers=await operator_key(client.engine))
    assert ((await refund()).status_code, shop.paid) == (200, [-1])


async def test_a_rejection_reaches_the_repeated_call(client):
    id = (await client.post("/v1/tools/refund", json={"amount": 1})).json()["error"]["reference"]
    olga = await operator_key(client.engine)
    await client.post(f"/v1/approvals/{id}/reject", json={"reason": "Too late."}, headers=olga)
    response = await client.post("/v1/tools/refund", json={"amount": 1})
    assert (response.status_code, "Too late." in response.text) == (403, True)


async def test_an_operator_settles_a_write_and_releases_its_key(client):
    await client.post("/v1/tools/ship", json={"order": "lost"})
    client.headers.update(await operator_key(client.engine))
    [write] = (await client.get("/v1/ledger")).json()["unknown"]
    path = f"/v1/ledger/writes/{write['id']}"
    assert (await client.post(f"{path}/release")).status_code == 409
    assert (await client.post(f"{path}/settle", json={"took_effect": "no"})).status_code == 422
    settled = (await client.post(f"{path}/settle", json={"took_effect": True})).json()
    assert (settled["state"], settled["settled_by"]) == ("succeeded", "olga")
    assert (await client.get("/v1/ledger/once?tool=ship")).json()["writes"] == [settled]
    assert (await client.post(f"{path}/release")).status_code == 200
    assert (await client.get("/v1/ledger/once?tool=ship")).json()["writes"] == []
    assert (await client.post("/v1/ledger/recover")).json() == {"unknown": [], "parked": []}
    assert (await client.get("/v1/ledger/writes/absent")).status_code == 404


@pytest.mark.parametrize(("action", "state"), [("roll-back", "undone"), ("keep", "committed")])
async def test_an_operator_ends_a_parked_transaction(action, state):
    can_undo = False

    async def unbook(arguments, value):
        if not can_undo:
            raise ToolError("Not now.")

    @tool(policies=[Undo(unbook)])
    async def book(seat: int) -> int:
        if seat == 2:
            raise ToolError("Taken.")
        return seat

    async with serving([book]) as client:
        body = said(("book", {"seat": 1}), ("book", {"seat": 2}))
        await client.post(f"{TURNS}?atomic=true", json=body)
        client.headers.update(await operator_key(client.engine))
        [parked] = (await client.get("/v1/ledger")).json()["parked"]
        can_undo, path = True, f"/v1/ledger/transactions/{parked['id']}"
        assert (await client.post(f"{path}/{action}")).json()["state"] == state
        assert (await client.get(path)).json()["state"] == state


@asynccontextmanager
async def following(client, path, headers=None):
    async def events(lines):
        async for line in lines:
            if line.startswith("event: "):
                yield line[7:], json.loads((await anext(lines))[6:])

    async with client.stream("GET", path, headers=headers) as response:
        assert response.headers["content-type"] == "text/event-stream"
        yield events(response.aiter_lines())


async def test_each_stream_has_only_its_callers_events_and_ends_when_the_gateway_stops(client):
    near = await make_key(client.engine, "token/s")  # which reads like the token's session
    async with (
        following(client, "/v1/sessions/s/events") as of_session,
        following(client, "/v1/events") as of_caller,
        following(client, "/v1/sessions/s/events", near) as of_others_session,
        following(client, "/v1/events", near) as of_other,
    ):
        await client.post(TURNS, json=said(("wait", {})))
        await client.post("/v1/tools/card")
        client.gateway.stop()
        streams = (of_session, of_caller, of_others_session, of_other)
        session, caller, *others = [[event async for event in stream] for stream in streams]
    assert [kind for kind, _ in session] == ["preparing", "running", "progress", "done"]
    done = [data["result"]["value"] for kind, data in caller if kind == "done"]
    assert (done, others) == (["token", {"brand": "visa"}], [[], []])


async def test_a_stream_is_let_go_when_its_client_leaves_or_wants_only_headers(client):
    await client.head("/v1/events")
    await until(lambda: not client.gateway._guard._calls)
    async with following(client, "/v1/events"):
        assert client.engine._runtime.events.subscriptions
    await until(lambda: not client.engine._runtime.events.subscriptions)


async def test_a_stream_ends_when_its_key_does(shop):
    clock = FakeClock()
    async with serving(Engine(shop.tools(), clock=clock)) as client:
        brief = await make_key(client.engine, "brief", expires_at=clock.now() + 1)
        async with following(client, "/v1/events", brief) as events:
            await until(lambda: clock.sleeps)
            await clock.advance(BEAT_SECONDS)
            assert [event async for event in events] == []
