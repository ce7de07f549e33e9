from __future__ import annotations

import inspect
from dataclasses import dataclass

import pytest

from toolrail import Caller, DefinitionError, Engine, Limits, tool
from toolrail.policies import Approval, Once, Retry


def plain(x: int) -> int:
    """Give x back."""
    return x


class Shelf:
    def __init__(self, size):
        self.size = size

    @tool(effect="read")
    async def count(self, extra: int) -> int:
        return self.size + extra

    @tool
    @classmethod
    def kind(cls) -> str:
        return cls.__name__

    @tool
    @staticmethod
    def unit() -> str:
        return "box"


def test_a_tool_is_still_its_function():
    made = tool(plain)
    assert (made(3), made.__name__, made.__doc__) == (3, "plain", "Give x back.")
    assert inspect.signature(made) == inspect.signature(plain)


async def test_methods_bind_to_their_instance():
    assert await Shelf(1).count(1) == 2
    engine = Engine([Shelf(5).count, Shelf.kind, Shelf(0).unit])
    assert (await engine.call("count", {"extra": 1})).value == 6
    assert [(await engine.call(name)).value for name in ("kind", "unit")] == ["Shelf", "box"]


async def test_postponed_annotations_may_name_local_types():
    def build():
        @dataclass
        class Point:
            x: int

        @tool
        def shift(points: list[Point]) -> int:
            return points[0].x

        return shift

    assert (await Engine([build()]).call("shift", {"points": [{"x": 2}]})).value == 2


@pytest.mark.parametrize("options", [{"idempotent": True}, {"policies": [Approval()]}])
def test_some_options_declare_a_write(options):
    assert (tool(plain, **options).effect, tool(plain).effect) == ("write", None)


@pytest.mark.parametrize(
    ("make", "fix"),
    [
        (lambda: Engine([plain, tool(plain)]), "Rename one"),
        (lambda: Engine(tool(plain)), "list of tools"),
        (lambda: Engine([Shelf.count]), "instance"),
        (lambda: tool("name"), "by keyword"),
        (lambda: tool(lambda: 1), 'name="..."'),
        (lambda: tool(plain, effect="reed"), "pure, read, write"),
        (lambda: tool(plain, run="elsewhere"), "task, thread"),
        (lambda: tool(plain, timeout=0), "above zero"),
        (lambda: Engine([tool(plain, policies=[Retry])]), r"Retry\(\.\.\.\)"),
        (lambda: Engine([plain], policies=[plain]), "call, proceed"),
        (lambda: Engine([tool(plain, policies=[Approval(), Approval()])]), "twice"),
        (lambda: Engine([tool(plain, policies=[Once("{y}")])]), "parameters are: x"),
        (lambda: Engine([tool(plain, policies=[Once("x")])]), r'Once\("\{x\}"\)'),
        (lambda: Engine([plain], resources={"db": 1}), "function that opens"),
        (lambda: Engine([plain]).session(caller="ann"), "Caller"),
        (lambda: Caller(""), "non-empty"),
        (lambda: Caller("ann", timezone="Oslo"), "Europe/Oslo"),
        (lambda: Limits(turn_calls=0), "above zero"),
    ],
)
def test_a_developers_mistake_raises_and_names_the_fix(make, fix):
    with pytest.raises(DefinitionError, match=fix):
        make()


def test_a_policy_outside_a_list_is_named():
    with pytest.raises(DefinitionError, match=r"policies=\[\.\.\.\]"):
        tool(plain, policies=Retry())


def test_a_direct_call_may_name_a_parameter_self():
    assert tool(lambda self: self, name="echo")(self=1) == 1
