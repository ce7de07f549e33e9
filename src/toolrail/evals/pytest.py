"""Runs a suite as tests."""

from collections.abc import Callable
from os import PathLike
from typing import Any

import pytest

from toolrail.engine.bridge import run_sync
from toolrail.engine.engine import Engine
from toolrail.evals.cases import Case
from toolrail.evals.running import evaluate
from toolrail.evals.suite import Suite


def suite_test(path: str | PathLike[str], engine: Engine, **options: Any) -> Callable[..., None]:
    """A test for each case. Give it a name that pytest collects: `test_desk = suite_test(...)`.

    `options` are those of `evaluate`, such as `model` and `repeat`.
    """
    suite = Suite.load(path)

    @pytest.mark.parametrize("case", suite.cases, ids=lambda case: case.name)
    def test(case: Case) -> None:
        report = run_sync(evaluate(Suite(suite.name, [case]), engine, **options), engine._runtime)
        for name, problems in report.failures.items():
            pytest.fail("\n  ".join([f"{name}:", *problems]), pytrace=False)

    return test
