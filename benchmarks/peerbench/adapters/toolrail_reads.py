"""toolrail's agent with the workload's tool declared `read`, as in `turn8` and `call`."""

from collections.abc import Sequence

from peerbench import common
from peerbench.adapters import toolrail
from peerbench.common import RunLoop, ToolFn, Turns
from toolrail import tool

DISTRIBUTIONS = toolrail.DISTRIBUTIONS


def make_loop(fns: Sequence[ToolFn], turns: Turns) -> RunLoop:
    if list(fns) != [common.forecast]:  # a probe, whose tools are not reads
        raise NotImplementedError
    return toolrail.make_loop([tool(common.forecast, effect="read")], turns)
