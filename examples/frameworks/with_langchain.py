"""A refund in LangChain: asked for twice, approved once, paid once."""

import asyncio

from langchain.agents import create_agent
from langchain.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from toolrail import Caller, Engine
from toolrail.adapters.langchain import Toolrail, wrap
from toolrail.policies import Approval
from toolrail.testing import LoopbackProvider, ScriptedTurn


@tool
async def refund(order: str, amount: int) -> str:
    """Pay an order back."""
    print(f"Paid {amount} for {order}.")
    return "refunded"


async def main(url: str) -> None:
    model = ChatOpenAI(model="gpt-4o", base_url=url, api_key="none")
    engine = Engine(wrap([refund], refund={"scopes": "refunds", "policies": [Approval()]}))
    middleware = Toolrail(engine).middleware()
    agent = create_agent(model, middleware=middleware, checkpointer=InMemorySaver())

    thread, user = {"configurable": {"thread_id": "chat-42"}}, Caller("u1", {"refunds"})
    state = await agent.ainvoke({"messages": [("user", "Refund A1.")]}, thread, context=user)
    while "__interrupt__" in state:
        state = await agent.ainvoke(Command(resume=True), thread, context=user)
    print(state["messages"][-1].text)


call = ("refund", {"order": "A1", "amount": 40})
with LoopbackProvider(ScriptedTurn(call, call), "A1 is refunded.") as provider:  # for a model
    asyncio.run(main(provider.base_url()))
