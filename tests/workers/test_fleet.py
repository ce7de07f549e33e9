"""Real gateways and workers, killed with SIGKILL."""

import asyncio
import json
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2
import pytest

from benchmarks.payments.bank import Bank, running_stub
from tests.programs import Program
from tests.support import said, until
from toolrail import Engine

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
ORDERS = ("A", "B", "C")
PLAN = {"steps": [{"id": f"step_{o}", "tool": "pay", "args": {"order": o}} for o in ORDERS]}


class Shop:
    """Two gateways and one worker, with the plan's second payment made but not yet answered."""

    def __init__(self, stack, folder, store, temporal):
        self._stack, self._folder, self.store = stack, folder, store
        port = stack.enter_context(running_stub())
        self.bank = Bank(port)
        self._variables = {
            "BANK_PORT": str(port),
            "BANK_ACCOUNT": self.bank.account,
            "PAY_TIMEOUT": "100",
            "PYTHONPATH": str(BENCHMARKS),
            "TOOLRAIL_TOKEN": "t" * 32,
            "TOOLRAIL_STORE": store,
            "TOOLRAIL_TEMPORAL": temporal,
        }
        self.first, self.second = (self.run(n, "serve", "--port", "0") for n in ("one", "two"))
        self.worker = self.run("worker", "worker")
        self.urls = {gateway: gateway.wait()["url"] for gateway in (self.first, self.second)}

    def run(self, name, *arguments):
        command = [*arguments, BENCHMARKS / "payments/fleet_tools.py"]
        return self._stack.enter_context(Program(command, self._folder / name, self._variables))

    async def post(self, gateway, action, body=None):
        headers = {"Authorization": f"Bearer {self._variables['TOOLRAIL_TOKEN']}"}
        async with httpx2.AsyncClient(headers=headers, timeout=100, trust_env=False) as http:
            answer = await http.post(f"{self.urls[gateway]}/v1/sessions/chat/{action}", json=body)
        steps = answer.json()["results"][0]["value"].values()
        return [step.get("code") or step["value"] for step in steps]

    async def begin(self):
        self.bank.will("", "hold")
        self.turn = asyncio.create_task(self.post(self.first, "turns", said(("run_plan", PLAN))))
        await until(lambda: self.bank.requests == 2)

    async def kill_first(self):
        self.first.stop()
        with suppress(httpx2.TransportError):
            await self.turn


@pytest.fixture
async def shop(tmp_path, postgres_url, temporal_url):
    with ExitStack() as stack:
        made = Shop(stack, tmp_path, postgres_url, temporal_url)
        await made.begin()
        yield made


async def test_the_replica_that_resumes_collects_what_a_dead_one_began(shop):
    await shop.kill_first()
    resuming = asyncio.create_task(shop.post(shop.second, "resume"))
    async with Engine([], shop.store, record=False) as operator:
        assert await operator.ledger.unknown() == []  # it is running, not in doubt
    shop.bank.release()
    assert (await resuming, shop.bank.paid) == ([1, 2, 3], ["A", "B", "C"])


async def test_a_plan_whose_replica_and_worker_are_both_killed_is_resumed_on_others(shop):
    await shop.kill_first()
    shop.worker.stop()
    shop.run("another", "worker")
    assert await shop.post(shop.second, "resume") == [1, "outcome_unknown", "skipped"]
    async with Engine([], shop.store, record=False) as operator:
        [write] = await operator.ledger.unknown()
        receipt = shop.bank.receipt(write.idempotency_key)
        await operator.ledger.settle(write.id, took_effect=True, value=receipt, by="ann")
    assert await shop.post(shop.second, "resume") == [1, 2, 3]
    assert shop.bank.paid == ["A", "B", "C"]


async def test_a_write_outlasts_a_crash_of_temporal_and_its_workers_sigterm(shop, temporal_server):
    temporal_server.stop()
    temporal_server.start()
    shop.worker.send(signal.SIGTERM)
    shop.run("another", "worker")
    shop.bank.release()
    assert (await shop.turn, shop.bank.paid) == ([1, 2, 3], ["A", "B", "C"])
    assert shop.worker.process.wait(60) == 0


@pytest.mark.timeout(600)
@pytest.mark.usefixtures("all_servers")
def test_a_short_fault_run():
    options = ["--writes", "160", "--rounds", "0", "--longest", "0.5"]
    command = [sys.executable, "-m", "payments.faults", *options]
    done = subprocess.run(command, cwd=BENCHMARKS, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert report["breaches"] == {} and len(report["faults"]) == 7
    assert report["answers"]["ok"] > 80


@pytest.mark.parametrize(
    ("run", "options", "complaint"),
    [
        ("thread", [], 'No tool has run="temporal"'),
        ("temporal", ["--queue", "gpu"], "No tool uses the queue 'gpu'. The queues are toolrail."),
        ("temporal", ["--temporal", "local"], "no call is sent"),
    ],
)
def test_a_worker_with_nothing_to_do_says_so(tmp_path, temporal_server, run, options, complaint):
    source = tmp_path / "idle.py"
    source.write_text(f"from toolrail import tool\none = tool(lambda: 1, name='one', run='{run}')")
    url = ["--temporal", f"temporal://{temporal_server.address}"]
    command = [sys.executable, "-m", "toolrail.cli", "worker", source, *url, *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and complaint in done.stderr
