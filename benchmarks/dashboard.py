"""How fast each page of the dashboard answers with a million recorded calls.

    python benchmarks/dashboard.py [--all-details] [--store URL]

Starts `toolrail dashboard`, signs in, and times whole responses over loopback. Prints JSON, and
exits 1 if a median is over the target. The calls are those of records.py.
"""

import argparse
import asyncio
import json
import logging
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime

import httpx2
from records import CALLS, DAY, QUERY_TARGET_MS, fill

from toolrail import Engine, tool
from toolrail.observe import Records
from toolrail.policies import Approval

SAMPLES = 5
WAITING = 1000


async def fill_inbox(store: str) -> None:
    @tool(policies=[Approval()])
    async def refund(order: int) -> None: ...

    async with Engine([refund], store, record=False) as engine:
        for order in range(len(await engine.approvals()), WAITING):
            await engine.call("refund", {"order": order})


def time_pages(client: httpx2.Client, trace_id: str) -> dict[str, dict[str, float]]:
    long_ago = datetime.fromtimestamp(time.time() - 9 * DAY, UTC).strftime("%Y-%m-%dT%H:%M")
    pages = {
        **{f"/?period={period}": "Fix these first" for period in ("24h", "6h", "30d", "all")},
        "/tool?name=tool_7": "Latency histogram",
        "/tool?name=tool_7&period=all": "Latency histogram",
        f"/trace?id={trace_id}": "Waterfall",
        "/search": "newest first",
        "/search?session=chat-3": "newest first",
        "/search?tool=tool_7&code=failed": "newest first",
        f"/search?code=ok&until={long_ago}": "newest first",
        "/search?caller=user-3&tool=tool_7&code=denied": "No call matches",
        "/canaries": "Canaries",
        "/inbox": "Approve",
    }
    timings = {}
    for path, words in pages.items():
        taken = []
        for _ in range(SAMPLES):
            start = time.perf_counter()
            response = client.get(path)
            taken.append((time.perf_counter() - start) * 1000)
            assert response.status_code == 200 and words in response.text, path
        timings[path] = {"first": round(taken[0], 1), "median": round(statistics.median(taken), 1)}
    return timings


def main(store: str, all_details: bool) -> int:
    asyncio.run(fill_inbox(store))
    records = Records(store)
    if not records.report()["totals"]["calls"]:
        asyncio.run(fill(store, all_details))
    assert records.report()["totals"]["calls"] == CALLS
    command = [sys.executable, "-m", "toolrail.cli", "dashboard", "--store", store, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            link = server.stdout.readline().split()[1]
            with httpx2.Client(base_url=link.partition("/login")[0], trust_env=False) as client:
                client.get(link)
                timings = time_pages(client, records.runs(limit=1)[0]["trace_id"])
        finally:
            server.terminate()
    print(json.dumps({"page_ms": timings}, indent=1))
    return int(max(each["median"] for each in timings.values()) > QUERY_TARGET_MS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all-details", action="store_true")
    parser.add_argument("--store", help="An empty store, or one that records.py has filled.")
    options = parser.parse_args()
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(options.store or f"sqlite:///{folder}/million.db", options.all_details))
