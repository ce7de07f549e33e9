import asyncio

import pytest

from tests.policies.observing import notices
from tests.policies.services import Scripted, Simulation, down
from tests.support import code
from toolrail import DefinitionError, Engine, ToolError, tool
from toolrail.policies import Breaker, Concurrency, RateLimit, Retry

NO_BREAKER = Breaker(failures=None)
IDEMPOTENT = {"effect": "write", "idempotent": True}


@pytest.mark.parametrize(
    ("options", "attempts"),
    [
        ({"effect": "pure"}, 1),
        ({"effect": "read"}, 3),
        ({"effect": "write"}, 1),
        ({"effect": None}, 1),
        (IDEMPOTENT, 3),
    ],
)
async def test_default_attempts_follow_the_effect(options, attempts):
    service = Scripted([down()], **options)
    assert code(await service.call()) == "failed"
    assert len(service.starts) == attempts


@pytest.mark.parametrize("effect", ["write", None])
def test_retrying_a_plain_write_is_a_definition_error(effect):
    with pytest.raises(DefinitionError, match="idempotent=True"):
        Scripted(["done"], Retry(attempts=2), effect=effect)


@pytest.mark.parametrize("effect", ["read", "write"])
async def test_one_attempt_turns_it_off(effect):
    service = Scripted([down(), "up"], Retry(attempts=1), effect=effect)
    assert code(await service.call()) == "failed"


async def test_an_engine_wide_retry_passes_over_writes():
    runs = []

    async def fail(kind: str):
        runs.append(kind)
        raise down()

    tools = [tool(fail, name=effect, effect=effect) for effect in ("read", "write")]
    engine = Engine(tools, policies=[Retry(attempts=4, delay=0)])
    for name in ("read", "write"):
        await engine.call(name, {"kind": name})
    assert runs == ["read"] * 4 + ["write"]


@pytest.mark.parametrize(
    "setting",
    [
        {"attempts": 0},
        {"attempts": 2.5},
        {"attempts": True},
        {"delay": -1},
        {"delay": float("nan")},
        {"factor": 0.5},
        {"jitter": 2},
        {"deadline": 0},
        {"budget": 20},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(DefinitionError, match=f"Retry has {next(iter(setting))}=.* Give "):
        Retry(**setting)


@pytest.mark.parametrize("error", [ToolError("No such order."), ValueError("a bug")])
async def test_a_lasting_failure_ends_the_call(error):
    service = Scripted([down(), error, "up"])
    assert not (await service.call()).error.transient
    assert len(service.starts) == 2


@pytest.mark.parametrize(("factor", "sleeps"), [(2, [1, 2, 4, 5]), (1, [1, 1, 1, 1])])
async def test_backoff(factor, sleeps):
    service = Scripted([down()], Retry(5, 1, factor=factor, max_delay=5, jitter=0))
    await service.call()
    assert service.clock.sleeps == sleeps


async def test_jitter_spreads_delays_within_its_share():
    service = Scripted([down()], Retry(10, 1, factor=1))
    await service.call()
    assert len(set(service.clock.sleeps)) > 1
    assert all(0.5 <= sleep <= 1 for sleep in service.clock.sleeps)


async def test_waits_as_long_as_the_service_asks():
    service = Scripted([down(retry_after=7), "up"])
    events = service.engine.events()
    assert (await service.call()).value == "up"
    assert service.starts == [0, 7]
    assert await notices(events, "retry") == [{"attempt": 2, "delay": 7, "code": "failed"}]


@pytest.mark.parametrize("retry", [Retry(), Retry(max_delay=600, deadline=60)])
async def test_too_long_a_wait_is_passed_to_the_model(retry):
    service = Scripted([down(retry_after=120), "up"], retry)
    result = await service.call()
    assert result.content == (
        "Error (failed): The service is down. Continue without it, or try again in 120 s."
    )
    assert (result.error.retry_after, service.clock.elapsed) == (120, 0)


async def test_a_first_refusal_is_not_retried():
    service = Scripted(["up"], RateLimit(1, per=0.01))
    await service.call()
    assert code(await service.call()) == "rate_limited"


@pytest.mark.parametrize("guard", [Breaker(failures=1, reset=60), RateLimit(1, per=60)])
async def test_a_refused_retry_gives_the_real_failure_and_the_wait(guard):
    service = Scripted([down(), "up"], guard)
    result = await service.call()
    assert result.error.message == "The service is down. Continue without it, or try again in 60 s."
    assert len(service.starts) == 1


@pytest.mark.parametrize(
    ("later", "guards"),
    [
        (ToolError("Already paid."), []),
        (down(retry_after=600), []),
        ("done", [RateLimit(1, per=60)]),
        ("done", [Breaker(failures=1)]),
    ],
)
async def test_a_write_in_doubt_stays_in_doubt(later, guards):
    service = Scripted([ConnectionError(), later], *guards, **IDEMPOTENT)
    result = await service.call()
    assert code(result) == "outcome_unknown"
    assert "try again" not in result.content


async def test_a_success_settles_a_write_in_doubt():
    service = Scripted([ConnectionError(), down(), "done"], **IDEMPOTENT)
    assert (await service.call()).value == "done"


async def test_the_deadline_cuts_a_read_short():
    service = Scripted([(2, down()), (9, "late")], Retry(deadline=5))
    result = await service.call()
    assert (code(result), service.clock.elapsed, len(service.starts)) == ("timeout", 5, 2)


async def test_a_read_cut_short_counts_towards_the_breaker():
    service = Scripted([(9, "late")], Retry(deadline=1), Breaker(failures=2))
    assert [code(await service.call()) for _ in range(3)] == ["timeout", "timeout", "unavailable"]


async def test_the_deadline_leaves_a_write_running_and_its_result_is_kept():
    service = Scripted([(9, "done")], Retry(deadline=5), effect="write")
    assert (code(await service.call()), service.clock.elapsed) == ("outcome_unknown", 5)
    await service.clock.advance(5)
    assert (await service.call()).value == "done"
    assert len(service.starts) == 1


async def test_a_write_still_queued_at_the_deadline_never_runs():
    service = Scripted(["done"], Retry(deadline=5), RateLimit(1, 9, wait=20), effect="write")
    await service.call(1)
    assert "did not run" in (await service.call(2)).content
    await service.clock.advance(30)
    assert len(service.starts) == 1


@pytest.mark.parametrize("steps", [[down()], [(9, "late")]])
async def test_cancelling_ends_the_attempts_and_frees_the_slot(steps):
    service = Scripted([*steps, "up"], Retry(deadline=60), Concurrency(1, wait=0))
    task = await service.start()
    task.cancel()
    await asyncio.wait([task])
    await service.clock.advance(1)
    assert len(service.starts) == 1
    assert (await service.call()).value == "up"


async def test_a_quiet_tool_gets_its_retries_for_several_calls_in_a_row():
    service = Scripted([down(), down(), "up"] * 8)
    assert [code(await service.call()) for _ in range(8)] == ["ok"] * 8


async def test_the_budget_runs_out_and_comes_back_after_a_quiet_minute():
    service = Scripted([down()], NO_BREAKER)
    events = service.engine.events()
    for _ in range(8):
        await service.call()
    assert (await notices(events, "retry_stopped"))[-1] == {"reason": "budget"}
    await service.clock.advance(60)
    service.steps = [down(), down(), "up"]
    assert (await service.call()).ok


def outage(load):
    return 1, 0, 0.001


@pytest.mark.parametrize("callers", [1, 20, 200])
@pytest.mark.parametrize("healthy_before", [0, 1000])
def test_an_outage_is_not_multiplied(callers, healthy_before):
    with Simulation(NO_BREAKER) as service:
        if healthy_before:
            service.run(lambda load: (0, 0.01, 0), healthy_before, callers)
        service.run(outage, 200, callers)
    assert service.requests < 1.3 * 200


def test_the_budget_can_be_lifted():
    with Simulation(NO_BREAKER, Retry(budget=None)) as service:
        service.run(outage, 100, 10)
    assert service.requests == 300


@pytest.mark.parametrize(
    ("callers", "seconds_to_fail"), [(1, 0.001), (100, 0.001), (5000, 0.001), (5000, 5)]
)
def test_the_defaults_hide_a_flaky_service(callers, seconds_to_fail):
    with Simulation() as service:
        codes = service.run(lambda load: (0.127, 0.5, seconds_to_fail), 5000, callers)
    assert set(codes) == {"ok", "failed"}
    assert codes.count("failed") < 25
