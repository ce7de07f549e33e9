from toolrail.testing import FakeClock


async def test_a_timer_cancelled_by_one_due_at_the_same_instant_does_not_run():
    clock, ran = FakeClock(), []
    clock.call_later(1, lambda: second.cancel())
    second = clock.call_later(1, ran.append, "second")
    clock.call_later(1, ran.append, "third")
    await clock.advance(1)
    assert ran == ["third"]
