"""Servers as people write them by hand, with no help from the loopback provider."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.agent.support import shop
from tests.support import code
from toolrail import Agent
from toolrail.models import ModelError, connect
from toolrail.testing import ScriptedTurn

KEY = "made-up-key-0123456789"
ORDER = {"order_id": "A-1", "amount": 5}
AS_TEXT = {"name": "refund", "arguments": json.dumps(ORDER)}
BARE = {
    "openai": lambda part: {"choices": [{"message": part}]},
    "openai-responses": lambda part: {"output": [part]},
    "anthropic": lambda part: {"content": [part]},
    "gemini": lambda part: {"candidates": [{"content": {"parts": [part]}}]},
}
PARTS = {
    "openai": ({"tool_calls": [{"function": AS_TEXT}]}, {"content": "Done."}),
    "openai-responses": (
        {"type": "function_call", **AS_TEXT},
        {"type": "message", "content": [{"type": "output_text", "text": "Done."}]},
    ),
    "anthropic": (
        {"type": "tool_use", "name": "refund", "input": ORDER},
        {"type": "text", "text": "Done."},
    ),
    "gemini": ({"functionCall": {"name": "refund", "args": ORDER}}, {"text": "Done."}),
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        server = self.server
        self.rfile.read(int(self.headers["content-length"]))
        reply = server.replies[min(server.asked, len(server.replies) - 1)]
        server.asked += 1
        self.send_response(200)
        self.send_header("content-type", server.label)
        self.end_headers()
        self.wfile.write((reply if isinstance(reply, str) else json.dumps(reply)).encode())
        self.close_connection = server.closes

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    asked, label, closes = 0, "text/event-stream", True

    async def run(self, prefix, *replies):
        self.replies, self.paid = replies, []
        url = f"http://127.0.0.1:{self.server_port}"
        model = connect(f"{prefix}:m", url, api_key=KEY, attempts=1, timeout=3600)
        return await Agent(shop(self.paid), model).run("Refund A-1.")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("toolrail.agent.loop.RESTART_SECONDS", 0)
    with Server(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield running
        running.shutdown()


def data(**delta):
    return f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n"


def fragment(**function):
    return data(tool_calls=[{"index": 0, "function": function}])


END = "data: [DONE]\n\n"
ANSWER = data(content="Do") + data(content="ne.") + END


@pytest.mark.parametrize("label", ["application/json", "text/event-stream"])
@pytest.mark.parametrize("prefix", BARE)
async def test_a_body_with_no_ids_usage_or_finish_reason_will_do(server, prefix, label):
    server.label = label
    result = await server.run(prefix, *map(BARE[prefix], PARTS[prefix]))
    assert (result.text, result.usage.total, server.paid) == ("Done.", 0, [("A-1", 5)])


@pytest.mark.parametrize(
    "text",
    [ANSWER, "\ufeff" + ANSWER, ": hello\n\ndata: ping\n\n" + ANSWER, ANSWER.replace("\n\n", "\n")],
)
async def test_a_stream_is_known_by_its_looks(server, text):
    server.label = "text/plain"
    assert (await server.run("openai", text)).text == "Done."


async def test_a_connection_that_stays_open_after_the_end_is_not_waited_for(server):
    server.closes = False
    assert (await server.run("openai", ANSWER)).text == "Done."


async def test_a_call_in_a_body_that_was_cut_off_does_not_run(server):
    call, answer = map(BARE["anthropic"], PARTS["anthropic"])
    cut = {"stop_reason": "max_tokens"}
    result = await server.run("anthropic", call | cut, answer | cut)
    assert (code(result.results[0]), server.paid) == ("truncated", [])
    assert (result.status, result.text) == ("truncated", "Done.")


async def test_a_broken_event_leaves_no_hole_in_the_arguments(server):
    start = fragment(name="refund", arguments='{"order_id": "A-1", "amount": 5')
    lost = fragment(arguments="0")[:-9] + "\n\n"
    await server.run("openai", start + lost + fragment(arguments="}") + END, ANSWER)
    assert server.paid == []


async def test_a_server_that_always_closes_inside_a_call_is_an_outage(server):
    with pytest.raises(ModelError):
        await server.run("openai", fragment(**AS_TEXT))
    assert (server.asked, server.paid) == (3, [])


async def test_breaks_that_are_far_apart_do_not_add_up(server):
    look = ScriptedTurn(("get_order", {"order_id": "A-1"})).body()
    result = await server.run("openai", *[data(content="Lost"), look] * 4, ANSWER)
    assert (result.text, result.rounds) == ("Done.", 4)


@pytest.mark.parametrize(
    ("prefix", "reply"),
    [
        ("openai", END),
        *((prefix, {}) for prefix in BARE),
        *((prefix, {"error": {"message": f"Bad: {KEY}"}}) for prefix in BARE),
        ("openai-responses", {"output": [], "status": "failed", "error": {"message": KEY}}),
    ],
)
async def test_what_is_no_response_is_an_error_without_the_key(server, caplog, prefix, reply):
    with pytest.raises(ModelError) as raised:
        await server.run(prefix, reply)
    assert KEY not in caplog.text + repr(raised.value)
