"""Support-desk tasks, with what must be true of the shop and the answer afterwards."""

import sys
from pathlib import Path

from toolrail import Agent, Caller, Engine

ENDPOINTS = {
    "openai-chat": "openai",
    "openai-responses": "openai-responses",
    "anthropic": "anthropic",
    "text": "text:openai",
}
STREAMS = Path(__file__).parent / "streams"
INSTRUCTIONS = "You are a shop's support desk. Use the tools, then answer in one short sentence."


class Desk:
    def __init__(self, model, folder, monkeypatch):
        monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples" / "support_desk")
        from desk import desk_tools
        from shop import Shop

        del sys.modules["desk"], sys.modules["shop"]  # other tests have files of these names
        self.shop = Shop(folder / "shop.db")
        self.engine = Engine(desk_tools(self.shop, set()), store=f"sqlite:///{folder}/store.db")
        self.agent = Agent(self.engine, model, instructions=INSTRUCTIONS, max_rounds=4)
        self.session = self.engine.session("chat", Caller("c-17", {"refunds"}))

    async def ask(self, prompt):
        return await self.agent.run(prompt, self.session)


async def look_up(desk):
    result = await desk.ask("Look up order A-1001 and tell me its status.")
    assert [(each.name, each.ok) for each in result.results] == [("get_order", True)]
    assert (result.status, "shipped" in result.text) == ("answered", True)


async def cancel(desk):
    result = await desk.ask("Cancel order A-1003.")
    assert desk.shop.query("SELECT id FROM orders WHERE status = 'cancelled'") == [{"id": "A-1003"}]
    assert (result.status, "cancel" in result.text.lower()) == ("answered", True)


async def refund_with_approval(desk):
    paused = await desk.ask("Refund 389 for order A-1002.")
    assert (paused.status, desk.shop.query("SELECT * FROM refunds")) == ("paused", [])
    await desk.engine.approve(paused.pending[0].id, by="supervisor")
    result = await desk.agent.resume(desk.session)
    refunds = desk.shop.query("SELECT order_id, CAST(amount AS REAL) AS amount FROM refunds")
    assert refunds == [{"order_id": "A-1002", "amount": 389}]
    assert (result.status, "refund" in result.text.lower()) == ("answered", True)


async def follow_up(desk):
    await look_up(desk)
    result = await desk.ask("And order A-1002?")
    assert [each.arguments for each in result.results] == [{"order_id": "A-1002"}]
    assert "delivered" in result.text
