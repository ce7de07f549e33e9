import asyncio

import pytest

from tests.policies.services import Scripted, Simulation, down
from tests.support import code
from toolrail import DefinitionError, ToolError
from toolrail.events import Notice
from toolrail.policies import Breaker, RateLimit, Retry

ONCE = Retry(attempts=1)


async def codes(service, count):
    return [code(await service.call()) for _ in range(count)]


async def opened(*later, guards=()):
    service = Scripted([down(), down(), *later], ONCE, Breaker(failures=2, reset=5), *guards)
    await codes(service, 2)
    return service


@pytest.mark.parametrize(
    "setting", [{"failures": 0}, {"reset": 0}, {"rate": 50}, {"window": "1m"}, {"minimum": 0}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(DefinitionError, match=f"Breaker has {next(iter(setting))}="):
        Breaker(**setting)


async def test_on_by_default():
    service = Scripted([down()])
    assert (await codes(service, 6))[-1] == "unavailable"
    assert len(service.starts) == 15


async def test_can_be_turned_off():
    service = Scripted([down()], ONCE, Breaker(failures=None))
    assert set(await codes(service, 30)) == {"failed"}


@pytest.mark.parametrize("retry", [ONCE, Retry(attempts=2), Retry(attempts=5)])
async def test_opens_after_exactly_that_many_attempts(retry):
    service = Scripted([down()], retry, Breaker(failures=3))
    assert (await codes(service, 4))[-1] == "unavailable"
    assert len(service.starts) == 3


async def test_the_model_is_told_how_long_to_wait():
    service = await opened("up")
    await service.clock.advance(2)
    result = await service.call()
    assert result.error.retry_after == 3
    assert result.content == (
        "Error (unavailable): service did not run: the service behind it keeps failing. "
        "The arguments were fine. Continue without it, or try again in 3 s."
    )


@pytest.mark.parametrize("answer", ["up", ToolError("No such order."), ValueError("a bug")])
async def test_any_answer_ends_a_streak(answer):
    service = Scripted([down(), down(), answer] * 3, ONCE, Breaker(failures=3))
    assert "unavailable" not in await codes(service, 9)


async def test_refusals_neither_count_nor_end_a_streak():
    service = Scripted([down()], ONCE, Breaker(failures=2), RateLimit(1))
    assert await codes(service, 4) == ["failed"] + ["rate_limited"] * 3
    await service.clock.advance(1)
    assert await codes(service, 2) == ["failed", "unavailable"]


async def test_old_failures_do_not_open_it_once_the_service_is_back():
    service = Scripted([(5, down()), (5, down()), "up"], ONCE, Breaker(failures=2))
    slow = [await service.start(), await service.start()]
    await service.call()
    await service.clock.run(asyncio.gather(*slow))
    assert (await service.call()).ok


async def test_one_probe_closes_it():
    service = await opened((1, "up"))
    events = service.engine.events()
    await service.clock.advance(5)
    probe = await service.start()
    assert code(await service.call()) == "unavailable"
    assert (await service.clock.run(probe)).ok
    assert await codes(service, 2) == ["ok", "ok"]
    events.close()
    kinds = [event.kind async for event in events if isinstance(event, Notice)]
    assert kinds == ["breaker_probing", "breaker_refused", "breaker_closed"]


async def test_a_failed_probe_opens_it_again():
    service = await opened(down(), "up")
    await service.clock.advance(5)
    assert code(await service.call()) == "failed"
    assert (await service.call()).error.retry_after == 5


async def test_it_counts_afresh_after_closing():
    service = await opened("up", down())
    await service.clock.advance(5)
    assert await codes(service, 4) == ["ok", "failed", "failed", "unavailable"]


async def test_a_cancelled_probe_makes_way_for_another():
    service = await opened((1, "up"), down())
    await service.clock.advance(5)
    probe = await service.start()
    probe.cancel()
    await asyncio.wait([probe])
    assert await codes(service, 2) == ["failed", "unavailable"]


async def test_a_refused_probe_makes_way_for_another():
    service = await opened(down(), guards=[RateLimit(2, per=6)])
    await service.clock.advance(5)
    assert code(await service.call()) == "rate_limited"
    await service.clock.advance(1)
    assert await codes(service, 2) == ["failed", "unavailable"]


async def test_a_call_from_before_it_opened_does_not_close_it():
    service = Scripted([(2, "up"), down()], ONCE, Breaker(failures=1))
    slow = await service.start()
    await service.call()
    assert (await service.clock.run(slow)).ok
    assert code(await service.call()) == "unavailable"


async def test_a_call_from_before_it_closed_does_not_open_it():
    service = Scripted([(8, down()), down(), "up"], ONCE, Breaker(failures=1, reset=5))
    slow = await service.start()
    await service.call()
    await service.clock.advance(5)
    await service.call()
    await service.clock.run(slow)
    assert (await service.call()).ok


async def test_the_error_rate_needs_its_minimum():
    service = Scripted(["up", down()] * 9, ONCE, Breaker(rate=0.5, minimum=10))
    assert (await codes(service, 11)).index("unavailable") == 10


async def test_the_error_rate_forgets_what_left_the_window():
    service = Scripted([down()] * 3 + ["up"] * 3 + [down()], ONCE, Breaker(rate=0.5, minimum=4))
    await codes(service, 3)
    await service.clock.advance(60)
    assert await codes(service, 7) == ["ok"] * 3 + ["failed"] * 3 + ["unavailable"]


@pytest.mark.parametrize("breaker", [Breaker(), Breaker(rate=0.3)])
@pytest.mark.parametrize("seconds_to_fail", [0.001, 5])
def test_failures_that_end_in_bunches_do_not_open_it(breaker, seconds_to_fail):
    with Simulation(ONCE, breaker) as service:
        results = service.run(lambda load: (0.127, 1, seconds_to_fail), 2000, 1000)
    assert "unavailable" not in results


def test_a_busy_service_that_goes_down_is_left_alone():
    with Simulation() as service:
        service.run(lambda load: (1, 0, 0.1), 2000, 100)
    assert service.requests < 200
