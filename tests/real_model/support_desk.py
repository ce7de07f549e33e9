"""A real model at the support desk. `make test-model` runs this, and the default tests do not.

With TOOLRAIL_RECORD set, it renews the streams that `test_recorded.py` plays back.
"""

import json
import os
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

from tests.real_model import tasks
from toolrail.models import Model, connect

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def server():
    folder = Path(os.environ["TOOLRAIL_MODEL_DIR"])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [folder / "llama/bin/llama-server", "-m", folder / "granite-350m-q8.gguf", "--jinja"]
    command += f"--host 127.0.0.1 --port {port} -c 4096 -np 1 -t 1 -tb 1".split()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, **quiet) as process:
        try:
            while not is_ready(url := f"http://127.0.0.1:{port}"):
                assert process.poll() is None, "llama-server has stopped"
                time.sleep(0.2)
            yield url
        finally:
            process.kill()


def is_ready(url):
    try:
        with urllib.request.urlopen(f"{url}/health"):
            return True
    except OSError as error:
        getattr(error, "close", lambda: None)()
        return False


class Recording(Model):
    def __init__(self, model):
        self.name, self.dialect, self._model = model.name, model.dialect, model
        self.streams = []

    async def stream(self, request):
        self.streams.append(events := [])
        async for event in self._model.stream(request):
            events.append(event)
            yield event


@pytest.mark.parametrize(
    "task", [tasks.look_up, tasks.cancel, tasks.refund_with_approval, tasks.follow_up]
)
@pytest.mark.parametrize("dialect", tasks.ENDPOINTS)
async def test_a_real_model_solves(task, dialect, server, tmp_path, monkeypatch):
    name = f"{tasks.ENDPOINTS[dialect]}:granite"
    model = Recording(connect(name, f"{server}/v1", api_key="", temperature=0, max_tokens=120))
    desk = tasks.Desk(model, tmp_path, monkeypatch)
    async with desk.engine:
        await task(desk)
    if os.environ.get("TOOLRAIL_RECORD") and task is tasks.refund_with_approval:
        lines = (json.dumps(events, separators=(",", ":")) + "\n" for events in model.streams)
        (tasks.STREAMS / f"{dialect}.jsonl").write_text("".join(lines))
