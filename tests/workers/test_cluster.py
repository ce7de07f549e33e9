"""`make cluster` and the compose file."""

import os
import re
import subprocess
import sys
from pathlib import Path

import httpx2
import yaml

from toolrail.runners.temporal.address import _read

DEPLOY = Path(__file__).parents[2] / "deploy"


def test_the_cluster_acts_as_one_and_leaves_nothing_behind(all_servers):
    command = [sys.executable, DEPLOY / "cluster.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as cluster:
        try:
            said = ""
            while "Ctrl-C" not in said and (line := cluster.stdout.readline()):
                said += line
            known = dict(re.findall(r"export (\w+)='?([^'\n]+)", said))
            headers = {"Authorization": f"Bearer {known['TOOLRAIL_TOKEN']}"}
            with httpx2.Client(headers=headers, timeout=100, trust_env=False) as http:

                def call(gateway, name, **arguments):
                    url = f"{known[f'GATEWAY_{gateway}']}/v1/tools/{name}"
                    return http.post(url, json=arguments).json()

                assert call(1, "ship", order_id="A")["value"]["order_id"] == "A"
                assert call(2, "ship", order_id="A")["error"]["code"] == "duplicate"
                handle = call(1, "stretch", text="a", rounds=10**6)["error"]["reference"]
                stopped = call(2, "check_job", handle=handle, cancel=True)
                assert stopped["error"]["code"] == "cancelled"
        finally:
            cluster.terminate()
    assert cluster.returncode == 0
    assert not Path(re.search(r"Logs are in (.*)\.", said)[1]).exists()


def test_the_compose_file_is_valid_and_publishes_only_gateways_on_loopback(compose):
    variables = os.environ | {"TOOLRAIL_TOKEN": "token", "SERVERS_PASSWORD": "password"}
    command = [compose, "--file", DEPLOY / "compose.yaml", "config"]
    services = yaml.safe_load(subprocess.check_output(command, env=variables))["services"]
    published = {n: p["host_ip"] for n, each in services.items() for p in each.get("ports", ())}
    assert published == {"gateway-1": "127.0.0.1", "gateway-2": "127.0.0.1"}
    worker = services["worker"]["environment"]
    assert services["gateway-1"]["environment"] == worker | {"TOOLRAIL_TOKEN": "token"}
    assert _read(worker["TOOLRAIL_TEMPORAL"]).target == "temporal:7233"
