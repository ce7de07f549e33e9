"""A small shop, and a check of histories that shares no code with the helpers."""

import json
import re

from toolrail import Engine, ToolError, tool
from toolrail.policies import Approval

DIALECTS = ["openai-chat", "openai-responses", "anthropic", "gemini", "text"]


def shop(paid, store=None, more=(), **options):
    @tool(effect="read")
    async def get_order(order_id: str) -> dict:
        """Look up one order."""
        if order_id == "none":
            raise ToolError("There is no such order.")
        return {"order_id": order_id, "status": "shipped"}

    @tool(effect="write", policies=[Approval(when=lambda args: args["amount"] > 100)])
    async def refund(order_id: str, amount: int) -> dict:
        """Pay an order back."""
        paid.append((order_id, amount))
        return {"receipt": f"R-{len(paid)}"}

    return Engine([get_order, refund, *more], store=store, **options)


def text_of(request):
    return json.dumps([request.system, request.messages], ensure_ascii=False)


def _reading(message, dialect):
    """Who speaks, the calls made, and the calls answered."""
    role, content = message.get("role"), message.get("content")
    if dialect == "openai-chat":
        if role == "tool":
            return "result", [], [message["tool_call_id"]]
        return role, [call["id"] for call in message.get("tool_calls", ())], []
    if dialect == "openai-responses":
        if message.get("type") == "function_call_output":
            return "result", [], [message["call_id"]]
        return role or "assistant", [message["call_id"]] if "call_id" in message else [], []
    if dialect == "anthropic":
        blocks = content if isinstance(content, list) else []
        calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
    elif dialect == "gemini":
        calls, answered = (
            [part[key]["name"] for part in message["parts"] if key in part]
            for key in ("functionCall", "functionResponse")
        )
    else:
        calls, answered = (
            re.findall(rf'<{tag}>\s*\{{"name": ?"(\w+)"', content)
            for tag in ("tool_call", "tool_response")
        )
    return "result" if answered else role.replace("model", "assistant"), calls, answered


def check_history(messages, dialect, alternates=True):
    """It begins with a prompt, and each call is answered at once, once, and in order."""
    waiting, before = [], None
    for message in messages:
        who, calls, answered = _reading(message, dialect)
        if who == "system":
            continue
        assert before or who == "user"
        if who == "result":
            assert answered == waiting[: len(answered)]
            del waiting[: len(answered)]
        elif (who, before, dialect) != ("assistant", "assistant", "openai-responses"):
            assert not waiting
            assert not alternates or (who == "user") == (before in (None, "assistant"))
        waiting += calls
        before = who
    assert not waiting
