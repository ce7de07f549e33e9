"""The callers and the scope that the gateway itself defines."""

from toolrail.core.caller import Caller
from toolrail.engine.engine import Engine

OPERATOR = "toolrail:operator"
"""The scope that may decide approvals and settle the ledger."""

METRICS = "toolrail:metrics"
"""The scope that may read `/metrics`. A caller that has no other may do nothing else."""

TOKEN_CALLER = "token"
STDIO_CALLER = "stdio"
KEY_PREFIX = "key:"


def tool_scopes(engine: Engine) -> frozenset[str]:
    """Every scope that some tool asks for. Operator rights are never among them."""
    tools = (tool for name in engine.tools for tool in engine.versions(name))
    return frozenset(scope for tool in tools for scope in tool.scopes) - {OPERATOR}


def is_reserved(id: str) -> bool:
    """Whether an issuer's subject of this name would pass for one of the gateway's own callers."""
    return id in (TOKEN_CALLER, STDIO_CALLER) or id.startswith(KEY_PREFIX)


class WithEveryScope:
    """A caller that may use every tool, also after a reload has brought new scopes."""

    def __init__(self, id: str) -> None:
        self._caller = Caller(id)
        self._engine: Engine | None = None

    def of(self, engine: Engine) -> Caller:
        if engine is not self._engine:
            self._caller, self._engine = Caller(self._caller.id, tool_scopes(engine)), engine
        return self._caller
