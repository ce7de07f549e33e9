import json
import shlex
import subprocess
import sys

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.gateway.support import client_for, command
from tests.loopback import Reply
from toolrail import DefinitionError
from toolrail.gateway.config import read_config

TOOLS = '''
from opentelemetry import trace
from toolrail import tool

@tool(effect="read")
def look() -> int:
    """Look something up."""
    with trace.get_tracer("tools").start_as_current_span("query"):
        return 1
'''


@pytest.mark.parametrize("workers", [1, 2])
async def test_a_config_file_turns_on_every_exporter(tmp_path, server, monkeypatch, workers):
    monkeypatch.setenv("INFLUX_TOKEN", "t0ken")
    server.answer(Reply())
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/tools.py").write_text(TOOLS)
    (tmp_path / "etc/serve.yaml").write_text(f"""
        sources: tools.py
        workers: {workers}
        export:
          json_lines: calls.jsonl
          influx: {server.url}/write?db=calls
          opentelemetry: {server.url}/
          alerts:
            - {{metric: calls, to: "{server.url}/hook"}}
    """)
    with command(tmp_path, "--config", "etc/serve.yaml") as serve:
        async with client_for(await serve.url()) as client:
            assert (await client.post("/v1/tools/look")).is_success
        serve.process.terminate()
        assert await serve.ended() == 0
    got = {request.path: request for request in server.requests if b"look" in request.body}
    assert got.keys() == {"/write", "/hook", "/v1/traces", "/v1/metrics"}, serve.stderr
    assert got["/write"].headers["authorization"] == "Token t0ken"
    [sent] = ExportTraceServiceRequest.FromString(got["/v1/traces"].body).resource_spans
    spans = {span.name: span for scope in sent.scope_spans for span in scope.spans}
    assert spans["query"].parent_span_id == spans["execute_tool look"].span_id
    lines = (tmp_path / "etc/calls.jsonl").read_text().splitlines()
    assert [json.loads(line)["kind"] for line in lines] == ["call", "counts"]


QUOTING = """
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
import anyio

async def listed(ctx, params):
    return types.ListToolsResult(tools=[types.Tool(name="enter", input_schema={"type": "object"})])

async def called(ctx, params):
    raise MCPError(-32602, f"{params.arguments} is wrong")

async def main():
    server = Server("door", on_list_tools=listed, on_call_tool=called)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())

anyio.run(main)
"""


async def test_what_an_mcp_server_quotes_stays_out_of_the_spans(tmp_path, server, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
    server.answer(Reply())
    (tmp_path / "door.py").write_text(QUOTING)
    (tmp_path / "serve.yaml").write_text("export: {opentelemetry: true}")
    source = f"mcp:{shlex.quote(sys.executable)} door.py"
    with command(tmp_path, source, "--config", "serve.yaml") as serve:
        async with client_for(await serve.url()) as client:
            reply = await client.post("/v1/tools/enter", json={"password": "hunter-22"})
            assert "hunter-22" in reply.text
        serve.process.terminate()
        assert await serve.ended() == 0
    sent = b"".join(request.body for request in server.requests)
    assert b"MCP send tools/call enter" in sent
    assert b"hunter-22" not in sent


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("{jsonl: x}", "export.jsonl: There is no such setting, only json_lines"),
        ("{alerts: [{metric: calls, to: x, over: 1}]}", "export.alerts.0.over: .* only metric"),
        ("{alerts: [{metric: calls}]}", "export.alerts.0.to: Field required"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, advice):
    (tmp_path / "serve.yaml").write_text(f"sources: tools.py\nexport: {text}")
    with pytest.raises(DefinitionError, match=advice):
        read_config(tmp_path / "serve.yaml", {})


WITHOUT_EXTRAS = """
import sys
sys.modules["opentelemetry"] = sys.modules["prometheus_client"] = None
from toolrail.observe import export

export.Alert, export.Influx, export.JsonLines
for name in ("OpenTelemetry", "Collector"):
    try:
        getattr(export, name)
    except ImportError as error:
        print(str(error).rpartition(" ")[2])
"""


def test_a_missing_extra_is_named_and_the_rest_need_none():
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_EXTRAS], text=True)
    assert printed.split() == ['"toolrail[otel]"', '"toolrail[prometheus]"']
