import gc
import threading

from tests.store.backends import connect
from tests.support import until
from toolrail import Engine, tool
from toolrail.observe import observer


async def test_closing_waits_for_a_batch_that_is_being_made(sqlite_url, monkeypatch):
    making, go_on, flush = threading.Event(), threading.Event(), observer.Observer.flush

    def held(items):
        making.set()
        go_on.wait(30)
        return items

    monkeypatch.setattr(observer, "giving_way", held)
    monkeypatch.setattr(observer.Observer, "flush", lambda self: (go_on.set(), flush(self)))
    async with Engine([tool(lambda: 1, name="one", effect="write")], sqlite_url) as engine:
        await engine.call("one")
        await until(making.is_set)
    with connect(sqlite_url) as connection:
        assert connection.execute("SELECT 1 FROM toolrail_records").fetchall()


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
