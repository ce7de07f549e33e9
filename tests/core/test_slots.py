import asyncio

from tests.support import cancel, until
from toolrail.core.slots import Slots
from toolrail.testing import FakeClock


async def queue(slots, clock, count):
    tasks = [asyncio.create_task(slots.acquire(5, clock)) for _ in range(count)]
    await until(lambda: slots.waiting == count)
    return tasks


async def test_slots_go_to_waiters_in_order_and_not_to_a_newcomer():
    slots = Slots(1)
    assert slots.try_acquire()
    first, second = await queue(slots, FakeClock(), 2)
    slots.release()
    assert not slots.try_acquire()
    assert await first
    assert not second.done()
    await asyncio.to_thread(slots.release)
    assert await second
    assert (slots.used, slots.waiting) == (1, 0)


async def test_a_waiter_whose_time_is_up_leaves_the_queue():
    slots, clock = Slots(1), FakeClock()
    slots.try_acquire()
    assert not await clock.run(slots.acquire(5, clock))
    assert (clock.elapsed, slots.used, slots.waiting) == (5, 1, 0)


async def test_a_slot_handed_to_a_cancelled_waiter_goes_to_the_next():
    slots = Slots(1)
    slots.try_acquire()
    first, second = await queue(slots, FakeClock(), 2)
    slots.release()
    await cancel(first)
    assert await second
    assert slots.used == 1


async def test_resizing_admits_waiters_and_evicts_nobody():
    slots = Slots(1)
    slots.try_acquire()
    waiters = await queue(slots, FakeClock(), 2)
    slots.resize(3)
    assert await asyncio.gather(*waiters) == [True, True]
    slots.resize(1)
    slots.release()
    assert (slots.used, slots.try_acquire()) == (2, False)
