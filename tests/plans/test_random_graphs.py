"""Any plan gives what running its steps one by one would give."""

import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.plans.shop import in_turn, outcome, plan, step
from toolrail import Engine, ToolError, run_plan, tool


class World:
    """A read sees every write before it and none after, or its value differs."""

    def __init__(self):
        self.writes = []

    def act(self, kind, name, inputs, fails):
        if fails:
            raise ToolError("No.")
        if kind == "write":
            self.writes.append(name)
        return (name * 31 + sum(inputs) * 7 + sum(self.writes) + len(self.writes)) % 1009

    def tool(self, kind):
        async def run(name: int, inputs: list[int], fails: bool, delay: int, item: int = 0) -> int:
            for _ in range(delay):
                await asyncio.sleep(0)
            return self.act(kind, name + item, inputs, fails)

        return tool(run, name=kind, effect=kind)


@st.composite
def graphs(draw):
    nodes = []
    for name in range(draw(st.integers(1, 14))):
        scalars = [node["name"] for node in nodes if node["items"] is None]
        earlier = st.sampled_from(scalars) if scalars else st.nothing()
        nodes.append(
            {
                "name": name,
                "kind": draw(st.sampled_from(["read", "read", "write"])),
                "inputs": draw(st.lists(earlier, max_size=3)) if scalars else [],
                "fails": draw(st.integers(0, 5)) == 0,
                "delay": draw(st.integers(0, 6)),
                "items": draw(st.sampled_from([None, None, None, [100, 200, 300]])),
                "when": draw(st.none() | st.none() | earlier),
            }
        )
    return nodes


def one_by_one(nodes):
    world, results = World(), {}
    for node in nodes:
        needed = [*node["inputs"], *([] if node["when"] is None else [node["when"]])]
        codes = {results[n] for n in needed if isinstance(results[n], str)}
        if codes:
            result = "skipped" if codes == {"skipped"} else "dependency_failed"
        elif node["when"] is not None and results[node["when"]] >= 600:
            result = [] if node["items"] else "skipped"
        elif node["fails"]:
            result = "failed"
        else:
            inputs = [results[n] for n in node["inputs"]]
            values = [
                world.act(node["kind"], node["name"] + i, inputs, False)
                for i in node["items"] or [0]
            ]
            result = values if node["items"] else values[0]
        results[node["name"]] = result
    return {str(name): result for name, result in results.items()}, world.writes


def as_step(node):
    return step(
        node["name"],
        node["kind"],
        for_each=node["items"],
        when=node["when"] is not None
        and {"value": f"{{step_{node['when']}}}", "op": "<", "to": 600},
        name=node["name"],
        inputs=[f"{{step_{n}}}" for n in node["inputs"]],
        fails=node["fails"],
        delay=node["delay"],
        item="{item}" if node["items"] else 0,
    )


async def run(steps, in_session):
    world = World()
    async with Engine([world.tool("read"), world.tool("write"), run_plan]) as engine:
        call = plan(*steps)
        result = await (in_turn(engine.session(), call) if in_session else engine.call(*call))
    return outcome(result), world.writes


@settings(max_examples=200, deadline=None, derandomize=True)
@given(graphs(), st.booleans())
def test_a_plan_matches_a_one_by_one_run(nodes, in_session):
    assert asyncio.run(run(map(as_step, nodes), in_session)) == one_by_one(nodes)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(graphs(), st.randoms(use_true_random=False))
def test_reads_may_be_listed_in_any_order(nodes, random):
    nodes = [node | {"kind": "read"} for node in nodes]
    steps = [as_step(node) for node in random.sample(nodes, len(nodes))]
    assert asyncio.run(run(steps, False)) == one_by_one(nodes)
