"""A model provider on 127.0.0.1, for any client in any process."""

import json
import socket
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Self

from toolrail.core.result import Json
from toolrail.dialects import Dialect, Usage
from toolrail.testing.faults import Broken, Fault, Slow
from toolrail.testing.received import Received, dialect_of
from toolrail.testing.replies import KEPT_REQUESTS, Replies, ScriptEnded, as_turn
from toolrail.testing.script import FRAGMENT, ScriptedTurn
from toolrail.testing.wire import Wire

Reply = ScriptedTurn | str | Fault | Broken | Slow

CHARACTERS_PER_TOKEN = 4


class LoopbackProvider:
    """Speaks Chat Completions, Responses, Anthropic and Gemini, by the path that is asked for.

    It serves inside a `with` block. When that ends, it raises what a reply's function raised.

    Args:
        replies: Each a turn, the text of an answer, a fault, or a function of the request that
            gives one of those. A function in last place answers for ever.
        fragment: Characters in each piece of a stream.
    """

    url: str

    def __init__(
        self, *replies: Reply | Callable[[Received], Reply], fragment: int = FRAGMENT
    ) -> None:
        self.requests: deque[Received] = deque(maxlen=KEPT_REQUESTS)
        self._fragment = fragment
        self._failure: BaseException | None = None
        self.script(*replies)

    def script(self, *replies: Reply | Callable[[Received], Reply]) -> None:
        """Give these replies from now on."""
        self._replies = Replies(replies)

    def base_url(self, dialect: Dialect = "openai-chat") -> str:
        """In the form that the dialect's official client takes."""
        return self.url if dialect in ("anthropic", "gemini") else f"{self.url}/v1"

    def __enter__(self) -> Self:
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure

    def _serve(self, request: Received, size: int, line: "_Connection") -> None:
        self.requests.append(request)
        pause, after = 0.0, None
        try:
            reply = self._replies.answer(request)
            if isinstance(reply, Slow):
                line.wait(reply.first)
                reply, pause = as_turn(reply.reply), reply.between
            if isinstance(reply, Broken):
                reply, after = as_turn(reply.turn), reply.after
            if not isinstance(reply, Fault):
                reply = self._render(reply, request, size)
        except BaseException as error:  # pytest's own failures are no Exception
            if not isinstance(error, ScriptEnded):
                self._failure = self._failure or error
            reply, after = Fault(400, f"The loopback provider failed: {error}"), None
        if after == 0:
            line.close_connection = True
        elif isinstance(reply, Fault):
            line.send_body(reply.status, *reply.render(request.dialect))
        elif isinstance(reply, dict):
            line.send_body(200, {}, reply, broken=after is not None)
        else:
            frames = [_frame(event) for event in reply[:after]]
            if request.dialect == "openai-chat" and after is None:
                frames.append(b"data: [DONE]\n\n")
            line.send_stream(frames, pause, broken=after is not None)

    def _render(self, turn: Any, request: Received, size: int) -> Fault | Json | list[Json]:
        if not isinstance(turn, ScriptedTurn):
            raise TypeError(f"A reply is a ScriptedTurn, text or a fault, got {turn!r:.80}.")
        wire = turn.wire(request.dialect, fresh=True)
        wire.usage = wire.usage or _estimate(size, wire)
        if not request.stream:
            return Fault(500, wire.error) if wire.error else wire.body()
        options = request.body.get("stream_options") or {}
        if request.dialect == "openai-chat" and not options.get("include_usage"):
            wire.usage = None
        return list(wire.events(self._fragment))


def _estimate(request_size: int, wire: Wire) -> Usage:
    written = len(wire.text + wire.reasoning) + sum(len(c.name + c.arguments) for c in wire.calls)
    return Usage(request_size // CHARACTERS_PER_TOKEN + 1, written // CHARACTERS_PER_TOKEN + 1)


def _frame(event: Json) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


class _Server(ThreadingTCPServer):
    request_queue_size = 256
    daemon_threads = True

    def __init__(self, provider: LoopbackProvider) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.provider = provider
        self.stopping = threading.Event()
        self._open: set[Any] = set()
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def _accept(self) -> None:
        while not self.stopping.is_set():
            self.handle_request()

    def process_request(self, request: Any, client_address: Any) -> None:
        self._open.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self._open.discard(request)
        super().close_request(request)

    def stop(self) -> None:
        self.stopping.set()
        with suppress(OSError):  # wakes the thread, which then need not poll
            socket.create_connection(self.socket.getsockname()).close()
        self._thread.join()
        for connection in list(self._open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        dialect = dialect_of(self.path)
        try:
            content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = json.loads(content)
        except ValueError:
            body = None
        if dialect is None:
            self.send_body(404, *Fault(404, "No provider has this path.").render("openai-chat"))
        elif not isinstance(body, dict):
            self.send_body(400, *Fault(400, "The body is not a JSON object.").render(dialect))
        else:
            headers = {name.lower(): value for name, value in self.headers.items()}
            request = Received(dialect, self.path, headers, body)
            self.server.provider._serve(request, len(content), self)

    def wait(self, seconds: float) -> None:
        self.server.stopping.wait(seconds)

    def send_body(
        self, status: int, headers: dict[str, str], body: Any, broken: bool = False
    ) -> None:
        is_text = isinstance(body, str)
        content = (body if is_text else json.dumps(body)).encode()
        usual = {"Content-Type": "text/plain" if is_text else "application/json"}
        given = {name.title(): value for name, value in headers.items()}
        self._begin(status, {**usual, **given, "Content-Length": str(len(content))})
        self.wfile.write(content[: len(content) // 2] if broken else content)
        self.close_connection |= broken

    def send_stream(self, frames: list[bytes], pause: float, broken: bool) -> None:
        self._begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for number, frame in enumerate(frames):
            if number and pause:
                self.wait(pause)
            self.wfile.write(b"%x\r\n%s\r\n" % (len(frame), frame))
        if broken:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass
