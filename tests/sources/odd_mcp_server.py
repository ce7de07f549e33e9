"""A handshake-only server that lists what no SDK would: `odd_mcp_server.py [MODE]`."""

import json
import os
import sys
import threading

MODE = sys.argv[1:]
OBJECT = {"type": "object"}
COUNT = {**OBJECT, "properties": {"n": {"type": "integer"}}, "additionalProperties": False}
PAGES = [
    [
        {
            "name": "reply",
            "description": "Answer with\x1b[2J what was sent.",
            "inputSchema": OBJECT,
        },
        {"name": "no_schema"},
    ],
    [{"name": "far_ref", "inputSchema": {**OBJECT, "properties": {"a": {"$ref": "#/nowhere"}}}}],
    [
        {"name": "count", "inputSchema": OBJECT, "outputSchema": COUNT},
        {"name": "about", "inputSchema": OBJECT},
    ],
]


def answer(method, params):
    if method == "initialize":
        info = {"name": "odd", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        if MODE == ["endless"]:
            return {"tools": [], "nextCursor": "more"}
        page = int(params.get("cursor", 0))
        return {"tools": PAGES[page], **({"nextCursor": str(page + 1)} if page < 2 else {})}
    if method == "tools/call" and params["name"] == "about":
        about = {"pid": os.getpid(), "env": dict(os.environ), "arguments": params["arguments"]}
        return {"content": [], "structuredContent": about}
    return params["arguments"] if method == "tools/call" else None


if MODE == ["broken"]:
    sys.exit(f"bad key {os.environ['API_KEY']}")
for line in () if MODE == ["mute"] else sys.stdin:
    if "id" in (request := json.loads(line)):
        result = answer(request["method"], request.get("params", {}))
        unknown = {"error": {"code": -32601, "message": "Method not found"}}
        reply = unknown if result is None else {"result": result}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
if MODE == ["mute"]:
    sys.stdin.read()
if MODE == ["stubborn"]:
    threading.Event().wait(30)
