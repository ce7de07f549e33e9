"""What the observer's tests share."""

import json

from toolrail import Engine, tool
from toolrail.testing import ScriptedTurn


@tool(effect="read")
async def weather(city: str, days: int = 1):
    return {"city": city, "degrees": 21.46, "sky": "light rain"}


def echo(**arguments):
    return arguments


def answer(text, **options):
    return ScriptedTurn(text=text, **options).body()


def flushed(engine):
    engine.observer.flush()
    return engine.records


class Watched:
    """An engine without a store, and all that its observer has handed on."""

    def __init__(self, *tools, **options):
        self.engine = Engine(tools, **options)
        self.batches = []
        self.engine.observer.add(self)

    def take(self, batch):
        self.batches.append(batch)

    def flush(self):
        pass

    def records(self, kind="call"):
        self.engine.observer.flush()
        return [r for batch in self.batches for r in batch.records if kind in (None, r["kind"])]

    def everything(self):
        records = self.records(None)
        tallies = [(t.counts, t.spread) for t in self.engine.observer.totals().values()]
        return json.dumps([records, tallies], ensure_ascii=False)
