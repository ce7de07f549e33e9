import asyncio
import base64
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.sources.mcp_support import ODD, is_running
from toolrail import DefinitionError, Engine, Image, load_mcp, load_mcp_sync
from toolrail.runners.mcp import listing

PICTURE = {"type": "image", "data": base64.b64encode(b"png").decode(), "mimeType": "image/png"}
READS = {"*": {"effect": "read"}}


def text(words):
    return {"type": "text", "text": words}


@pytest.fixture(scope="module")
def engine():
    env = {"API_KEY": "key-from-env", "ROOT": "/srv/files"}
    with Engine(load_mcp_sync(ODD, options=READS, env=env)) as engine:
        yield engine


async def test_all_pages_are_read_and_unusable_tools_are_reported(caplog):
    async with Engine(await load_mcp(ODD)) as engine:
        assert list(engine.tools) == ["reply", "count", "about"]
    no_schema, far_ref = caplog.messages
    assert "'no_schema': inputSchema: Field required" in no_schema
    assert "'far_ref': its JSON Schema is not usable" in far_ref


@pytest.mark.parametrize(
    ("content", "value"),
    [
        ([], None),
        ([text("a")], "a"),
        ([text("a"), PICTURE], ["a", Image(b"png", "image/png")]),
        (
            [{"type": "resource", "resource": {"uri": "file:///a", "blob": "AAE="}}],
            {"uri": "file:///a", "blob": b"\0\1"},
        ),
    ],
)
async def test_content_becomes_a_value(engine, content, value):
    result = await engine.call("reply", {"content": content})
    assert (result.ok, result.value) == (True, value)


async def test_structured_content_is_checked_and_keeps_its_images(engine):
    good = await engine.call(
        "count", {"content": [text("1"), PICTURE], "structuredContent": {"n": 1}}
    )
    assert (good.value["n"], len(good.images)) == (1, 1)
    bad = await engine.call("count", {"content": [], "structuredContent": {"n": "one"}})
    assert bad.error.code == "invalid_result"


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"content": [text("No such file.")], "isError": True}, "No such file."),
        ({"content": 5}, "malformed"),
        ({"content": [{**PICTURE, "data": "A"}]}, "not valid base64"),
    ],
)
async def test_a_read_fails_plainly_and_is_not_retried(engine, reply, message):
    error = (await engine.call("reply", reply)).error
    assert (error.code, error.transient) == ("failed", False)
    assert message in error.message


async def test_arguments_may_have_any_name_and_secrets_are_masked(engine):
    arguments = {"self": 1, "ctx": None, "call": [2]}
    about = (await engine.call("about", arguments)).value
    assert about["arguments"] == arguments
    assert (about["env"]["API_KEY"], about["env"]["ROOT"]) == ("[redacted]", "/srv/files")


def test_one_connection_serves_every_loop_and_thread(engine):
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda _: asyncio.run(engine.call("about")), range(8)))
    assert {r.value["pid"] for r in results} == {engine.call_sync("about").value["pid"]}


async def test_it_closes_with_the_last_of_its_engines():
    tools = await load_mcp(ODD, only="about")
    first, second = Engine(tools), Engine(tools)
    pid = (await first.call("about")).value["pid"]
    await first.aclose()
    assert (await second.call("about")).value["pid"] == pid
    await second.aclose()
    assert not is_running(pid)


def test_exit_leaves_no_process_behind():
    script = (
        "import asyncio, sys, toolrail\n"
        "[about] = toolrail.load_mcp_sync(sys.argv[1:], only='about')\n"
        "print(asyncio.run(about())['pid'])"
    )
    ended = subprocess.run([sys.executable, "-c", script, *ODD, "stubborn"], capture_output=True)
    assert (ended.returncode, b"Traceback" in ended.stderr) == (0, False)
    assert not is_running(int(ended.stdout))


@pytest.mark.parametrize(
    ("server", "settings", "message"),
    [
        ("no-such-program --key=1", {}, "no-such-program could not be listed: .*No such file"),
        ([*ODD, "broken"], {"env": {"API_KEY": "hunter22"}}, r"It said: bad key \[redacted\]"),
        ([*ODD, "mute"], {"connect_timeout": 0.1}, "no answer in 0.1 s"),
        ([*ODD, "endless"], {}, "its list goes on past"),
        (ODD, {"only": ["abuot"]}, "no tool 'abuot'.* nearest are: about"),
        (ODD, {"options": {"about": {"effect": "reed"}}}, "effect='reed'"),
        (ODD, {"headers": {"A": "b"}}, "headers= with a URL"),
        (ODD, {"env": {"KEY": None}}, "KEY is missing"),
        ("", {}, "a URL, or a command"),
    ],
)
async def test_a_mistake_is_named(server, settings, message, monkeypatch):
    monkeypatch.setattr(listing, "MOST_PAGES", 5)
    with pytest.raises(DefinitionError, match=message):
        await load_mcp(server, **settings)


def test_a_missing_extra_names_its_install_command():
    script = "import sys, toolrail; sys.modules['mcp'] = None; toolrail.load_mcp_sync('server')"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install "toolrail[mcp]"' in ended.stderr
