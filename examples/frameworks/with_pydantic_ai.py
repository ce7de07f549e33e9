"""A refund in pydantic-ai: asked for twice, approved once, paid once."""

import asyncio

from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from toolrail import Caller, Engine
from toolrail.adapters.pydantic_ai import Toolrail, wrap
from toolrail.policies import Approval
from toolrail.testing import LoopbackProvider, ScriptedTurn


async def refund(order: str, amount: int) -> str:
    """Pay an order back."""
    print(f"Paid {amount} for {order}.")
    return "refunded"


async def main(url: str) -> None:
    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=url, api_key="none"))
    engine = Engine(wrap([refund], refund={"scopes": "refunds", "policies": [Approval()]}))
    agent = Agent(model, capabilities=[Toolrail(engine)], output_type=[str, DeferredToolRequests])

    user = Caller("u1", {"refunds"})
    result = await agent.run("Refund A1.", deps=user)
    while isinstance(result.output, DeferredToolRequests):
        history, answers = result.all_messages(), result.output.build_results(approve_all=True)
        result = await agent.run(message_history=history, deferred_tool_results=answers, deps=user)
    print(result.output)


call = ("refund", {"order": "A1", "amount": 40})
with LoopbackProvider(ScriptedTurn(call, call), "A1 is refunded.") as provider:  # for a model
    asyncio.run(main(provider.base_url()))
