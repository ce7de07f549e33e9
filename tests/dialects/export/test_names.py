import re

from hypothesis import given, settings
from hypothesis import strategies as st

from toolrail.dialects.export.names import portable_names

VALID = re.compile(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}")
NAMES = st.lists(
    st.text(max_size=8)
    | st.text("a._-1\n", max_size=3)
    | st.text("ab.", max_size=6).map(lambda tail: "x" * 61 + tail)
)


@settings(max_examples=200, deadline=None)
@given(NAMES)
def test_names_are_valid_distinct_and_independent_of_order(names):
    mapped = portable_names(names)
    assert mapped.keys() == set(names)
    assert len(set(mapped.values())) == len(mapped)
    assert portable_names(reversed(names)) == mapped
    for name, seen in mapped.items():
        assert VALID.fullmatch(seen)
        assert seen == name if VALID.fullmatch(name) else seen not in names


@settings(max_examples=100, deadline=None)
@given(NAMES)
def test_a_mapped_name_gives_way_to_a_tool_that_really_has_it(names):
    real = list(portable_names(names).values())
    mapped = portable_names(names + real)
    assert [mapped[name] for name in real] == real
    assert len(set(mapped.values())) == len(mapped)


def test_an_uncontested_name_stays_readable():
    assert list(portable_names(["math.gcd", "3d render"]).values()) == ["math_gcd", "_3d_render"]


def test_checksums_are_the_same_in_every_process():
    assert portable_names(["math.gcd", "math_gcd", "天气"]) == {
        "math.gcd": "math_gcd_3386c684",
        "math_gcd": "math_gcd",
        "天气": "tool_fc4711bc",
    }
