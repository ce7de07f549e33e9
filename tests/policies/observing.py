"""Reads an engine's notices, and gives tools a gate to wait at."""

import asyncio

from toolrail.events import Notice


async def notices(stream, kind):
    """The details of each notice of this kind so far. Closes `stream`."""
    stream.close()
    return [e.details async for e in stream if isinstance(e, Notice) and e.kind == kind]


class Gates:
    """Each run of a tool waits in `enter` until the test gives it a value or an exception."""

    def __init__(self):
        self.runs = []

    async def enter(self):
        self.runs.append(asyncio.get_running_loop().create_future())
        return await self.runs[-1]


async def started(clock, work):
    task = asyncio.ensure_future(work)
    await clock.advance()
    return task
