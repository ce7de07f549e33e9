"""What an adapter adds to its framework's own CPU time, with a scripted model in the process.

    python benchmarks/adapters.py [FRAMEWORK...]

Prints JSON, and exits 1 if a target is missed. Each ratio is the median over interleaved samples.
`own` is a toolrail tool, and `wrapped` the framework's tool inside the engine.
"""

import asyncio
import gc
import json
import statistics
import sys
import time

from peerbench.common import SMALL_RESULT, Call, Script, decode, expect, forecast, to_message

from toolrail import Engine, tool

TARGET = 1.10
ROUNDS = 21
SAMPLE_SECONDS = 0.04
READ = {"forecast": {"effect": "read"}}

CALLS = [
    Call(f"c{n}", "forecast", json.dumps({"city": "Lisbon", "days": n, "metric": True}))
    for n in range(8)
]
WORKLOADS = {"turn8": [CALLS], "loop5": [[call] for call in CALLS[:5]]}


def engines(wrapped: list) -> dict[str, Engine | None]:
    return {
        "alone": None,
        "own": Engine([tool(forecast, effect="read")]),
        "wrapped": Engine(wrapped),
    }


def openai_agents(turns):
    from agents import Agent, Runner, function_tool
    from peerbench.adapters.openai_agents import _replies, _Scripted

    from toolrail.adapters.openai_agents import ToolrailAgent, wrap

    def make(engine):
        script = Script()
        behaviour = "stop_on_first_tool" if len(turns) == 1 else "run_llm_again"
        options = {"name": "bench", "model": _Scripted(script), "tool_use_behavior": behaviour}
        if engine:
            agent = ToolrailAgent(engine=engine, **options)
        else:
            agent = Agent(tools=[function_tool(forecast)], **options)

        async def run():
            script.load(turns)
            return _replies([item.raw_item for item in (await Runner.run(agent, "go")).new_items])

        return run

    return make, wrap([function_tool(forecast)], **READ)


def _chat_model(script):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from peerbench.adapters.langgraph import _ai_message

    class Scripted(BaseChatModel):
        _llm_type = "scripted"

        def bind_tools(self, tools, **_):
            return self.bind(tools=[convert_to_openai_tool(each) for each in tools])

        def _generate(self, *_, **__):
            turns = script.turns
            message = _ai_message(to_message(turns.pop(0))) if turns else AIMessage("done")
            return ChatResult(generations=[ChatGeneration(message=message)])

        async def _agenerate(self, *_, **__):
            return self._generate()

    return Scripted()


def _graph_run(graph, script, turns):
    from peerbench.adapters.langgraph import _replies

    async def run():
        script.load(turns)
        return _replies((await graph.ainvoke({"messages": [("user", "go")]}))["messages"])

    return run


def langchain(turns):
    from langchain.agents import create_agent

    from toolrail.adapters.langchain import Toolrail, wrap

    def make(engine):
        script = Script()
        options = {"middleware": Toolrail(engine).middleware()} if engine else {"tools": [forecast]}
        return _graph_run(create_agent(_chat_model(script), **options), script, turns)

    return make, wrap([forecast], **READ)


def langgraph(turns):
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition
    from langgraph.runtime import Runtime
    from peerbench.adapters.langgraph import _ai_message, _replies

    from toolrail.adapters.langchain import Toolrail, wrap

    def make(engine):
        script, rail = Script(), engine and Toolrail(engine)
        model = _chat_model(script)
        model = rail.bind(model) if rail else model.bind_tools([forecast])
        node = rail.node if rail else ToolNode([forecast])

        async def node_alone():
            state = {"messages": [_ai_message(to_message(turns[0]))]}
            return _replies((await node.ainvoke(state, runtime=Runtime()))["messages"])

        async def ask(state):
            return {"messages": [await model.ainvoke(state["messages"])]}

        async def route(state):
            return tools_condition(state)

        graph = StateGraph(MessagesState).add_node("model", ask).add_node("tools", node)
        graph.add_edge(START, "model").add_edge("tools", "model")
        graph.add_conditional_edges("model", route)
        return node_alone if len(turns) == 1 else _graph_run(graph.compile(), script, turns)

    return make, wrap([forecast], **READ)


def pydantic_ai(turns):
    from peerbench.adapters.pydantic_ai import _agent, _replies
    from pydantic_ai import Agent

    from toolrail.adapters.pydantic_ai import Toolrail, wrap

    def make(engine):
        script = Script()
        agent = _agent([forecast], script)
        if engine:
            agent = Agent(agent.model, name="bench", capabilities=[Toolrail(engine)])

        async def one_turn():
            script.load(turns)
            async with agent.iter("go") as steps:
                async for node in steps:
                    if Agent.is_model_request_node(node) and not script.turns:
                        return _replies([node.request])
            return []

        async def run():
            script.load(turns)
            await agent.run("go")
            return script.seen

        return one_turn if len(turns) == 1 else run

    return make, wrap([forecast], **READ)


def llama_index(turns):
    from llama_index.core.agent.workflow import FunctionAgent
    from peerbench.adapters.llama_index import _llm

    from toolrail.adapters.llama_index import ToolrailAgent, wrap

    def make(engine):
        script = Script()
        options = {"llm": _llm(script), "streaming": False}
        if engine:
            agent = ToolrailAgent(engine=engine, **options)
        else:
            agent = FunctionAgent(tools=[forecast], **options)

        async def run():
            script.load(turns)
            await agent.run("go")
            return sorted(script.seen)

        return run

    return make, wrap([forecast], **READ)


FRAMEWORKS = {
    each.__name__: each for each in (openai_agents, langchain, langgraph, pydantic_ai, llama_index)
}


async def sample(run, repeats: int) -> float:
    start = time.process_time()
    for _ in range(repeats):
        await run()
    return (time.process_time() - start) / repeats


async def compare(framework, turns) -> dict[str, float]:
    make, wrapped = framework(turns)
    runs = {name: make(engine) for name, engine in engines(wrapped).items()}
    want = [(f"c{n}", {**SMALL_RESULT, "hours": n * 24}) for n in range(sum(map(len, turns)))]
    for run in runs.values():
        expect([(reply.id, decode(reply.text)) for reply in await run()], want)
    gc.collect()
    gc.freeze()  # so that no sample pays for a sweep of the frameworks' modules
    repeats = max(1, round(SAMPLE_SECONDS / await sample(runs["alone"], 2)))
    rounds = [{n: await sample(run, repeats) for n, run in runs.items()} for _ in range(ROUNDS)]
    figures = {"alone_ms": statistics.median(each["alone"] for each in rounds) * 1e3}
    for name in ("own", "wrapped"):
        figures[name] = statistics.median(each[name] / each["alone"] for each in rounds)
    return {name: round(figure, 2) for name, figure in figures.items()}


async def main(names: list[str]) -> str | None:
    if unknown := set(names) - FRAMEWORKS.keys():
        return f"There is no {', '.join(unknown)}. Choose from: {', '.join(FRAMEWORKS)}."
    figures = {
        f"{name} {workload}": await compare(FRAMEWORKS[name], turns)
        for name in names or FRAMEWORKS
        for workload, turns in WORKLOADS.items()
    }
    print(json.dumps(figures, indent=1))
    over = [name for name, each in figures.items() if max(each["own"], each["wrapped"]) > TARGET]
    return f"Over {TARGET} times the framework alone: {', '.join(over)}." if over else None


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1:])))
