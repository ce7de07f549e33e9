"""Throwaway Prometheus and InfluxDB servers on loopback, which report to nobody."""

import asyncio
import json
import shutil
import subprocess
from contextlib import asynccontextmanager, suppress

import httpx2
import pytest

from tests.gateway.support import client_for
from tests.throwaway import free_port


def program(name):
    found = shutil.which(name)
    if found is None:
        pytest.skip(f"{name} is not installed")
    return found


def free_address():
    return f"127.0.0.1:{free_port()}"


async def eventually(ask):
    """The first answer that is true."""
    async with asyncio.timeout(60):
        while not (answer := await ask()):
            await asyncio.sleep(0.05)
    return answer


@asynccontextmanager
async def _running(command, folder, address, probe):
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        async with client_for(f"http://{address}", headers={}) as client:

            async def is_up():
                assert process.poll() is None, (folder / "log").read_text()
                with suppress(httpx2.TransportError):
                    return (await client.get(probe)).is_success

            await eventually(is_up)
            yield client
    finally:
        process.kill()
        process.wait()


@asynccontextmanager
async def prometheus(folder, target, token):
    """Gives a function that answers a query with {labels: value}."""
    job = {"job_name": "toolrail", "scrape_interval": "1s", "authorization": {"credentials": token}}
    job["static_configs"] = [{"targets": [target]}]
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = free_address()
    command = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    async with _running(
        [*command, f"--web.listen-address={address}"], folder, address, "/-/ready"
    ) as client:

        async def query(text, *labels):
            found = (await client.get("/api/v1/query", params={"query": text})).json()
            return {
                tuple(each["metric"].get(label) for label in labels): float(each["value"][1])
                for each in found["data"]["result"]
            }

        yield query


@asynccontextmanager
async def influx(folder):
    """Gives the write URL, and a function that answers a query with {tags: first value}."""
    address = free_address()
    (folder / "influx.conf").write_text(f"""
        reporting-enabled = false
        bind-address = "{free_address()}"
        [meta]
        dir = "{folder}/meta"
        [data]
        dir = "{folder}/data"
        wal-dir = "{folder}/wal"
        [monitor]
        store-enabled = false
        [http]
        bind-address = "{address}"
    """)
    command = [program("influxd"), "-config", "influx.conf"]
    async with _running(command, folder, address, "/ping") as client:

        async def query(text, *tags):
            found = (await client.post("/query", params={"db": "calls", "q": text})).json()
            assert "error" not in found["results"][0], found
            return {
                tuple(series["tags"][tag] for tag in tags): series["values"][0][1]
                for series in found["results"][0].get("series", ())
            }

        await query("CREATE DATABASE calls")
        yield f"http://{address}/write?db=calls", query
