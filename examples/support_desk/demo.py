"""Streams scripted model turns, faults included, through the real engine. It needs no key."""

import asyncio
import logging
import os
import shlex
import sys
import tempfile
from pathlib import Path

from desk import desk_tools
from shop import Shop

from toolrail import Caller, Engine, Turn, run_plan
from toolrail.cli import report
from toolrail.cli.recorded import show
from toolrail.cli.timeline import Timeline
from toolrail.testing import ScriptedTurn

TOKEN_SECONDS = 0.03
STORE = Path("toolrail-demo.db")
"""It outlives the demo, for the dashboard, and is made afresh by each run."""


class Demo:
    def __init__(self, shop: Shop, engine: Engine, timeline: Timeline) -> None:
        self.shop, self.engine, self.timeline = shop, engine, timeline
        self.session = engine.session("demo", caller=Caller("c-17", scopes={"refunds"}))

    async def model(
        self, script: ScriptedTurn, dialect="openai-chat", atomic=False, token_seconds=TOKEN_SECONDS
    ) -> Turn:
        async def stream():
            async for event in script.stream(dialect, delay=token_seconds):
                yield event
            self.timeline.say("(model)", f"its {dialect} stream ends")

        return await self.session.respond(stream(), atomic=atomic)

    def show(self, what: str, statement: str) -> None:
        rows = [" ".join(map(str, row.values())) for row in self.shop.query(statement)]
        self.timeline.say("(shop database)", f"{what}: {', '.join(rows)}")

    async def reads(self) -> str:
        self.timeline.heading("1. Reads start while the model is still writing, and overlap")
        await self.model(
            ScriptedTurn(
                ("track_parcel", {"order_id": "A-1001"}),
                ("get_order", "{'order_id': 'A-1001',}"),
                ("list_orders", '```json\n{"status": "OPEN"}\n```'),
            )
        )
        return "Order A-1001 is at the depot, 6 days late. It should reach you within 48 hours."

    async def faults(self) -> str:
        self.timeline.heading("2. Each bad call gets an answer that says what to do; none runs")
        await self.model(
            ScriptedTurn(
                ("get_ordr", {"order_id": "A-1001"}),
                ("list_orders", {"status": "shiped"}),
                ("refund", '{"order_id": "A-1001", "amount": 4'),
            ),
            "openai-responses",
        )
        self.timeline.heading("3. A tool's exception goes to the log, not to the model")
        await self.model(ScriptedTurn(("loyalty_points", {})), "gemini")
        return "I could not look that up."

    async def timeout(self) -> str:
        self.timeline.heading("4. A refund times out and the model tries again: one payment")
        for amount in ("49.90", "49.00", "49.90"):
            script = ScriptedTurn(("refund", {"order_id": "A-1001", "amount": amount}))
            await self.model(script, "anthropic")
        self.show("refunds paid", "SELECT order_id, amount FROM refunds")
        return "I have refunded 49.90 for order A-1001."

    async def approval(self) -> str:
        self.timeline.heading("5. A large refund waits for a person; resuming twice pays once")
        turn = await self.model(ScriptedTurn(("refund", {"order_id": "A-1002", "amount": 389})))
        await self.engine.approve(turn.pending[0].id, by="supervisor")
        self.timeline.say("(supervisor)", "approves")
        await self.session.resume()
        await self.session.resume()
        self.show("refunds paid", "SELECT order_id, amount FROM refunds")
        return "A supervisor has approved your refund of 389."

    async def rollback(self) -> str:
        self.timeline.heading("6. An exchange fails halfway, and is undone")
        turn = await self.model(
            ScriptedTurn(
                ("cancel_order", {"order_id": "A-1003"}), ("reserve_item", {"sku": "LAMP-BLUE"})
            ),
            atomic=True,
        )
        self.timeline.say("(note to the model)", turn.notes[0])
        self.show("order", "SELECT id, status FROM orders WHERE id = 'A-1003'")
        return "The blue lamp is out of stock, so your order stands."

    async def plan(self) -> str:
        self.timeline.heading("7. Dependent calls in one round; a failed branch stops only itself")
        steps = [
            {"id": "step_open", "tool": "list_orders", "args": {"status": "open"}},
            {"id": "step_order", "tool": "get_order", "args": {"order_id": "{step_open[0].id}"}},
            {"id": "step_old", "tool": "get_order", "args": {"order_id": "A-0007"}},
            {"id": "step_parcel", "tool": "track_parcel", "args": {"order_id": "{step_old.id}"}},
        ]
        turn = await self.model(ScriptedTurn(("run_plan", {"steps": steps})), token_seconds=0.005)
        for id, step in turn.results[0].value.items():
            self.timeline.say(f"({id})", step.get("code", "ok"))
        return "Order A-1003 is open, for 35.00. I found no order A-0007."

    async def waiting(self) -> str:
        self.timeline.heading("8. A refund of ten times the price waits for you, in the dashboard")
        await self.model(ScriptedTurn(("refund", {"order_id": "A-1003", "amount": 350})))
        return "I have asked a supervisor."


async def main(folder: Path) -> None:
    logging.basicConfig(filename=folder / "desk.log")
    shop = Shop(folder / "shop.db")
    for ending in ("", "-wal", "-shm"):
        Path(f"{STORE}{ending}").unlink(missing_ok=True)
    store = f"sqlite:///{STORE}"
    engine = Engine([*desk_tools(shop, {"A-1001"}), run_plan], store=store)
    async with engine, Timeline(engine) as timeline:
        demo = Demo(shop, engine, timeline)
        for scene, request in (
            (demo.reads, "Where is my kettle?"),
            (demo.faults, "What has been shipped, and how many points do I have?"),
            (demo.timeout, "The kettle is late. I want my money back."),
            (demo.approval, "Refund the mixer too."),
            (demo.rollback, "Swap my red lamp for a blue one."),
            (demo.plan, "What is still open, and where is order A-0007?"),
            (demo.waiting, "Refund the lamp, then."),
        ):
            with demo.session.trace(request) as run:
                run.end(await scene())
    logging.shutdown()
    print(f"\nWhat was recorded (toolrail report --store {store})\n")
    show(report.lines(engine.records.overview()))
    command = os.path.relpath(Path(sys.executable).with_name("toolrail"))
    print("\nTo see every call, and decide the last refund:")
    print(f"  {shlex.quote(command)} dashboard --store {store}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
