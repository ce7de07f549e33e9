import sys

import pytest
from click.testing import CliRunner

from toolrail.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Work in an empty folder, and forget the sources that were loaded from it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def toolrail():
    return lambda *args, input=None: CliRunner().invoke(
        main, list(map(str, args)), input=input, catch_exceptions=False
    )
