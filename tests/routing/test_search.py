import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from tests import corpus
from tests.routing.support import crowd, large, made, names
from toolrail import Caller, Engine, Tool, find_tools, tool
from toolrail.routing.lanes import LARGEST, Lanes

TOOLS = [
    made("listHTTPServers"),
    made("sync", "Copy commits to GitHub."),
    made("ship", "Sends parcels."),
    made("erase_user"),
    made("calc_mortgage"),
    made("ec2_status"),
    made("s3_status"),
    made("report_2025"),
    made("report_2026"),
    made("lights_on"),
    made("lights_off"),
    made("menu", "What the café serves."),
    made("zh_weather", "查询城市的天气预报"),
    made("zh_train", "预订火车票"),
    made("ja_hotel", "ホテルの予約をする"),
    made("ko_air", "에어컨을 켭니다"),
    made("ru_city", "Погода в городе"),
    made("hi_train", "रेल टिकट"),
    made("paint", properties={"wall": {"properties": {"hue": {"enum": ["magenta", 3]}}}}),
    made("agenda", properties={"date": {"description": "Which afternoon."}}),
]


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("which http server is there?", "listHTTPServers"),
        ("github", "sync"),
        ("SENDING", "ship"),
        ("delete", "erase_user"),
        ("calculate", "calc_mortgage"),
        ("status of S3", "s3_status"),
        ("the report for 2026", "report_2026"),
        ("turn the lights off", "lights_off"),
        ("cafe", "menu"),
        ("明天上海天气怎么样？", "zh_weather"),
        ("帮我买票", "zh_train"),
        ("東京のﾎﾃﾙを探して", "ja_hotel"),
        ("거실 에어컨 실행", "ko_air"),
        ("ПОГОДА", "ru_city"),
        ("टिकट", "hi_train"),
        ("hue", "paint"),
        ("magenta", "paint"),
        ("afternoons", "agenda"),
        ("what is there on 2027-03-01?", "agenda"),
        ("\ufeffgithub\r\n", "sync"),
    ],
)
def test_what_finds_a_tool(query, name):
    assert Engine(TOOLS).search(query)[0].name == name


def test_a_function_is_found_by_its_nested_types():
    class Seat(BaseModel):
        cabin: Literal["economy", "business"]

    @tool
    def reserve(seat: Seat): ...

    assert names(Engine([reserve, *TOOLS]).search("economy")) == ["reserve"]


@pytest.mark.parametrize("query", ["", "  ", "the of and", "xylophone", "?!", "\ud800"])
def test_a_query_that_matches_nothing(query):
    assert Engine(TOOLS).search(query) == []


def test_an_engine_with_no_tools():
    assert Engine([]).search("anything") == []


def test_matches_come_best_first_with_both_names():
    matches = large().search("weather, orders and telescopes", k=5)
    assert len(matches) == 5
    assert [m.score for m in matches] == sorted((m.score for m in matches), reverse=True)
    assert {m.name: m.offered_as for m in matches}["weather.get"] == "weather_get"
    assert large().search("weather", k=0) == []
    assert len(large().search("telescope", k=1000)) == 15


def test_a_name_that_is_written_out_wins():
    engine = Engine([made("order_get", "Get an order."), made("get_order"), made("do"), *TOOLS])
    assert engine.search("Please use `get_order`.")[0].name == "get_order"
    assert names(engine.search("do")) == ["do"]
    assert engine.search("what to do") == []


@pytest.mark.parametrize("joiner", [". ", " and ", "\n", "，然后"])
def test_the_second_wish_is_not_crowded_out(joiner):
    dabblers = [made(f"kit_{n}", "Aim, write, fold.") for n in range(12)]
    engine = Engine([*dabblers, made("jot", "A page."), *crowd("other", 100)])
    assert "jot" not in names(engine.search("aim write fold page"))
    assert "jot" in names(engine.search(f"aim{joiner}write{joiner}fold{joiner}page"))


def test_callers_find_only_what_they_may_use():
    engine = large(find_tools)
    clerk = engine.session(caller=Caller("u1", {"refunds"}))
    assert names(clerk.search("refund_order"))[0] == "refund_order"
    for session in (engine.session(), engine.session(caller=Caller("u2", {"other"}))):
        assert names(session.search("refund_order", k=1)) == ["get_order"]
    assert "find_tools" not in names(engine.search("find tools"))


def test_a_session_searches_the_version_that_it_has():
    old, new = made("t", "Apples.", version="1.0"), made("t", "Pears.", version="2.0")
    session = Engine([old, new]).session()
    assert (names(session.search("pears")), session.search("apples")) == (["t"], [])


@pytest.mark.parametrize("filler", ["lorem ", "z", "7", "字", "a.", "_", ". ", "ﷺ"])
def test_a_request_at_either_end_of_a_huge_text(filler):
    engine, text = Engine(TOOLS), filler * 2_000_000
    assert "sync" in names(engine.search(f"github {text}"))
    assert "sync" in names(engine.search(f"{text} github"))


def test_thousands_of_matching_terms_do_not_spill_into_another_tool():
    text = "".join(map(chr, range(0x4E00, 0x4E00 + 3900)))
    engine = Engine([made("before"), made("wordy", text), made("after"), *crowd("x", 300)])
    assert names(engine.search(f"{text}。{text[::-1]}")) == ["wordy"]


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="A query is text"):
        large().search(None)
    with pytest.raises(ValueError, match="k is a whole number"):
        large().search("weather", -1)


def test_threads_share_one_index():
    engine = large()
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(engine.search, ["weather forecasts"] * 32))
    assert found == [large().search("weather forecasts")] * 32


SCORES = st.integers(0, 3) | st.integers(0, LARGEST)


@settings(max_examples=200)
@given(st.lists(st.tuples(SCORES, SCORES), min_size=1), st.integers(0, 12))
def test_lanes_agree_with_plain_lists(pairs, k):
    lanes = Lanes(len(pairs))
    first, second = (lanes.pack(dict(enumerate(side))) for side in zip(*pairs, strict=True))
    larger = [max(pair) for pair in pairs]
    ranked = sorted(((n, s) for n, s in enumerate(larger) if s), key=lambda row: -row[1])
    assert lanes.best(lanes.larger(first, second), max(larger), k) == ranked[:k]


def test_recall_on_bfcl():
    engine = Engine(
        Tool.from_schema(lambda **_: None, **row) for row in corpus.rows("bfcl/tools.jsonl")
    )
    rows = corpus.rows("bfcl/routing.jsonl")
    found = sum(set(row["expect"]) <= set(names(engine.search(row["query"]))) for row in rows)
    assert found / len(rows) >= 0.92


def test_lexical_search_loads_no_array_library():
    program = (
        "import sys, toolrail\n"
        "def weather(): ...\n"
        "engine = toolrail.Engine([weather])\n"
        "assert 'Stemmer' not in sys.modules\n"
        "assert engine.search('weather') and 'numpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
