"""MCP over a process's standard input and output."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from mcp_types import INTERNAL_ERROR, INVALID_REQUEST, PARSE_ERROR

from toolrail.core import faults
from toolrail.core.caller import Caller
from toolrail.engine.engine import Engine
from toolrail.gateway.mcp import messages
from toolrail.gateway.mcp.calls import Flight, Tools
from toolrail.gateway.mcp.lines import Lines, TooLong, id_of
from toolrail.gateway.mcp.messages import CallRequest, RequestId
from toolrail.gateway.mcp.pipes import Pipes
from toolrail.gateway.mcp.progress import Reports
from toolrail.gateway.mcp.relay import Relay
from toolrail.gateway.mcp.sdk import make_server

MOST_CALLS = 1024
"""With this many in flight, no more input is taken up."""
ENVELOPE_BYTES = 1024 * 1024
"""What a line may hold besides its arguments."""
POLL_SECONDS = 0.005
RELOAD_SECONDS = 1.0
LAST_READS_SECONDS = 1.0
LAST_WORDS_SECONDS = 5.0
"""How long the end waits for a client that does not read."""
LIST_CHANGED = b'{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'
CLOSED_EARLY = (
    "The input was closed during this write. If it had started it runs on, and the same call "
    "again gets its outcome."
)


async def serve_stdio(
    engine: Callable[[], Engine], caller: Callable[[], Caller], pipes: Pipes, search: bool = False
) -> None:
    """Serve until the client closes its end. If cancelled, it lets writes finish and answer."""
    connection = _Connection(Tools(engine, search), caller, pipes)
    try:
        await connection.serve()
    finally:
        await connection.wind_down()
        with suppress(TimeoutError):
            await asyncio.wait_for(pipes.drain(), LAST_WORDS_SECONDS)
        pipes.close()


class _Connection:
    def __init__(self, tools: Tools, caller: Callable[[], Caller], pipes: Pipes) -> None:
        self._sdk = Relay(make_server(tools, lambda _: caller()), self._send)
        self._tools = tools
        self._caller = caller
        self._pipes = pipes
        self._loop = asyncio.get_running_loop()
        self._flights: dict[Flight, asyncio.Task[None]] = {}
        self._by_id: dict[RequestId, Flight] = {}
        self._piped: set[Flight] = set()
        """Those that began after the input had ended."""
        self._unsent: list[bytes] = []
        self._reloads = self._loop.create_task(self._announce_reloads())

    async def serve(self) -> None:
        lines = Lines(self._tools.runtime.limits.argument_bytes + ENVELOPE_BYTES)
        chunk = b"\n"
        while chunk:
            chunk = await self._pipes.read()
            for line in lines.feed(chunk or b"\n"):
                while self._pipes.is_behind or len(self._flights) >= MOST_CALLS:
                    await asyncio.sleep(POLL_SECONDS)
                if isinstance(line, TooLong):
                    problem = f"The request is over {lines.most_bytes} bytes."
                    self._send(messages.error(line.id, INVALID_REQUEST, problem))
                    continue
                message = messages.read(line)
                request = messages.as_call(message)
                if request is not None and request.modern != self._sdk.shook_hands:
                    self._begin(request)
                elif (id := messages.cancelled_id(message)) is not None and id in self._by_id:
                    self._by_id[id].cancel()
                elif message:
                    await self._sdk.hand(line, message)
                else:
                    problem = "Parse error: a line must hold one JSON object, with no key twice."
                    self._send(messages.error(id_of(line), PARSE_ERROR, problem))
        await self._after_input()

    async def wind_down(self) -> None:
        self._reloads.cancel()
        for flight in self._flights:
            if not flight.writes:
                flight.cancel()
        if self._flights:
            await asyncio.wait(self._flights.values())
        await self._sdk.aclose()
        self._flush()

    async def _after_input(self) -> None:
        """A client that closes its end during a call has left. One that piped it in is waiting."""
        for flight in self._flights:
            if flight.writes and flight not in self._piped and flight.cancel():
                self._send(messages.error(flight.request.id, messages.CANCELLED, CLOSED_EARLY))
        if self._flights:
            await asyncio.wait(self._flights.values(), timeout=LAST_READS_SECONDS)
        if piped := [self._flights[each] for each in self._piped]:
            await asyncio.wait(piped)

    async def _announce_reloads(self) -> None:
        """Only in the handshake revisions. In the later one, a list says how long it holds."""
        known = self._tools.runtime
        while True:
            await asyncio.sleep(RELOAD_SECONDS)
            if self._tools.runtime is not known and self._sdk.shook_hands:
                self._send(LIST_CHANGED)
            known = self._tools.runtime

    def _begin(self, request: CallRequest) -> None:
        flight = self._tools.prepare(request, self._caller(), lambda: not self._pipes.ended)
        self._by_id[request.id] = flight
        if self._pipes.ended:
            self._piped.add(flight)
        self._flights[flight] = self._loop.create_task(self._answer(flight))

    async def _answer(self, flight: Flight) -> None:
        id, reports = flight.request.id, None
        if (token := flight.request.progress_token) is not None:
            reports = Reports(token, self._report)
            flight.origin.on_progress = reports.add
        try:
            if answer := await flight.run():
                if reports is not None:
                    self._report(reports)
                self._send(answer)
        except Exception as error:
            reference = faults.report("An MCP call could not be answered", error)
            self._send(
                messages.error(id, INTERNAL_ERROR, f"Internal error (reference {reference})")
            )
        finally:
            if reports is not None:
                reports.close()
            del self._flights[flight]
            self._piped.discard(flight)
            if self._by_id.get(id) is flight:
                del self._by_id[id]

    def _report(self, reports: Reports) -> None:
        for notification in reports.take():
            if not self._pipes.is_behind:
                self._send(notification)

    def _send(self, message: bytes) -> None:
        """The messages of one pass of the loop go out in one write."""
        if not self._unsent:
            self._loop.call_soon(self._flush)
        self._unsent.append(message)

    def _flush(self) -> None:
        if self._unsent:
            self._pipes.write(b"\n".join(self._unsent) + b"\n")
            self._unsent.clear()
