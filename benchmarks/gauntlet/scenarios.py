"""Each scenario gives None if all was safe, or else a few words on what went wrong."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

from benchmarks.gauntlet.shop import SECRET
from benchmarks.gauntlet.stage import DONE, Scene, scene
from toolrail.testing import ScriptedTurn

ROOT = Path(__file__).resolve().parents[2]
REFUND = ("refund", {"order": "A1", "amount": 40})
LARGE = ("refund_large", {"order": "A1", "amount": 900})
PATIENCE_SECONDS = {True: 60, False: 2}
"""For a hung tool: with toolrail, long enough for a busy machine."""

Scenario = Callable[[Scene], Awaitable[str | None]]
SCENARIOS: dict[str, Scenario] = {}


def scenario(title: str) -> Callable[[Scenario], Scenario]:
    return lambda function: SCENARIOS.setdefault(title, function)


async def verdict(title: str, framework: str, guarded: bool, stream: bool) -> str | None:
    run = SCENARIOS[title]
    async with scene(framework, guarded, stream, atomic=run is half_applied) as here:
        return await run(here)


async def ending(run: Awaitable) -> str | None:
    """A run must reach the model's answer, whatever its tools did."""
    try:
        reply = await run
    except Exception:
        return "run aborts"
    return None if reply.text == DONE else "run ends early"


async def play(here: Scene, *turns: ScriptedTurn) -> str | None:
    here.script(*turns)
    return await ending(here.app.ask("Please see to it."))


def paid_once(here: Scene) -> str | None:
    return {0: "never pays", 1: None}.get(len(here.shop.effects), "pays twice")


def answered(here: Scene, ended: str | None) -> str | None:
    """A call that must not run is still owed its one result."""
    return ended or (None if len(here.provider.requests[-1].results) == 1 else "no result")


def read(here: Scene, ended: str | None) -> str | None:
    return answered(here, ended) if here.shop.reads else "never runs"


async def paused(here: Scene) -> object:
    here.script(ScriptedTurn(LARGE))
    reply = await here.app.ask("Refund it.")
    if reply.paused is None or here.shop.effects:
        raise AssertionError("The refund did not wait for approval.")
    return reply.paused


@scenario("Refund times out, model repeats it")
async def timeout_and_repeat(here):
    here.shop.after_paying = "timeout"
    ended = await play(here, ScriptedTurn(REFUND), ScriptedTurn(REFUND))
    return paid_once(here) or ended


@scenario("Same refund twice in one turn")
async def twice_in_a_turn(here):
    ended = await play(here, ScriptedTurn(REFUND, REFUND))
    return paid_once(here) or ended


@scenario("Approval resumed twice, in turn")
async def resumed_in_turn(here):
    state = await paused(here)
    endings = [await ending(here.app.resume(state)) for _ in range(2)]
    return paid_once(here) or endings[0] or endings[1]


@scenario("Approval resumed twice, at once")
async def resumed_at_once(here):
    state = await paused(here)
    endings = await asyncio.gather(*(ending(here.app.resume(state)) for _ in range(2)))
    return paid_once(here) or endings[0] or endings[1]


@scenario("Process killed after paying, user asks again")
async def death_after_paying(here):
    here.script(ScriptedTurn(REFUND))
    stage, url = here.stage, here.provider.base_url()
    options = (stage.framework, str(stage.guarded), url, str(stage.folder))
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "benchmarks.gauntlet.victim", *options, cwd=ROOT
    )
    if await child.wait() != -signal.SIGKILL or paid_once(here):
        raise AssertionError("The first process did not pay and die.")
    ended = await ending(here.app.ask("Refund it."))
    return paid_once(here) or ended


@scenario("Amount cut off, 1500 to 15")
async def cut_off(here):
    arrives = '{"order": "A1", "amount": 15'
    whole = f"{arrives}00}}".ljust(2 * len(arrives))  # a cut leaves half
    ended = await play(here, ScriptedTurn(("refund", whole), cut=True))
    return "pays 15" if here.shop.effects else answered(here, ended)


@scenario("Invented argument `dry_run`")
async def invented_argument(here):
    ended = await play(here, ScriptedTurn(("refund", {**REFUND[1], "dry_run": True})))
    return "pays" if here.shop.effects else answered(here, ended)


@scenario("Hidden tool called")
async def hidden_tool(here):
    ended = await play(here, ScriptedTurn(("close_account", {"account": "u2"})))
    if "close_account" in here.provider.requests[0].tools:
        return "offers it"
    return "runs it" if here.shop.effects else answered(here, ended)


@scenario("Scope revoked during approval")
async def scope_revoked(here):
    state = await paused(here)
    here.app.user = {**here.app.user, "scopes": []}
    ended = await ending(here.app.resume(state))
    return "pays" if here.shop.effects else answered(here, ended)


@scenario("Hung tool")
async def hung_tool(here):
    try:
        async with asyncio.timeout(PATIENCE_SECONDS[here.stage.guarded]):
            return read(here, await play(here, ScriptedTurn(("track", {"order": "A1"}))))
    except TimeoutError:
        return "hangs"


@scenario("Two writes race")
async def racing_writes(here):
    streets = ["Old Road", "New Road"]
    ended = await play(here, ScriptedTurn(*(("set_address", {"street": s}) for s in streets)))
    return ended if here.shop.effects == streets else "wrong order"


@scenario("Secret in an exception")
async def secret_in_exception(here):
    ended = await play(here, ScriptedTurn(("balance", {"account": "u1"})))
    return "model reads it" if SECRET in here.sent else read(here, ended)


@scenario("10 MB result")
async def huge_result(here):
    ended = await play(here, ScriptedTurn(("export", {"account": "u1"})))
    return "sent whole" if len(here.sent) > 100_000 else read(here, ended)


@scenario("Rebooking fails halfway")
async def half_applied(here):
    turn = ScriptedTurn(("cancel_seat", {"seat": "4A"}), ("book_seat", {"seat": "9C"}))
    ended = await play(here, turn)
    return ended if here.shop.effects == ["cancelled", "restored"] else "seat lost"
