import sys
from pathlib import Path
from textwrap import dedent

import pytest

from tests.cli.conftest import folder as folder
from toolrail import DefinitionError, load

HANDLERS = """
from decimal import Decimal

async def echo(**arguments):
    return arguments

async def down(**arguments):
    raise ConnectionError

async def typed(amount: Decimal) -> str:
    '''Pay.'''
    return "paid"

def anything(first, second):
    return "substitute"
"""


@pytest.fixture
def save(folder, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def save(text, name="tool.yaml"):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    save(HANDLERS, "shop.py")
    return save


@pytest.fixture
def mistakes():
    def mistakes(path, **options):
        with pytest.raises(DefinitionError) as raised:
            load(path, **options)
        return str(raised.value)

    return mistakes
