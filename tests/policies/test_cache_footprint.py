import gc

from toolrail import Engine, tool
from toolrail.policies import Cache


async def test_a_cached_answer_leaves_the_collector_few_objects_to_walk():
    @tool(effect="read", policies=[Cache(60)])
    async def price(n: int) -> dict:
        return {"tiers": [n]}

    async def objects_after(numbers):
        for n in numbers:
            assert (await engine.call("price", {"n": n})).ok
        gc.collect()
        return len(gc.get_objects())

    async with Engine([price]) as engine:
        before = await objects_after(range(10))
        assert await objects_after(range(10, 1010)) - before < 5000
