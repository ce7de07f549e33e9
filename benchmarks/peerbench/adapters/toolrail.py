"""toolrail through its public interface, with default safety on and tools declared `read`."""

from collections.abc import Sequence
from typing import Any

from peerbench.common import (
    Json,
    Reply,
    RunCall,
    RunLoop,
    RunTurn,
    Script,
    ToolFn,
    Turns,
    to_message,
)
from toolrail import Engine, tool

DISTRIBUTIONS = ("toolrail",)
# Unlike the peers' statements, this one also defines a tool and makes a first call.
IMPORT = (
    "import asyncio; from toolrail import Engine, tool; "
    "exec('async def forecast(city: str, days: int, metric: bool) -> dict: return {city: days}'); "
    "engine = Engine([tool(forecast, effect='read')]); "
    """call = engine.call('forecast', '{"city": "Lisbon", "days": 3, "metric": true}'); """
    "assert asyncio.run(call).ok"
)


def _engine(fns: Sequence[ToolFn]) -> Engine:
    return Engine([tool(fn, effect="read") for fn in fns])


def make_call(fn: ToolFn) -> RunCall:
    engine, name = _engine([fn]), fn.__name__

    async def run(text: str) -> str:
        return (await engine.call(name, text)).content

    return run


def _replies(messages: list[Json]) -> list[Reply]:
    return [Reply(message["tool_call_id"], message["content"]) for message in messages]


def make_turn(fns: Sequence[ToolFn]) -> RunTurn:
    session = _engine(fns).session()

    async def run(message: Json) -> list[Reply]:
        return _replies((await session.respond(message)).messages[1:])

    return run


def make_loop(fns: Sequence[ToolFn], turns: Turns) -> RunLoop:
    """Tools declare nothing here, as with the peers' defaults. The probes use this route."""
    from toolrail import Agent
    from toolrail.models import Model, Request

    script = Script()

    class Scripted(Model):
        name, dialect = "scripted", "openai-chat"

        def stream(self, request: Request) -> Json:
            if script.turns:
                return to_message(script.turns.pop(0))
            script.seen = _replies([m for m in request.messages if m["role"] == "tool"])
            return {"role": "assistant", "content": "done"}

    agent = Agent(Engine(fns), Scripted())

    async def run() -> list[Reply]:
        script.load(turns)
        await agent.run("go")
        return script.seen

    return run


def chunks(fragments: Sequence[str]) -> list[Json]:
    def chunk(delta: Json, finish_reason: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        envelope = {"id": "r", "object": "chat.completion.chunk", "created": 0, "model": "m"}
        return {**envelope, "choices": [choice]}

    head = {"index": 0, "id": "c0", "type": "function", "function": {"name": "t", "arguments": ""}}
    return [
        chunk({"role": "assistant", "tool_calls": [head]}),
        *(chunk({"tool_calls": [{"index": 0, "function": {"arguments": f}}]}) for f in fragments),
        chunk({}, "tool_calls"),
    ]


def assembler(events: Sequence[Any], live: bool) -> Any:
    """The part of `respond` that the peers' routes match: events in, parsed arguments out."""
    from toolrail import Limits, arguments, dialects
    from toolrail.engine.deltas import Watcher

    limits = Limits()

    def run_live() -> Any:
        """It reads the partial arguments after every fragment, and returns the last reading."""
        latest = None

        def on_delta(delta: Any) -> None:
            nonlocal latest
            latest = delta.arguments

        reader = dialects.open_stream(events[0], None, limits)
        watcher = Watcher(on_delta, limits.turn_calls)
        reader.on_delta = watcher.hear
        for event in events:
            watcher.feed(reader, event)
        reader.close()
        watcher.close(reader)
        arguments.parse(reader.calls[0].arguments, limits)
        return latest

    def run() -> Any:
        reader = dialects.open_stream(events[0], None, limits)
        for event in events:
            reader.feed(event)
        reader.close()
        return arguments.parse(reader.calls[0].arguments, limits)[0]

    return run_live if live else run


def make_stream(fragments: Sequence[str], live: bool) -> Any:
    return assembler(chunks(fragments), live)


def define(fns: Sequence[ToolFn]) -> list[Json]:
    return [schema["function"]["parameters"] for schema in _engine(fns).schemas("openai-chat")]
