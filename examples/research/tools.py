"""One engine over an OpenAPI service, a worker process and an MCP server."""

import sys
from pathlib import Path

import library
from parsing import parse_paper

from toolrail import Engine, load, load_mcp_sync, read_result, run_plan
from toolrail.policies import Budget

HERE = Path(__file__).parent

papers = load(HERE / "library.yaml", base_url=library.start())
notes = load_mcp_sync([sys.executable, HERE / "notes_server.py"], trusted=True)

engine = Engine([*papers, parse_paper, *notes, run_plan, read_result], policies=[Budget(session=2)])
