import asyncio
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel

from tests.plans.shop import in_turn
from tests.support import cancel, code, said, until
from toolrail import Caller, Engine, Limits, run_code, tool
from toolrail.policies import Shape


@pytest.fixture
async def engine(shop):
    limits = Limits(code_memory=20_000_000, code_calls=20, code_output=10_000)
    async with shop.engine(limits=limits) as engine:
        yield engine


def program(text):
    return "run_code", {"code": text}


async def test_tools_are_async_functions_and_the_last_expression_is_the_value(engine):
    text = "plus = add\nn = await plus(1, b=2)\nprint('so far', n)\n{'n': await add(a=n, b=4)}"
    result = await engine.call(*program(text))
    assert result.value == {"n": 7}
    assert "so far 3" in result.content


async def test_gather_overlaps_reads_and_keeps_writes_in_order(engine, shop):
    first = shop.hold("first")
    text = (
        "import asyncio\nawait asyncio.gather("
        "echo(1, 'first'), echo(2, 'second'), pay(order='A'), pay(order='B'), echo(3, 'last'))"
    )
    running = asyncio.create_task(engine.call(*program(text)))
    await until(lambda: len(shop.log) == 2)
    first.set()
    assert (await running).value == [1, 2, "paid 1 for A", "paid 1 for B", 3]
    assert shop.log == ["first", "second", "pay A", "pay B", "last"]


async def test_a_failed_call_can_be_caught(engine):
    text = "try:\n    await broken()\nexcept RuntimeError as error:\n    said = str(error)\nsaid"
    assert "It is broken." in (await engine.call(*program(text))).value


async def test_an_error_gives_its_line_and_the_writes_so_far(engine):
    result = await engine.call(*program("await pay(order='A')\nn = 0\n1 / n"))
    assert code(result) == "failed"
    assert "line 3" in result.content
    assert "ZeroDivisionError" in result.content
    assert 'already happened: pay({"order":"A"})' in result.content
    assert "line 2" in (await engine.call(*program("x = 1\ndef (:"))).content


@pytest.mark.parametrize("awaited", ["broken()", "asyncio.gather(echo(), broken())"])
async def test_a_failed_call_gives_the_line_that_awaited_it(engine, awaited):
    text = f"import asyncio\nnote = '{'é' * 40}'\nawait {awaited}\nx = 1\ny = 2"
    assert "at line 3." in (await engine.call(*program(text))).content


async def test_code_can_sleep_within_its_limit(engine):
    text = (
        "import asyncio\nawait asyncio.sleep(0)\nawait asyncio.gather(asyncio.sleep(0, 1), echo(2))"
    )
    assert (await engine.call(*program(text))).value == [1, 2]
    assert code(await engine.call(*program("import time\ntime.sleep(11)"))) == "timeout"


async def test_endless_printing_and_a_cancelled_sleep_do_not_wait_for_the_time_limit(shop):
    async with shop.engine(limits=Limits(code_seconds=3600, code_output=10_000)) as engine:
        text = "while True:\n    try:\n        print('x')\n    except BaseException:\n        pass"
        assert "printed over 10,000" in (await engine.call(*program(text))).content
        text = "import time\nawait echo()\ntime.sleep(3000)"
        running = asyncio.create_task(engine.call(*program(text)))
        await until(lambda: shop.log)
        await cancel(running)
        assert (await engine.call(*program("1 + 1"))).value == 2


async def test_the_arguments_of_all_its_calls_are_bounded_together(shop):
    text = "import asyncio\nawait asyncio.gather(*[echo('x' * 1000) for _ in range(50)])"
    async with shop.engine(limits=Limits(turn_bytes=10_000)) as engine:
        assert (code(await engine.call(*program(text))), shop.log) == ("too_large", [])


async def test_an_unknown_outcome_is_told_even_if_the_code_swallows_it(engine):
    result = await engine.call(
        *program("try:\n    await pay(order='lost')\nexcept Exception:\n    pass")
    )
    assert result.ok
    assert 'may have happened: pay({"order":"lost"})' in result.notes[0]


@pytest.mark.parametrize(
    "text",
    ["pay(order='A')\n1", "paying = pay(order='A')\nif await echo(False):\n    await paying"],
)
async def test_a_call_that_is_not_awaited_does_not_run(engine, shop, text):
    result = await engine.call(*program(text))
    assert (code(result), shop.paid) == ("failed", [])
    assert "did not await pay" in result.content


async def test_a_call_that_needs_approval_is_refused(engine, shop):
    turn = await engine.session().respond(
        said(program("await pay(order='A', amount=500)"), ("pay", {"order": "A", "amount": 500}))
    )
    assert "Call this tool directly" in turn.results[0].content
    assert [pending.id for pending in await engine.approvals()] == [turn.pending[0].id]
    assert (code(turn.results[1]), shop.paid) == ("pending_approval", [])


@pytest.mark.parametrize(
    "text",
    [
        "open('secret.txt').read()",
        "import os\nos.environ['HOME']",
        "import os\nos.getenv('HOME')",
        "import socket",
        "import subprocess",
        "import pathlib\nlist(pathlib.Path('.').iterdir())",
        "await audit()",
        "await run_plan(steps=[])",
        "await run_code(code='1')",
    ],
)
async def test_nothing_outside_is_within_reach(engine, shop, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("secret.txt").write_text("secret")
    assert (code(await engine.call(*program(text))), shop.log) == ("failed", [])


async def test_code_runs_as_its_caller_and_sees_no_hidden_field(engine):
    assert (await engine.call(*program("await audit()"), Caller("root", {"admin"}))).ok
    assert (await engine.call(*program("await customer()"))).value == {"name": "Kari"}


@pytest.mark.parametrize(
    "text",
    [
        "hog = []\nwhile True:\n    hog.append('x' * 100_000)",
        "for _ in range(100):\n    print('x' * 1000)",
        "'x' * 20_000",
        "a = [1]\nfor _ in range(60):\n    a = [a, a]\na",
        "a = [1]\nfor _ in range(60):\n    a = [a, a]\nawait echo(a)",
        "while True:\n    await add(1, 1)",
    ],
)
async def test_limits_on_memory_output_and_calls(engine, text):
    assert code(await engine.call(*program(text))) == "too_large"
    assert (await engine.call(*program("1 + 1"))).value == 2


async def test_cancelling_the_code_cancels_its_reads_and_its_computing(engine, shop):
    shop.hold("slow")
    before = asyncio.all_tasks()
    for text in ("await echo(tag='slow')", "await echo(tag='quick')\nwhile True:\n    pass"):
        shop.log.clear()
        running = asyncio.create_task(engine.call(*program(text)))
        await until(lambda: shop.log)
        await cancel(running)
        assert asyncio.all_tasks() == before


async def test_code_that_has_written_is_not_run_again(shop, store_url):
    response = said(program("orders = await unpaid()\nawait pay(order=orders[0])"))
    async with shop.engine(store_url) as engine:
        first, again = [(await engine.session("s").respond(response)).results[0] for _ in range(2)]
    assert (again.value, again.replayed, shop.paid) == (first.value, True, ["A"])


async def test_interrupted_code_says_what_it_had_written(engine, shop):
    shop.hold("slow")
    session = engine.session()
    text = "await pay(order='A')\nawait echo(tag='slow')\nawait pay(order='B')"
    running = asyncio.create_task(in_turn(session, program(text)))
    await until(lambda: "slow" in shop.log)
    await cancel(running)
    [result] = (await session.resume()).results
    assert (code(result), shop.paid) == ("cancelled", ["A"])
    assert 'already happened: pay({"order":"A"})' in result.content


def test_the_description_has_stubs_of_the_callers_tools():
    class Order(BaseModel):
        id: str
        lines: list[int]
        card: str

    @tool(effect="read", name="shop.get-order", policies=[Shape(hidden=["card"])])
    async def get_order(id: str, full: bool = False) -> Order: ...

    secret = tool(lambda: None, name="secret", scopes={"admin"})
    engine = Engine([get_order, secret, run_code])
    description = engine.session().schemas("anthropic")[-1]["description"]
    assert description.endswith(
        "async def shop_get_order(*, id: str, full: bool = ...) -> "
        "TypedDict[{'id': str, 'lines': list[int]}]: ..."
    )


EXITS = """
import asyncio
from toolrail import Engine, Limits, run_code

async def main():
    engine = Engine([run_code], limits=Limits(code_seconds=0.2))
    print((await engine.call("run_code", {"code": "while True:\\n    pass"})).error.code)
    engine = Engine([run_code])
    for code in ("x = ['x' * 10**6 + str(n) for n in range(10**5)]", "1"):
        result = await engine.call("run_code", {"code": code})
        print(result.value or result.error.code)

asyncio.run(main())
"""


def test_an_endless_loop_and_a_memory_hog_leave_the_process_well():
    done = subprocess.run([sys.executable, "-c", EXITS], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split(), done.stderr) == (
        0,
        ["timeout", "too_large", "1"],
        "",
    )
