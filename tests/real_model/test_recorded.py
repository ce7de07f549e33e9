"""Streams that granite-4.0-350m gave under llama.cpp, a line for each, played back."""

import json

import pytest

from tests.real_model import tasks
from toolrail.models import connect
from toolrail.testing import Fault, LoopbackProvider


def as_served(line):
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in json.loads(line))
    return Fault(200, headers={"content-type": "text/event-stream"}, body=text)


@pytest.mark.parametrize("dialect", tasks.ENDPOINTS)
async def test_a_real_models_refund(dialect, tmp_path, monkeypatch):
    lines = (tasks.STREAMS / f"{dialect}.jsonl").read_text().splitlines()
    with LoopbackProvider(*map(as_served, lines)) as provider:
        model = connect(f"{tasks.ENDPOINTS[dialect]}:granite", provider.base_url(), api_key="")
        desk = tasks.Desk(model, tmp_path, monkeypatch)
        async with desk.engine:
            await tasks.refund_with_approval(desk)
            assert (await desk.agent.resume(desk.session)).usage.output > 10
