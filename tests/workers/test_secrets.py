"""Temporal keeps what it carries, readable, so no secret may pass through it."""

import pytest
from pydantic import SecretStr

from tests.support import code, said
from toolrail import Context, tool
from toolrail.policies import Retry, Secret, Shape

SECRET = "s3cr3t"


def marked(pin: str) -> str:
    return f"opened by {pin}"


def typed(pin: SecretStr) -> None: ...


def named(password: str) -> None: ...


def hiding() -> dict:
    return {"pin": SECRET}


def remembering(ctx: Context) -> None:
    ctx.remember("pin", SECRET, private=True)


def raising() -> None:
    raise KeyError(f"postgresql://app:{SECRET}@db")


def lent(ctx: Context) -> None:
    ctx.resource("pool")


@pytest.mark.parametrize(
    ("function", "policies", "arguments", "ending"),
    [
        (marked, [Secret("pin")], {"pin": SECRET}, "ok"),
        (typed, [], {"pin": SECRET}, "ok"),
        (named, [], {"password": SECRET}, "ok"),
        (hiding, [Shape(hidden=["pin"])], {}, "ok"),
        (remembering, [], {}, "ok"),
        (raising, [], {}, "failed"),
        (lent, [], {}, "failed"),
    ],
)
async def test_temporal_never_holds_a_secret(crew, function, policies, arguments, ending):
    from toolrail.runners.temporal.outgoing import outgoing

    ids = []

    async def note(call, proceed):
        result = await proceed(call)
        ids.append(outgoing(call).activity)
        return result

    act = tool(function, name="act", effect="read", run="temporal", timeout=60, policies=policies)
    await crew.worker(act, resources={"pool": raising} if function is lent else None)
    session = crew.engine(act, policies=[note, Retry(attempts=1)]).session()
    assert code((await session.respond(said(("act", arguments)))).results[0]) == ending
    handle = crew.client.get_activity_handle(ids[0])
    kept = await handle.describe(include_input=True, include_outcome=True)
    sides = str(kept.raw_input), str(kept.raw_outcome)
    assert all("body" in side or "parcel_" in side for side in sides)
    assert SECRET not in str(sides)
