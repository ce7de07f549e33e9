"""`toolrail store copy`."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.store.backends import connect, file_of
from tests.support import code, said
from toolrail import Engine, tool
from toolrail.cli import main
from toolrail.policies import Approval, Once
from toolrail.store.sql import migrations, postgres_copy

ODD = 'é\\N\t"\0\n😀'


@tool(effect="write", policies=[Once("{order}")])
async def pay(order: str) -> str:
    return order


@tool(effect="write", policies=[Approval()])
async def wipe() -> str:
    return "wiped"


def copy(*arguments):
    return CliRunner().invoke(main, ["store", "copy", *map(str, arguments)])


def tables_of(url):
    with connect(url) as connection:
        found = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        return [name for (name,) in found]


@pytest.fixture
def source(sqlite_url):
    with Engine([pay, wipe], sqlite_url) as engine:
        engine.call_sync("pay", {"order": ODD}, key="k")
        engine.session("chat").respond_sync(said(("wipe", {})))
    return sqlite_url


async def test_the_copy_goes_on_where_the_original_stopped(source, postgres_url):
    before = file_of(source).read_bytes()
    done = copy(source, postgres_url)
    assert (done.exit_code, "Copied and verified" in done.output) == (0, True)
    assert file_of(source).read_bytes() == before
    async with Engine([pay, wipe], postgres_url) as engine:
        again = await engine.call("pay", {"order": ODD}, key="k")
        assert (again.value, again.replayed) == (ODD, True)
        assert code(await engine.call("pay", {"order": ODD})) == "duplicate"
        [pending] = await engine.approvals()
        await engine.approve(pending.id, by="ann")
        assert (await engine.session("chat").resume()).results[0].value == "wiped"


def test_tables_are_discovered_and_an_older_source_is_left_as_it_was(
    source, postgres_url, monkeypatch
):
    step = ["CREATE TABLE toolrail_new (n BIGINT, x DOUBLE PRECISION)"]
    monkeypatch.setitem(migrations.MIGRATIONS, max(migrations.MIGRATIONS) + 1, step)
    done = copy(file_of(source), postgres_url, "--json")
    assert done.exit_code == 0, done.output
    counts = json.loads(done.stdout)
    assert {*counts, "toolrail_migrations"} == set(tables_of(postgres_url))
    assert (counts["toolrail_new"], counts["toolrail_approvals"]) == (0, 1)
    assert min(counts["toolrail_records"], counts["toolrail_tallies"]) > 0
    with connect(source) as connection:
        assert not connection.execute("PRAGMA table_info(toolrail_new)").fetchall()


def test_a_target_with_rows_is_refused_and_an_unused_one_is_not(source, postgres_url):
    Engine([], postgres_url).close()
    assert copy(source, postgres_url).exit_code == 0
    done = copy(source, postgres_url)
    assert (done.exit_code, "not empty" in done.output) == (1, True)


def test_a_copy_that_differs_is_not_kept(source, postgres_url, monkeypatch):
    copy_table = postgres_copy._copy_table

    def with_a_stray_row(connection, table, cursor):
        if table == "toolrail_turns":
            cursor.execute("INSERT INTO toolrail_turns (id, record) VALUES ('stray', '{}')")
        return copy_table(connection, table, cursor)

    monkeypatch.setattr(postgres_copy, "_copy_table", with_a_stray_row)
    done = copy(source, postgres_url)
    assert (done.exit_code, "toolrail_turns differs" in done.output) == (1, True)
    assert tables_of(postgres_url) == []


def test_a_source_in_use_is_refused(source, postgres_url):
    with Engine([pay], source) as engine:
        engine.call_sync("pay", {"order": "B"})
        assert "Stop it first" in copy(source, postgres_url).output


@pytest.mark.parametrize(
    ("content", "told"),
    [(None, "no store at"), (b"", "not a toolrail store"), (b"x" * 200, "not a database")],
)
def test_a_bad_source_is_named(tmp_path, postgres_url, content, told):
    path = Path(tmp_path, "other.db")
    if content is not None:
        path.write_bytes(content)
    done = copy(path, postgres_url)
    assert (done.exit_code, told in done.output, tables_of(postgres_url)) == (1, True, [])


def test_a_bad_target_is_named_without_its_password(source, postgres_url):
    assert copy(postgres_url, source).exit_code == 2
    done = copy(source, postgres_url.replace("@", "hunter2@"))
    assert (done.exit_code, "hunter2" in done.output) == (1, False)
