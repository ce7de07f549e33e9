"""A refund in LlamaIndex: asked for twice, approved once, paid once."""

import asyncio

from llama_index.core.workflow import HumanResponseEvent
from llama_index.llms.openai import OpenAI

from toolrail import Caller, Engine
from toolrail.adapters.llama_index import ApprovalNeeded, ToolrailAgent, wrap
from toolrail.policies import Approval
from toolrail.testing import LoopbackProvider, ScriptedTurn


async def refund(order: str, amount: int) -> str:
    """Pay an order back."""
    print(f"Paid {amount} for {order}.")
    return "refunded"


async def main(url: str) -> None:
    llm = OpenAI("gpt-4o", api_base=url, api_key="none")
    engine = Engine(wrap([refund], refund={"scopes": "refunds", "policies": [Approval()]}))
    agent = ToolrailAgent(llm=llm, engine=engine, caller=Caller("u1", {"refunds"}))

    handler = agent.run("Refund A1.")
    async for event in handler.stream_events():
        if isinstance(event, ApprovalNeeded):
            handler.ctx.send_event(HumanResponseEvent(approval_id=event.approval_id, approved=True))
    print(await handler)


call = ("refund", {"order": "A1", "amount": 40})
with LoopbackProvider(ScriptedTurn(call, call), "A1 is refunded.") as provider:  # for a model
    asyncio.run(main(provider.base_url()))
