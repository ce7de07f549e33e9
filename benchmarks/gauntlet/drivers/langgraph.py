from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt

from benchmarks.gauntlet.drivers import langchain, may_use
from benchmarks.gauntlet.shop import NEEDS_APPROVAL


class App(langchain.App):
    DISTRIBUTIONS = ("langgraph",)

    def build(self):
        async def ask(state, runtime):
            if self.rail:
                model = self.rail.bind(self.model)
            else:
                tools = [f for f in self.functions if may_use(runtime.context, f.__name__)]
                model = self.model.bind_tools(tools)
            return {"messages": [await model.ainvoke(state["messages"])]}

        tools = self.rail.node if self.rail else ToolNode(self.functions, awrap_tool_call=_gate)
        graph = StateGraph(MessagesState).add_node("model", ask).add_node("tools", tools)
        graph.add_edge(START, "model").add_edge("tools", "model")
        graph.add_conditional_edges("model", tools_condition)
        return graph.compile(checkpointer=InMemorySaver())

    def decision(self, approved):
        return approved


async def _gate(request, handler):
    name = request.tool_call["name"]
    if name in NEEDS_APPROVAL and not interrupt({"name": name}):
        raise PermissionError("It was rejected.")
    return await handler(request)
