"""What the gateways and workers of the fault run serve."""

import asyncio
import os

from payments.bank import Bank
from toolrail import Context, Engine, run_plan, tool
from toolrail.policies import Breaker, RateLimit

WINDOW_SECONDS = 0.01
"""On either side of the payment, for faults to fall in."""

bank = Bank(int(os.environ["BANK_PORT"]))
bank.account = os.environ["BANK_ACCOUNT"]


async def _pay(order: str, ctx: Context) -> int:
    """Pay for an order."""
    await asyncio.sleep(WINDOW_SECONDS)
    receipt = await bank.send("pay", order=order, key=ctx.idempotency_key)
    await asyncio.sleep(WINDOW_SECONDS)
    return receipt


timeout = float(os.environ.get("PAY_TIMEOUT", 30))
pay = tool(_pay, name="pay", effect="write", timeout=timeout, run="temporal")
pay_here = tool(_pay, name="pay_here", effect="write", timeout=timeout)
engine = Engine(
    [pay, pay_here, run_plan], policies=[RateLimit(10_000, per=1), Breaker(failures=50, reset=1)]
)
