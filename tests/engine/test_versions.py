import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from tests.support import codes, said
from toolrail import DefinitionError, Engine, OperatorError, Tool, ToolError
from toolrail.engine import pins
from toolrail.policies import (
    Approval,
    Cache,
    Fallback,
    Invalidate,
    Once,
    Reconcile,
    Shape,
    Undo,
)
from toolrail.store.sql import database

PAY = ("pay", {"order": "A"})


def read(version, *policies, name="look"):
    async def look() -> str:
        return version

    return Tool(
        look, name=name, description=str(version), version=version, effect="read", policies=policies
    )


def write(version, ran, *policies, error=None, **options):
    async def pay(order: str) -> dict:
        ran.append(version)
        if error:
            raise error
        return {"by": version, "pin": 7391}

    return Tool(pay, version=version, effect="write", policies=policies, **options)


def offered(session):
    return [schema["description"] for schema in session.schemas("anthropic")]


async def looks(session):
    return (await session.respond(said(("look", {})))).results[0].value


@pytest.mark.parametrize(
    "order",
    [
        "0.9.0 1.0.0-a 1.0.0-a.2 1.0.0-a.10 1.0.0-a.x 1.0.0-rc.1 1.0.0 1.9.0 1.10.0",
        "1.0rc1 1 1.0.1+build.9 v2 2.1.0-rc.1",
        "2024-02-01 2024-11-15 2025-01-01",
    ],
)
async def test_the_newest_is_the_default(order):
    versions = order.split()
    engine = Engine(map(read, reversed(versions)))
    assert [tool.version for tool in engine.versions("look")] == versions
    assert offered(engine) == offered(engine.session()) == versions[-1:]
    assert (await engine.call("look")).version == engine.tools["look"].version == versions[-1]


@pytest.mark.parametrize(
    "versions", [("1.0.0", "1.0.0"), ("1.0", "1.0.0"), ("1", None), (None, "1"), (1.1,), ("new",)]
)
def test_versions_that_cannot_be_told_apart_or_ordered_are_refused(versions):
    with pytest.raises(DefinitionError, match=r"'look'.*version"):
        Engine(map(read, versions))


async def test_only_the_application_picks_a_version():
    engine = Engine([read("1.0.0"), read("2.0.0")])
    result = await engine.call("look@1.0.0")
    assert (result.name, result.version, result.value) == ("look", "1.0.0", "1.0.0")
    assert "are: 1.0.0, 2.0.0" in (await engine.call("look@3")).error.message
    assert codes(await engine.session().respond(said(("look@1.0.0", {})))) == ["unknown_tool"]


async def test_a_session_keeps_its_versions_in_a_later_engine(durable_url):
    async with Engine([read("1.0.0")], durable_url) as first:
        offered(first.session("shown"))
        await looks(first.session("called"))
    later = [read("1.0.0"), read("2.0.0"), read("7", name="added")]
    async with Engine(later, durable_url) as second:
        assert offered(second.session("called")) == ["1.0.0", "7"]
        assert await looks(second.session("shown")) == "1.0.0"
        assert offered(second.session("shown", dry_run=True)) == ["1.0.0", "7"]
        assert await looks(second.session("new")) == "2.0.0"


@pytest.mark.parametrize(
    ("left", "nearest"),
    [("1.4.0 1.6.0 1.7.0", "1.6.0"), ("1.3.0 1.4.0 2.0.0", "1.4.0"), ("0.1.0 2 3", "2")],
)
async def test_a_session_whose_version_is_gone_moves_and_is_told_once(
    sqlite_url, caplog, left, nearest
):
    async with Engine([read("1.5.0")], sqlite_url) as first:
        offered(first.session("s"))
    async with Engine(map(read, left.split()), sqlite_url) as second:
        assert offered(second.session("s")) == [nearest]
        turns = [await second.session("s").respond(said(("look", {}))) for _ in range(2)]
    move = f"look has changed from version 1.5.0 to {nearest}"
    assert [move in str(turn.messages) for turn in turns] == [True, False]
    assert caplog.text.count(move) == 1


async def test_a_session_from_before_versions_gets_the_oldest(sqlite_url):
    async with Engine([read(None)], sqlite_url) as first:
        await looks(first.session("s"))
    async with Engine([read("1"), read("2")], sqlite_url) as second:
        assert await looks(second.session("s")) == "1"


@contextmanager
def locked(url):
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


async def test_in_an_outage_reads_go_on_and_writes_do_not_guess(sqlite_url, monkeypatch):
    ran = []
    old = [read("1"), write("1", ran)]
    async with Engine(old, sqlite_url) as first:
        offered(first.session("s"))
    async with Engine([*old, read("2"), write("2", ran)], sqlite_url) as second:
        session = second.session("s")
        monkeypatch.setattr(pins, "WAIT_SECONDS", 0.01)
        with monkeypatch.context() as patch, locked(sqlite_url):
            patch.setattr(database, "WAIT_SECONDS", 0.02)
            assert (offered(session)[0], await looks(session)) == ("2", "2")
            assert codes(await session.respond(said(PAY))) == ["unavailable"]
        monkeypatch.setattr(pins, "WAIT_SECONDS", 0)
        assert (codes(await session.respond(said(PAY))), ran) == (["ok"], ["1"])
        assert await looks(session) == "1"


async def test_an_approved_call_is_edited_and_run_by_the_version_that_asked(sqlite_url):
    ran = []

    def pay(id: int) -> None:
        ran.append("2.0.0")

    old, new = write("1.0.0", ran, Approval()), Tool(pay, version="2.0.0", effect="write")
    async with Engine([old], sqlite_url) as first:
        await first.session("s").respond(said(PAY))
        await first.call(*PAY, key="k")
    async with Engine([old, new], sqlite_url) as second:
        for request in await second.approvals():
            assert request.version == "1.0.0"
            await second.approve(request.id, by="boss", arguments={"order": "B"})
        results = [*(await second.session("s").resume()).results, await second.call(*PAY, key="k")]
    assert [result.arguments for result in results] == [{"order": "B"}] * 2
    assert ran == ["1.0.0"] * 2


@pytest.mark.parametrize(("successor", "code"), [("1.0.1", "ok"), ("2.0.0", "pending_approval")])
async def test_an_approval_passes_only_to_a_compatible_version(sqlite_url, successor, code):
    async with Engine([write("1.0.0", [], Approval())], sqlite_url) as first:
        paused = await first.session("s").respond(said(PAY))
        await first.approve(paused.pending[0].id, by="boss")
    async with Engine([write(successor, [], Approval())], sqlite_url) as second:
        turn = await second.session("s").resume()
        assert codes(turn) == [code]
        if turn.pending:
            with pytest.raises(OperatorError, match=r"load the tool pay@1\.0\.0"):
                await second.approve(paused.pending[0].id, by="boss", arguments=PAY[1])
            await second.approve(turn.pending[0].id, by="boss")
            assert codes(await second.session("s").resume()) == ["ok"]


async def test_another_version_cannot_collect_an_approval():
    engine = Engine([write(version, [], Approval()) for version in ("1.0.0", "1.1.0")])
    await engine.call("pay@1.0.0", PAY[1])
    await engine.approve((await engine.approvals())[0].id, by="boss")
    assert [(await engine.call(name, PAY[1])).ok for name in ("pay", "pay@1.0.0")] == [False, True]


async def test_keys_span_versions_and_what_was_hidden_stays_hidden():
    ran, once = [], Once("{order}")
    engine = Engine([write("1", ran, once, Shape(hidden=["pin"])), write("2", ran, once)])
    await engine.call("pay@1", PAY[1], key="k")
    replay, repeat = await engine.call("pay@2", PAY[1], key="k"), await engine.call(*PAY)
    assert (replay.replayed, replay.version, repeat.error.code) == (True, "1", "duplicate")
    assert ["7391" in result.content for result in (replay, repeat)] == [False, False]
    assert ran == ["1"]


async def test_an_unknown_write_holds_other_versions_and_is_reconciled_by_its_own():
    ran, answers = [], [None, None, {"found": "by 1"}]
    old = write("1", ran, Reconcile(lambda args: answers.pop(0)), error=OSError())
    new = write("2", ran, Reconcile(lambda args: {"found": "by 2"}), idempotent=True)
    engine = Engine([old, new])
    await engine.call("pay@1", PAY[1])
    assert (await engine.call(*PAY)).error.code == "outcome_unknown"
    assert ((await engine.call(*PAY)).value, ran) == ({"found": "by 1"}, ["1"])


async def test_a_write_is_undone_by_the_version_that_made_it(sqlite_url):
    undone = []

    def undoable(version):
        return write(version, [], Undo(lambda args, value: undone.append(version)))

    gate = write(None, [], Approval(), Undo(print), name="ship")
    async with Engine([undoable("1"), gate], sqlite_url) as first:
        turn = await first.session("s").respond(said(PAY, ("ship", PAY[1])), atomic=True)
        await first.reject(turn.pending[0].id, by="boss")
    async with Engine([undoable("1"), undoable("2"), gate], sqlite_url) as second:
        await second.session("s").resume()
    assert undone == ["1"]


async def test_history_is_read_by_the_version_that_made_it(sqlite_url):
    seen = []

    def pay(id: int) -> None: ...

    old = write("1", [])
    watch = write(None, [], Approval(lambda args, ctx: seen.extend(ctx.history)), name="ship")
    async with Engine([old], sqlite_url) as first:
        await first.session("s").respond(said(PAY))
    async with Engine([old, Tool(pay, version="2"), watch], sqlite_url) as second:
        await second.session("s").respond(said(("ship", PAY[1])))
    assert seen == [PAY]


async def test_each_version_has_its_own_cache_and_invalidate_clears_them_all():
    engine = Engine(
        [read("1", Cache(60)), read("2", Cache(60)), write("1", [], Invalidate("look"))]
    )
    with engine.events() as events:
        for _ in range(2):
            assert [(await engine.call(f"look@{n}")).value for n in "121"] == list("121")
            await engine.call(*PAY)
    outcomes = [e.details["outcome"] async for e in events if getattr(e, "kind", "") == "cache"]
    assert outcomes == ["miss", "miss", "hit"] * 2


async def test_a_fallback_goes_to_the_sessions_version_and_never_to_a_write(sqlite_url):
    async def look() -> str:
        raise ToolError("Down.", retryable=True, retry_after=3600)

    old = [Tool(look, effect="read", policies=[Fallback("spare")]), read("1", name="spare")]
    async with Engine(old, sqlite_url) as first:
        offered(first.session("s"))
    async with Engine([*old, read("2", name="spare")], sqlite_url) as second:
        assert [await looks(second.session(id)) for id in ("s", "new")] == ["1", "2"]
    with pytest.raises(DefinitionError, match="a version of 'spare' is not a read"):
        Engine([*old, Tool(look, name="spare", version="0.1", effect="write")])


def test_an_engine_without_versions_loads_nothing_for_them():
    script = """
import sys, toolrail
toolrail.Engine([toolrail.Tool(lambda: 1, name="one")]).session().schemas("anthropic")
assert not {"toolrail.engine.versions", "toolrail.engine.pins"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
