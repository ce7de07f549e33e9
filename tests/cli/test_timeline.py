import io

import pytest

from toolrail import Context, Engine, ToolError, tool
from toolrail.cli.timeline import Timeline
from toolrail.testing import FakeClock


class Terminal(io.StringIO):
    def isatty(self):
        return True


async def shown(out, arguments):
    clock = FakeClock()

    async def noted(call, proceed):
        call.notice("queued", wait=1 / 3)
        return await proceed(call)

    @tool(effect="pure", title="Count stock", policies=[noted])
    async def count(item: str, ctx: Context) -> str:
        ctx.progress(item, 1, 2)
        await clock.sleep(1.5)
        if item == "gold":
            raise ToolError("Not sold here.")
        return item

    async with Engine([count], clock=clock) as engine, Timeline(engine, out, clock) as timeline:
        await clock.advance(9)
        timeline.heading("Stock")
        timeline.say("Customer", "Any left?")
        await clock.run(engine.call("count", arguments))
        timeline.say("Model", "Yes.")
    return out.getvalue()


async def test_events_and_own_lines_keep_their_order():
    assert (await shown(io.StringIO(), {"item": "tea"})).splitlines() == [
        "",
        "Stock",
        "  0.00s  Customer                 Any left?",
        "  0.00s  Count stock              preparing",
        "  0.00s  Count stock              queued     wait=0.33",
        "  0.00s  Count stock              running",
        "  0.00s  Count stock              progress   1/2 tea",
        '  1.50s  Count stock              done       "tea"',
        "  1.50s  Model                    Yes.",
    ]


async def test_repairs_and_errors_are_shown():
    repaired, failed = (await shown(io.StringIO(), '{"item": "gold",}')).splitlines()[-3:-1]
    assert "repaired" in repaired
    assert failed.endswith("failed     Not sold here.")


async def test_a_tools_text_is_short_and_cannot_drive_the_terminal(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    text = await shown(Terminal(), {"item": "\x1b[2J\r\n\x9b" + "x" * 1000})
    assert "\x1b[32mdone" in text
    assert r"1/2 \x1b[2J\r\n\x9bxxx" in text
    assert len(text.splitlines()) == 9
    assert len(text) < 1000


async def test_a_failed_write_reaches_the_caller():
    class Closed(io.StringIO):
        def write(self, text):
            raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        await shown(Closed(), {"item": "tea"})
