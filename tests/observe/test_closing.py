import gc

from toolrail import Engine, tool


async def test_what_is_measured_while_it_closes_makes_no_later_batch():
    class Sink:
        late = None

        def take(self, batch):
            if self.late is not None:
                self.late.append(batch)

        def flush(self):
            self.late = []
            gc.collect()

    sink = Sink()
    async with Engine([tool(lambda: 1, name="one", effect="read")]) as engine:
        engine.observer.add(sink)
        await engine.call("one")
    engine.observer.totals()
    assert sink.late == []
