"""The connection to Redis: its URL, its keys, its round trips, and outages."""

import asyncio
import sys
import threading

import pytest

from tests.policies.observing import notices
from tests.replicas.service import Service, codes_of, reconnected
from tests.support import cancel, code
from toolrail import Caller, DefinitionError, Engine, tool
from toolrail.policies import Breaker, Budget, Cache, Concurrency, Cost, Invalidate, RateLimit
from toolrail.store.redis.server import Server


@pytest.mark.parametrize(
    "url",
    [
        "http://:hunter2@127.0.0.1",
        "redis://:hunter2/x@127.0.0.1",
        "redis://:1?hunter2@127.0.0.1",
        "redis://:1#hunter2@127.0.0.1",
        "redis://:hunter2@127.0.0.1?prefix=",
        "redis://:hunter2@127.0.0.1?prefx=a",
        "redis://:hunter2@127.0.0.1?replicas=0",
        ["hunter2"],
    ],
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(DefinitionError, match="Redis URL is not valid") as raised:
        Engine([], redis=url)
    assert "hunter2" not in str(raised.value)
    assert raised.value.__context__ is None


def test_a_missing_driver_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "toolrail.store.redis.server", None)
    with pytest.raises(DefinitionError, match=r"\[redis\]"):
        Engine([], redis="redis://127.0.0.1")


async def test_every_key_expires_and_names_no_caller_or_argument(replica, redis_server, redis_url):
    @tool(effect="read", policies=[Cache(60), Cost(1), RateLimit(9, 60, by="caller")])
    async def find(text: str) -> int:
        if text != "secret":
            raise ConnectionError
        return 1

    policies = [Budget(session=9, caller=9), Concurrency(9), Breaker(rate=0.9)]
    held = Service(Cache(60))
    engine = replica(find, held.tool, policies=policies, url=redis_url.replace("redis", "valkey"))
    running = await held.begun(engine.call("service"))
    for text in ("secret", "secret too"):
        await engine.call("find", {"text": text}, Caller("secret", ["secret"]))
    with redis_server.client() as client:
        keys = {key.decode(): client.pttl(key) for key in client.scan_iter(count=1000)}
    await cancel(running)
    kinds = {"replicas", "cache", "epoch", "budget", "rate", "slots", "breaker"}
    assert {key.split("|")[1] for key in keys} >= kinds
    assert [key for key, life in keys.items() if life == -1 or "secret" in key] == []


async def test_a_read_takes_two_round_trips_and_a_hit_one(replica, monkeypatch):
    trips, exchange = [], Server.exchange
    monkeypatch.setattr("toolrail.store.redis.link.RENEW_SECONDS", 600)
    monkeypatch.setattr(Server, "exchange", lambda *args: trips.append(1) or exchange(*args))
    engine = replica(Service(Cache(600), RateLimit(9, 600), Cost(1), Budget(caller=9)).tool)
    counts = [(await engine.call("service")).ok and len(trips) for _ in range(3)]
    assert counts == [2, 3, 4]


async def test_one_engine_serves_several_threads_and_loops(replica):
    lock, runs = threading.Lock(), []

    @tool(effect="read", policies=[RateLimit(25, per=600)])
    def count() -> None:
        with lock:
            runs.append(1)

    engine = replica(count)

    def work():
        return [code(asyncio.run(engine.call("count"))) for _ in range(10)]

    done = await asyncio.gather(*(asyncio.to_thread(work) for _ in range(4)))
    assert sum(each.count("ok") for each in done) == len(runs) == 25


async def test_in_an_outage_limits_fall_back_to_a_share_and_say_so(replica, redis_server, caplog):
    service = Service(RateLimit(12, per=600))
    engines = [replica(service.tool) for _ in range(3)]
    await codes_of(engines, 6)
    redis_server.stop()
    events = engines[0].events()
    assert await codes_of(engines, 9) == ["ok"] * 6 + ["rate_limited"] * 3
    assert await notices(events, "redis_down") == [{"replicas": 3}] * 3
    assert caplog.text.count("keeps to 1/3 of each limit") == 3
    assert redis_server.password not in caplog.text
    redis_server.start()
    await reconnected(*engines)
    assert await codes_of(engines[:1], 7) == ["ok"] * 6 + ["rate_limited"]


async def test_a_replica_born_in_an_outage_takes_the_share_in_its_url(
    replica, redis_server, redis_url
):
    redis_server.stop()
    limited, slots = Service(RateLimit(8, per=600)), Service(Concurrency(4, wait=0), name="slots")
    engine = replica(limited.tool, slots.tool, url=f"{redis_url}&replicas=4")
    assert await codes_of([engine], 3) == ["ok", "ok", "rate_limited"]
    held = await slots.begun(engine.call("slots"))
    assert code(await engine.call("slots")) == "unavailable"
    await cancel(held)


async def test_in_an_outage_caches_miss_budgets_refuse_and_breakers_work(replica, redis_server):
    cached = Service(Cache(600), Breaker(2, 600))
    paid = Service(Cost(1), Budget(caller=2), name="paid")
    engine = replica(cached.tool, paid.tool)
    await engine.call("service"), await engine.call("paid")
    redis_server.stop()
    assert [(await engine.call("service")).value for _ in range(2)] == [2, 3]
    assert (code(await engine.call("paid")), paid.runs) == ("unavailable", 1)
    assert await codes_of([engine], 3, arguments={"n": -1}) == ["failed", "failed", "unavailable"]
    redis_server.start()
    await reconnected(engine)
    assert await codes_of([engine], 2, "paid") == ["ok", "over_budget"]


async def test_a_write_during_an_outage_invalidates_afterwards(replica, redis_server):
    write = Service(Invalidate("service"), name="write", effect="write")
    engine = replica(Service(Cache(600)).tool, write.tool)
    await engine.call("service")
    redis_server.stop()
    assert (await engine.call("write")).ok
    redis_server.start()
    await reconnected(engine)
    assert [(await engine.call("service")).value for _ in range(2)] == [2, 2]


async def test_only_the_first_call_waits_for_a_frozen_server(replica, redis_server):
    engine = replica(Service(Cache(600)).tool, url=redis_server.fresh_url(timeout=0.2))
    with redis_server.frozen():
        assert (await engine.call("service")).ok
        assert engine._runtime.redis.ask([("leave",)]).result() is None
    await reconnected(engine)


async def test_a_write_cancelled_while_redis_hears_of_it_keeps_its_outcome(replica, redis_server):
    write = Service(Concurrency(1), effect="write")
    engine = replica(write.tool)
    task = await write.begun(engine.call("service", key="k"))
    with redis_server.frozen():
        write.release()
        for _ in range(50):
            await asyncio.sleep(0)
        task.cancel()
    await asyncio.wait([task])
    await engine.aclose()
    result = await engine.call("service", key="k")
    assert (task.cancelled(), result.value, result.replayed) == (True, 1, True)


async def test_a_restart_between_calls_is_no_outage(replica, redis_server, monkeypatch, caplog):
    monkeypatch.setattr("toolrail.store.redis.link.RENEW_SECONDS", 600)
    engine = replica(Service(Cost(1), Budget(caller=2), Breaker(None)).tool)
    await engine.call("service")
    redis_server.stop()
    redis_server.start()
    assert (await codes_of([engine], 2), caplog.text) == (["ok", "over_budget"], "")


async def test_a_full_server_counts_as_down(replica, redis_server):
    engine = replica(Service(Cost(1), Budget(caller=1)).tool)
    with redis_server.client() as client:
        client.config_set("maxmemory", 1)
        refused = await engine.call("service")
        client.config_set("maxmemory", 0)
    await reconnected(engine)
    assert [code(refused), *await codes_of([engine], 2)] == ["unavailable", "ok", "over_budget"]
