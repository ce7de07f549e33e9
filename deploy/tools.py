"""What `make cluster` and compose.yaml serve. Put your own tools in its place."""

import hashlib
import os
import socket

from toolrail import Context, Engine, check_job, run_plan, tool
from toolrail.policies import Handle, Once, RateLimit


def _this_process() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


@tool(effect="read", policies=[RateLimit(5, per=60)])
async def whereabouts() -> str:
    """Name the gateway that answers. All gateways together allow five calls a minute."""
    return _this_process()


@tool(effect="write", run="temporal", policies=[Once("{order_id}")])
def ship(order_id: str) -> dict[str, str]:
    """Pretend to ship an order, once."""
    return {"order_id": order_id, "worker": _this_process()}


@tool(effect="read", run="temporal", timeout=600, policies=[Handle(after=2)])
def stretch(text: str, rounds: int, ctx: Context) -> str:
    """Hash a text for some rounds, each of which takes a moment."""
    digest = text.encode()
    for done in range(rounds):
        ctx.progress("hashing", done, rounds)
        digest = hashlib.pbkdf2_hmac("sha256", digest, b"", 500_000)
    return digest.hex()


engine = Engine([whereabouts, ship, stretch, check_job, run_plan])
