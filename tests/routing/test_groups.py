import asyncio
import re

import pytest

from tests.routing.support import large, made
from toolrail import Caller, DefinitionError, Engine
from toolrail.routing import Group, Routing
from toolrail.testing import FakeClock

SKY = Group("sky", ["telescope_*"], description="Astronomy")


async def shown(engine, request, caller=None):
    return set((await engine.session(caller=caller).select(request)).names) - {"find_tools"}


@pytest.mark.parametrize(
    "when", [["money back", "退款"], re.compile("(?i)back|退款"), lambda text: "BACK" in text]
)
async def test_a_rule_shows_its_group_and_leaves_the_others_out(when):
    engine = large(groups=[Group("orders", "*_order", when=when), SKY])
    request = "Moneys BACK for the telescope"
    assert await shown(engine, request) == {"get_order", "convert_currency"}
    assert "refund_order" in await shown(engine, request, Caller("u", {"refunds"}))
    assert "get_order" in await shown(engine, [request, "and Bob's?"])
    assert "telescope_0" in await shown(engine, [request, "Now aim the big telescope"])


@pytest.mark.parametrize(
    ("text", "holds"),
    [("我要退款吗", True), ("Paying now", True), ("a papaya", False), ("C++?", True), ("C", False)],
)
async def test_words_of_a_rule_match_whole(text, holds):
    groups = [Group("a", ["a"], when=["退款", "pay", "c++"]), Group("b", ["b"])]
    engine = Engine([made("a"), made("b")], routing=Routing(groups=groups))
    assert await shown(engine, text) == ({"a"} if holds else {"a", "b"})


async def test_a_large_group_is_searched_and_fills_the_places():
    engine = large(groups=[Group("sky", "telescope_*", when=["stars"])])
    found = await shown(engine, "stars through telescope_14")
    assert len(found) == 10
    assert "telescope_14" in found
    assert len(await shown(engine, "stars")) == 10


@pytest.mark.parametrize("is_async", [False, True])
async def test_the_classifier_is_asked_when_no_rule_holds(is_async):
    asked = []

    def classify(text, groups):
        asked.append((text, [group.description for group in groups]))
        return "sky"

    async def classify_later(text, groups):
        return [classify(text, groups)]

    groups = [Group("orders", "*_order", when=["parcel"]), SKY]
    engine = large(groups=groups, classifier=classify_later if is_async else classify)
    assert await shown(engine, "my parcel") == {"get_order"}
    assert "telescope_0" in await shown(engine, ["Where is Saturn tonight?", "and Mars?"])
    assert asked == [("Where is Saturn tonight?\nand Mars?", ["", "Astronomy"])]


@pytest.mark.parametrize("classifier", [lambda text: 1 / 0, lambda text: "no such", lambda text: 5])
async def test_a_failing_classifier_leaves_it_to_the_search(classifier, caplog):
    engine = large(groups=[SKY, Group("orders", "*_order")], classifier=classifier)
    assert await shown(engine, "my order") == {"get_order"}
    assert len(caplog.records) == 1


async def test_a_stuck_classifier_is_given_up_on(caplog):
    async def stuck(text):
        await asyncio.Event().wait()

    clock = FakeClock()
    showing = asyncio.create_task(
        shown(large(groups=[SKY], classifier=stuck, clock=clock), "order")
    )
    await clock.advance(11)
    assert await showing == {"get_order"}
    assert "no answer within 10 s" in caplog.text


def test_mistakes_in_groups():
    with pytest.raises(DefinitionError, match="a list of words"):
        Group("a", ["a"], when="refund|return")
    with pytest.raises(DefinitionError, match="same name"):
        Routing(groups=[SKY, SKY])
    with pytest.raises(DefinitionError, match="fits no tool"):
        large(groups=[Group("a", ["zzz*"])])
