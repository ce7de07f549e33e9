"""Tools, and a known mix of calls to them."""

from tests.observe.watching import echo, weather
from toolrail import Tool, ToolError, tool
from toolrail.observe.tally import RUNS
from toolrail.policies import Breaker, Retry, Secret

PIN = "pin-73914-xq"
INVENTED = "made_up_name"
ODD_FIELD = 'a b,c=d"e\\\nf é\\'


@tool(effect="read", policies=[Secret("pin")])
async def balance(pin: str):
    raise ToolError(f"{pin} is wrong.")


@tool(effect="read", policies=[Retry(attempts=1), Breaker(failures=2, reset=600)])
async def stock(is_up: bool = False):
    if not is_up:
        raise ConnectionError
    return 4


odd = Tool.from_schema(
    echo,
    name="odd",
    description="Has an awkward argument.",
    parameters={"type": "object", "properties": {ODD_FIELD: {"type": "integer"}}},
    effect="pure",
    version="1.2.0",
)
TOOLS = [weather, balance, stock, odd]
CALLS = {"weather": 5, "balance": 1, "stock": 3, "odd": 1, "(unknown)": 2}


async def use(engine):
    for _ in range(3):
        await engine.call("weather", {"city": "Oslo"})
    await engine.call("weather", '{"city": "Oslo",}')
    await engine.call("weather", {"city": "Oslo", "days": "many", INVENTED: 1})
    await engine.call("balance", {"pin": PIN})
    for _ in range(3):
        await engine.call("stock")
    await engine.call("odd", {ODD_FIELD: "text"})
    for number in range(2):
        await engine.call(f"{INVENTED}_{number}")


def dropped(engine):
    totals = engine.observer.totals()
    return totals[RUNS]["dropped"] if RUNS in totals else 0
