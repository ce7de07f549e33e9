"""A refund in a plain LangGraph graph: asked for twice, approved once, paid once."""

import asyncio

from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command

from toolrail import Caller, Engine
from toolrail.adapters.langchain import Toolrail, wrap
from toolrail.policies import Approval
from toolrail.testing import LoopbackProvider, ScriptedTurn


async def refund(order: str, amount: int) -> str:
    """Pay an order back."""
    print(f"Paid {amount} for {order}.")
    return "refunded"


async def main(url: str) -> None:
    model = ChatOpenAI(model="gpt-4o", base_url=url, api_key="none")
    engine = Engine(wrap([refund], refund={"scopes": "refunds", "policies": [Approval()]}))
    rail = Toolrail(engine, caller=Caller("u1", {"refunds"}))
    bound = rail.bind(model)

    async def ask(state: MessagesState) -> dict:
        return {"messages": [await bound.ainvoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_node("model", ask).add_node("tools", rail.node)
    builder.add_edge(START, "model").add_edge("tools", "model")
    graph = builder.add_conditional_edges("model", tools_condition).compile(InMemorySaver())

    thread = {"configurable": {"thread_id": "chat-42"}}
    await graph.ainvoke({"messages": [("user", "Refund A1.")]}, thread)
    print((await graph.ainvoke(Command(resume=True), thread))["messages"][-1].text)


call = ("refund", {"order": "A1", "amount": 40})
with LoopbackProvider(ScriptedTurn(call, call), "A1 is refunded.") as provider:  # for a model
    asyncio.run(main(provider.base_url()))
