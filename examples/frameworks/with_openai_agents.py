"""A refund in the OpenAI Agents SDK: asked for twice, approved once, paid once."""

import asyncio

from agents import OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

from toolrail import Caller, Engine
from toolrail.adapters.openai_agents import ToolrailAgent, wrap
from toolrail.policies import Approval
from toolrail.testing import LoopbackProvider, ScriptedTurn


@function_tool
async def refund(order: str, amount: int) -> str:
    """Pay an order back."""
    print(f"Paid {amount} for {order}.")
    return "refunded"


async def main(url: str) -> None:
    model = OpenAIChatCompletionsModel("gpt-4o", AsyncOpenAI(base_url=url, api_key="none"))
    engine = Engine(wrap([refund], refund={"scopes": "refunds", "policies": [Approval()]}))
    agent = ToolrailAgent("support", model=model, engine=engine)

    result = await Runner.run(agent, "Refund A1.", context=Caller("u1", {"refunds"}))
    state = result.to_state()
    for call in result.interruptions:
        state.approve(call)
    print((await Runner.run(agent, state)).final_output)


set_tracing_disabled(True)
call = ("refund", {"order": "A1", "amount": 40})
with LoopbackProvider(ScriptedTurn(call, call), "A1 is refunded.") as provider:  # for a model
    asyncio.run(main(provider.base_url()))
