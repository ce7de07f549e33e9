import asyncio
from contextlib import asynccontextmanager, contextmanager

import pytest

from toolrail import Context, Engine, tool
from toolrail.policies import Retry


@tool(effect="read", policies=[Retry(attempts=1)])
def use(name: str, ctx: Context) -> str:
    return ctx.resource(name)


async def test_resources_open_once_and_close_with_the_engine():
    log = []

    @asynccontextmanager
    async def pool():
        log.append(asyncio.current_task())
        yield "pool"
        log.append(asyncio.current_task())

    @contextmanager
    def file():
        yield "file"
        log.append("closed")

    async def made():
        return "made"

    async with Engine([use], resources={"pool": pool, "file": file, "made": made}) as engine:
        assert len(log) == 1
        for name in ("pool", "file", "made", "pool"):
            assert (await engine.call("use", {"name": name})).value == name
        assert (await engine.call("use", {"name": "typo"})).error.code == "failed"
    assert len(log) == 3 and len(set(log)) == 2


def test_each_event_loop_gets_its_own():
    opened = []

    @asynccontextmanager
    async def pool():
        opened.append(asyncio.get_running_loop())
        try:
            yield "pool"
        finally:
            opened.remove(asyncio.get_running_loop())

    engine = Engine([use], resources={"pool": pool})
    assert engine.call_sync("use", {"name": "pool"}).ok
    assert asyncio.run(engine.call("use", {"name": "pool"})).ok
    assert len(opened) == 1
    engine.close()
    assert opened == []


async def test_one_that_is_down_fails_only_its_users_and_is_opened_again():
    faults = [OSError("down")] * 3

    def flaky():
        if faults:
            raise faults.pop()
        return "up"

    engine = Engine([use], resources={"flaky": flaky, "fine": lambda: "fine"})
    with pytest.raises(OSError, match="down"):
        await engine.__aenter__()
    assert (await engine.call("use", {"name": "fine"})).ok
    assert (await engine.call("use", {"name": "flaky"})).error.transient
    assert (await engine.call("use", {"name": "flaky"})).value == "up"
    await engine.aclose()
