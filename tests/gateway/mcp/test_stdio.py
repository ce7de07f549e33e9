import asyncio
import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.gateway.mcp.support import (
    OLDER,
    call,
    cancellation,
    code_of,
    initialize,
    line,
    output_of,
    over_stdio,
    request,
)
from tests.support import until
from toolrail import Context, Engine, Limits, tool
from toolrail.gateway.mcp import stdio
from toolrail.gateway.mcp.lines import Lines, TooLong

INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}
NOISY = """
import ctypes, os, subprocess, sys
from toolrail import tool

def make_noise(when):
    print("print", when)
    print("original", when, file=sys.__stdout__, flush=True)
    os.write(1, f"descriptor {when}\\n".encode())
    ctypes.CDLL(None).puts(f"C {when}".encode())
    subprocess.run(["sh", "-c", f"cat; echo child {when}"])

make_noise("at import")

@tool(effect="read")
def noisy():
    make_noise("in a call")
    return sys.stdin.read()
"""


@tool(effect="pure")
async def echo(text: str, ctx: Context):
    ctx.progress("half way", 1, 2)
    return text


async def test_no_way_of_printing_or_reading_touches_the_protocol(tmp_path):
    (tmp_path / "noisy.py").write_text(NOISY)
    command = [sys.executable, "-m", "toolrail.cli", "serve", "noisy.py", "--stdio"]
    sent = line(call("noisy", id=1)) + line(call("noisy", id=2))
    status, out, err = await output_of(*command, input=sent, cwd=tmp_path)
    results = [json.loads(text)["result"]["structuredContent"] for text in out.splitlines()]
    assert (status, results) == (0, [{"result": ""}] * 2)
    for way in ("print", "original", "descriptor", "C", "child"):
        assert f"{way} at import" in err
        assert f"{way} in a call" in err


async def test_a_whole_conversation_can_be_piped_in():
    sent = [initialize(), INITIALIZED, request("tools/list", id=1, version=OLDER)]
    sent.append(line(call("echo", {"text": "hi"}, id=2, version=OLDER)).rstrip())
    async with over_stdio(Engine([echo]), piped=sent) as client:
        hello, listed, called = await client.rest()
    assert hello["result"]["protocolVersion"] == OLDER
    assert listed["result"]["tools"][0]["name"] == "echo"
    assert called["result"]["structuredContent"] == {"result": "hi"}


async def test_a_call_must_be_of_its_connections_revision():
    async with over_stdio(Engine([echo])) as client:
        assert "error" in await client.ask(call("echo", {"text": ""}, version=OLDER))
        await client.ask(initialize())
        assert "error" in await client.ask(call("echo", {"text": ""}))


async def test_a_reload_is_announced_after_a_handshake(monkeypatch):
    monkeypatch.setattr(stdio, "RELOAD_SECONDS", 0.001)
    async with over_stdio(Engine([echo])) as client:
        assert (await client.ask(initialize()))["result"]["capabilities"]["tools"]["listChanged"]
        client.engine = Engine([])
        assert (await client.read())["method"] == "notifications/tools/list_changed"
        assert (await client.ask(request("tools/list", version=OLDER)))["result"]["tools"] == []


async def test_progress_comes_before_the_result():
    async with over_stdio(Engine([echo])) as client:
        report = await client.ask(call("echo", {"text": ""}, meta={"progressToken": "t"}))
        assert report["params"]["message"] == "half way"
        assert "result" in await client.read()


@pytest.mark.parametrize(
    ("text", "id"),
    [
        (b"hello\n", None),
        (b"[1]\n", None),
        (b"\xff\xfe\n", None),
        (b'{"jsonrpc":"2.0","id":4,"method":"tools/call","params":{"name":"\\ud83d"}}\n', 4),
        (b'{"params":' + b"[" * 5000 + b"]" * 5000 + b',"id":"deep"}\n', "deep"),
        (b'{"jsonrpc":"2.0","id":5,"method":7}\n', 5),
        (line(request("no/such", id=6)), 6),
    ],
    ids=range(7),
)
async def test_a_bad_line_gets_an_error_and_the_next_is_served(text, id):
    async with over_stdio(Engine([echo])) as client:
        answer = await client.ask(text)
        assert (answer["id"], "error" in answer) == (id, True)
        assert "result" in await client.ask(call("echo", {"text": ""}))


async def test_what_needs_no_answer_gets_none():
    response = {"jsonrpc": "2.0", "id": 9, "result": {}}
    text = b"\xef\xbb\xbf" + line(call("echo", {"text": "a"})).replace(b"\n", b"\r\n")
    sent = [text, b"\r\n\n", cancellation(5), cancellation([]), response]
    async with over_stdio(Engine([echo]), piped=sent) as client:
        assert [answer["id"] for answer in await client.rest()] == [1]


async def test_what_is_too_long_is_refused_under_its_id():
    async with over_stdio(Engine([echo], limits=Limits(argument_bytes=1000))) as client:
        answer = await client.ask(call("echo", {"text": "x" * 2000}))
        assert code_of(answer["result"]) == "too_large"
        huge = call("echo", {"text": "x" * 3_000_000, "id": 0}, id="long")
        for message in (huge, {key: huge[key] for key in ("method", "params", "jsonrpc", "id")}):
            answer = await client.ask(message)
            assert (answer["id"], answer["error"]["code"]) == ("long", -32600)


async def test_calls_overlap_up_to_a_bound(monkeypatch):
    monkeypatch.setattr(stdio, "MOST_CALLS", 4)
    running, peak, go_on = set(), [], asyncio.Event()

    @tool(effect="read")
    async def wait(n: int):
        running.add(n)
        peak.append(len(running))
        await go_on.wait()
        running.remove(n)

    async with over_stdio(
        Engine([wait]), piped=[call("wait", {"n": n}, id=n) for n in range(20)]
    ) as c:
        await until(lambda: len(running) == 4)
        go_on.set()
        assert sorted(answer["id"] for answer in await c.rest()) == list(range(20))
    assert max(peak) == 4


@given(st.lists(st.integers(1, 1500), max_size=6), st.integers(1, 2000))
def test_lines_do_not_depend_on_where_the_chunks_end(lengths, size):
    sent = [b'{"id":%d,"a":"%s"}' % (n, b"x" * length) for n, length in enumerate(lengths)]
    data, lines = b"".join(text + b"\n" for text in sent), Lines(1000)
    got = [x for at in range(0, len(data), size) for x in lines.feed(data[at : at + size])]
    assert got == [text if len(text) <= 1000 else TooLong(n) for n, text in enumerate(sent)]
