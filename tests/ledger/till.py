"""An engine whose tool pays at the stub, and ways to stop its calls and its store midway."""

import asyncio
from contextlib import contextmanager

import pytest

from tests.support import codes, said, until
from toolrail import Context, Engine, StoreError, tool
from toolrail.testing import FakeClock

TIMEOUT = 30
A = {"order": "A", "amount": 10}
B = {"order": "B", "amount": 10}
REWORDED = {"order": "A", "amount": 11}


def paying(*payments, **options):
    return said(*(("pay", arguments) for arguments in payments), **options)


class Till:
    def __init__(self, url, bank, *policies, sync=False, limits=None, **options):
        async def pay(order: str, amount: float, ctx: Context) -> int:
            return await bank.send("pay", order=order, key=ctx.idempotency_key)

        def pay_sync(order: str, amount: float, ctx: Context) -> int:
            return bank.send_sync("pay", order=order, key=ctx.idempotency_key)

        @tool(effect="write")
        async def email() -> str:
            return "sent"

        @tool(effect="read")
        async def balance() -> int:
            return 100

        options = {"effect": "write", "timeout": TIMEOUT} | options
        paid = tool(name="pay", policies=policies, **options)(pay_sync if sync else pay)
        self.bank, self.clock = bank, FakeClock()
        self.engine = Engine([paid, email, balance], url, clock=self.clock, limits=limits)
        self.session, self.ledger = self.engine.session("chat"), self.engine.ledger
        self.store = self.engine._runtime.store

    async def say(self, *payments):
        """The codes of a new turn."""
        return codes(await self.session.respond(paying(*payments)))

    async def ask(self, payment):
        """The result of a new turn with one call."""
        return (await self.session.respond(paying(payment))).results[0]

    def call(self, payment, **options):
        return self.engine.call("pay", payment, **options)

    async def held(self, work, fault="hold"):
        """Start `work`, and give its task once the bank is holding back the answer."""
        before = self.bank.requests
        self.bank.will(fault)
        task = asyncio.ensure_future(work)
        await until(lambda: self.bank.requests > before)
        return task

    async def timed_out(self, work, fault="hold"):
        task = await self.held(work, fault)
        await self.clock.advance(TIMEOUT)
        return await task

    async def answer_late(self):
        """Let the bank answer, and wait until the ledger has been told."""
        events = self.engine.events()
        self.bank.release()
        async with asyncio.timeout(30):
            async for event in events:
                if getattr(event, "kind", None) == "late_result":
                    break
            await self.engine._runtime.background.drain()

    @contextmanager
    def intercepting(self, around):
        """Pass the store's work through `around(name, run)`, where `run()` does it."""
        run = self.store.run

        def intercepted(conversation, synced, work, *args):
            return around(work.__name__.strip("_"), lambda: run(conversation, synced, work, *args))

        self.store.run = intercepted
        try:
            yield
        finally:
            del self.store.run

    @contextmanager
    def outage(self, *names, after_commit=False):
        """The store fails work of these names, or all work."""

        async def fail(name, run):
            if names and name not in names:
                return await run()
            if after_commit:
                await run()
            raise StoreError("down")

        with self.intercepting(fail), pytest.MonkeyPatch.context() as patch:
            if not names:
                patch.setattr(self.store, "submit", lambda *_: None)
            yield
