"""Tools that come with toolrail. Offer one by listing it in `Engine([...])`."""

from toolrail.builtins.code import run_code
from toolrail.builtins.jobs import check_job
from toolrail.builtins.plans import run_plan
from toolrail.builtins.results import read_result
from toolrail.engine.find_tools import find_tools

__all__ = ["check_job", "find_tools", "read_result", "run_code", "run_plan"]
