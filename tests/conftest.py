import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

pytest_plugins = ["tests.loopback", "tests.stores"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _without_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _without_skip((yield))


def _without_skip(report):
    """In CI everything is installed, so a test that would be skipped has failed."""
    if report.skipped and os.environ.get("TOOLRAIL_TEST_NO_SKIP"):
        report.outcome = "failed"
    return report
