"""What the clients of `test_clients` are served."""

import asyncio
from datetime import datetime

from pydantic import BaseModel

from toolrail import Context, Engine, ToolError, tool


class Order(BaseModel):
    id: str
    at: datetime
    lines: list[str]


@tool(effect="read")
async def get_order(id: str, ctx: Context, lines: int = 1) -> Order:
    """Look up an order."""
    if id == "lost":
        raise ToolError("There is no such order.")
    ctx.progress("Looking", 1, 2)
    await asyncio.sleep(0.05)  # some clients miss a report that comes with the result
    return Order(id=id, at=datetime(2027, 1, 1), lines=["tea"] * lines)


@tool(effect="write", scopes={"refunds"})
def refund(id: str) -> bytes:
    """Pay an order back, and give a picture of the receipt."""
    return b"\x89PNG\r\n\x1a\n"


engine = Engine([get_order, refund])
