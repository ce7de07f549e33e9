"""Whatever Temporal delivers, the ledger decides what runs."""

import asyncio
import json
from datetime import timedelta
from uuid import uuid4

import pytest

from tests.support import cancel, code, until
from toolrail import Caller, tool
from toolrail.runners.temporal.outgoing import outgoing
from toolrail.runners.temporal.wire import ACTIVITY


class Till:
    def __init__(self, timeout=60, **options):
        self.paid, self.calls, self.go = [], [], asyncio.Event()

        async def note(call, proceed):
            self.calls.append(call)
            return await proceed(call)

        @tool(effect="write", run="temporal", timeout=timeout, policies=[note], **options)
        async def pay(amount: int) -> int:
            self.paid.append(amount)
            await self.go.wait()
            return amount

        self.pay = pay

    async def request(self, crew):
        """What Temporal holds of the first call."""
        await until(lambda: self.calls and outgoing(self.calls[0]).activity)
        handle = crew.client.get_activity_handle(outgoing(self.calls[0]).activity)
        await until(lambda: self.paid)
        [envelope] = await (await handle.describe(include_input=True)).input()
        return json.loads(envelope["body"])


async def deliver(crew, request=None, payload=None):
    envelope = await crew.client.execute_activity(
        ACTIVITY,
        payload if request is None else {"body": json.dumps(request)},
        id=uuid4().hex,
        task_queue=crew.temporal.split("queue=")[1].split("&")[0],
        start_to_close_timeout=timedelta(seconds=60),
    )
    reply = json.loads(envelope["body"])
    assert reply["kind"] == "refused"
    return reply["content"]


async def test_a_write_that_is_delivered_again_or_altered_does_not_run(crew, durable_url):
    till, crew.store = Till(scopes={"pay"}), durable_url
    engine = await crew.both(till.pay)
    paying = asyncio.create_task(engine.call("pay", {"amount": 5}, Caller("ann", {"pay"}), "k"))
    request = await till.request(crew)
    changes = [
        ({}, "taken already"),
        ({"arguments": '{"amount": 500}'}, "not the one that was claimed"),
        ({"caller": ["bob", ["pay"], None, None]}, "not the one that was claimed"),
        ({"arguments": '{"amount": "all"}'}, "does not take these arguments"),
        ({"caller": ["ann", [], None, None]}, "lacks a scope"),
        ({"claim": None}, "has no claim"),
        ({"claim": ["no", "such"]}, "not in the worker's ledger"),
        ({"version": "2.0.0"}, "has no tool"),
        ({"caller": ["", [], None, None]}, "cannot be read"),
        ({"seconds": -1}, "cannot be read"),
    ]
    for change, reason in changes:
        assert reason in await deliver(crew, request | change)
    till.go.set()
    assert (await paying).value == 5
    assert "settled or withdrawn" in await deliver(crew, request)
    assert till.paid == [5]


async def test_what_is_not_a_request_is_refused_and_the_worker_goes_on(crew):
    till = Till()
    till.go.set()
    engine = await crew.both(till.pay)
    for payload in (None, b"\x80\x04N.", [1], {"body": "{"}, {"body": "[" * 5000}, {"body": "{}"}):
        assert "cannot be read" in await deliver(crew, payload=payload)
    assert "not in the store" in await deliver(crew, payload={"parcel": "parcel_0"})
    assert (await engine.call("pay", {"amount": 1})).ok


async def test_a_write_that_no_worker_takes_is_withdrawn_and_can_be_made_again(crew, caplog):
    slow, till = Till(timeout=0.6), Till()
    engine = crew.engine(slow.pay)
    result = await engine.call("pay", {"amount": 5}, key="k")
    assert code(result) == "failed" and "did not take effect" in result.content
    assert await engine.ledger.unknown() == []
    till.go.set()
    assert (await (await crew.both(till.pay)).call("pay", {"amount": 5}, key="k")).value == 5
    assert till.paid == [5]


@pytest.mark.parametrize("engines_store", [None, "other.db"])
async def test_a_worker_on_another_store_runs_no_write(crew, tmp_path, caplog, engines_store):
    till = Till()
    await crew.worker(till.pay, needs_claims=True)
    engine = crew.engine(till.pay, store=engines_store and f"sqlite:///{tmp_path}/{engines_store}")
    assert code(await engine.call("pay", {"amount": 5})) == "failed"
    assert till.paid == [] and "Give engines and workers the same store" in caplog.text


async def test_an_engine_with_no_store_can_use_a_worker_that_was_given_none(crew):
    till = Till()
    till.go.set()
    await crew.worker(till.pay)
    engine = crew.engine(till.pay, store=None)
    results = [await engine.call("pay", {"amount": 5}, key="k") for _ in range(2)]
    assert [(r.value, r.replayed) for r in results] == [(5, False), (5, True)]


async def test_a_write_runs_on_when_its_caller_leaves_or_temporal_cancels_it(crew):
    till = Till()
    engine = await crew.both(till.pay)
    paying = asyncio.create_task(engine.call("pay", {"amount": 5}))
    await until(lambda: till.paid)
    await cancel(paying)
    await crew.client.get_activity_handle(outgoing(till.calls[0]).activity).terminate()
    repeating = asyncio.create_task(engine.call("pay", {"amount": 5}))
    await until(lambda: len(till.calls) == 2)
    till.go.set()
    again = await repeating
    assert (again.value, again.replayed, till.paid) == (5, True, [5])
