import asyncio
from decimal import Decimal

import pytest

from tests.policies.observing import notices
from tests.replicas.service import Service, codes_of
from tests.support import cancel, code, codes, said
from toolrail import Caller, Context, tool
from toolrail.builtins import run_plan
from toolrail.policies import Budget, Cache, Cost, RateLimit


def charging(*policies):
    @tool(effect="read", policies=policies)
    async def service(ctx: Context, amount: float = 1) -> None:
        ctx.charge(amount)

    return service


@pytest.mark.parametrize(
    ("cost", "limit", "admitted"),
    [(0.1, 0.3, 3), (3, 10, 3), (10**12, 3 * 10**12, 3), (Decimal("4000000.000000001"), 12e6, 2)],
)
async def test_concurrent_calls_never_overspend(replica, cost, limit, admitted):
    service = Service(Cost(cost))
    engines = [replica(service.tool, policies=[Budget(caller=limit)]) for _ in range(3)]
    results = await asyncio.gather(*(engines[n % 3].call("service") for n in range(20)))
    assert sorted(map(code, results)) == ["ok"] * admitted + ["over_budget"] * (20 - admitted)


async def test_what_was_not_spent_is_given_back(replica):
    engines = [replica(charging(Cost(0.5)), policies=[Budget(caller=1, per=600)]) for _ in "ab"]
    events = engines[1].events()
    assert await codes_of(engines, 3, arguments={"amount": 0.3}) == ["ok", "ok", "over_budget"]
    assert await notices(events, "cost") == [{"amount": 0.3, "left": {"caller": 0.4}}]
    assert 500 < (await engines[1].call("service")).error.retry_after <= 600


async def test_a_tool_with_no_estimate_stops_on_a_replica_that_never_saw_it_charge(replica):
    engines = [replica(charging(), policies=[Budget(caller=2)]) for _ in range(3)]
    assert await codes_of(engines, 3) == ["ok", "ok", "over_budget"]


async def test_a_replica_that_starts_in_an_outage_does_not_overspend(replica, redis_server):
    assert await codes_of([replica(charging(Budget(caller=1)))], 2) == ["ok", "over_budget"]
    redis_server.stop()
    assert await codes_of([replica(charging(Budget(caller=1)))], 1) == ["unavailable"]


async def test_calls_that_never_start_pay_nothing(replica):
    budget = Budget(session=3, turn=1)
    service, other = Service(Cost(1), RateLimit(1, 600)), Service(Cost(1), name="other")
    engine = replica(service.tool, other.tool, policies=[budget])
    session, turn = engine.session("s"), [("service", {}), ("other", {})]
    assert codes(await session.respond(said(*turn))) == ["ok", "over_budget"]
    assert codes(await session.respond(said(turn[0]))) == ["rate_limited"]
    later = [codes(await session.respond(said(turn[1])))[0] for _ in range(3)]
    assert later == ["ok", "ok", "over_budget"]


async def test_a_call_cancelled_while_it_asks_leaves_nothing_behind(replica):
    service = Service(Cache(600), Cost(1), Budget(caller=1), RateLimit(1, 600))
    engine = replica(service.tool)
    asking = asyncio.ensure_future(engine.call("service"))
    await asyncio.sleep(0)
    await cancel(asking)
    events = engine.events()
    assert (await engine.call("service")).value == 1
    assert await notices(events, "cache") == [{"outcome": "miss"}]


async def test_budgets_callers_and_sessions_are_kept_apart(replica):
    def tools():
        both = Budget(caller=1)
        listed = {"a": both, "b": both, "c": Budget(caller=1)}
        return [Service(Cost(1), budget, name=name).tool for name, budget in listed.items()]

    first, second = replica(*tools()), replica(*tools()[::-1])
    assert code(await first.call("b")) == "ok"
    assert [code(await second.call(name)) for name in "abc"] == [*["over_budget"] * 2, "ok"]
    assert code(await second.call("a", None, Caller("ann"))) == "ok"


async def test_a_new_limit_keeps_what_was_spent(replica):
    engines = [replica(Service(Cost(1)).tool, policies=[Budget(caller=n)]) for n in (2, 3)]
    assert await codes_of(engines[:1], 2) == ["ok", "ok"]
    assert await codes_of(engines[1:], 2) == ["ok", "over_budget"]


async def test_a_plan_that_another_replica_has_left_no_money_for_does_not_start(replica):
    service = Service(Cost(1))
    first, second = (replica(service.tool, run_plan, policies=[Budget(caller=3)]) for _ in "ab")
    plan = {"steps": [{"id": f"step_{n}", "tool": "service", "args": {"n": n}} for n in (1, 2)]}
    assert code(await first.call("run_plan", plan)) == "ok"
    assert (code(await second.call("run_plan", plan)), service.runs) == ("over_budget", 2)
