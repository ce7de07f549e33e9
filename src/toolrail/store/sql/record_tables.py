"""The recorder's tables, which are part of format 2. Never edit them once that is released."""

_INDEXES = {
    "expires_at": "(expires_at)",
    "trace": "(trace)",
    "call_id": "(call_id) WHERE call_id IS NOT NULL",
    "reference": "(reference) WHERE reference IS NOT NULL",
    "kind": "(kind, at)",
    # The columns after the time let a search with several terms stay inside one index.
    "session": "(session, at, tool, code) WHERE session IS NOT NULL",
    "caller": "(caller, at, tool, code) WHERE caller IS NOT NULL",
    "tool": "(tool, at, code) WHERE tool IS NOT NULL",
    "code": "(code, at, tool) WHERE code IS NOT NULL",
    "failed": "(at) WHERE code IS NOT NULL",
}

RECORD_TABLES = [
    "CREATE TABLE toolrail_records (id TEXT NOT NULL PRIMARY KEY, "
    "expires_at DOUBLE PRECISION NOT NULL, at DOUBLE PRECISION NOT NULL, kind TEXT NOT NULL, "
    "trace TEXT NOT NULL, session TEXT, caller TEXT, call_id TEXT, tool TEXT, code TEXT, "
    "reference TEXT, record TEXT NOT NULL)",
    *(f"CREATE INDEX toolrail_records_{n} ON toolrail_records {on}" for n, on in _INDEXES.items()),
    "CREATE TABLE toolrail_tallies (id TEXT NOT NULL PRIMARY KEY, "
    "expires_at DOUBLE PRECISION NOT NULL, span INTEGER NOT NULL, start BIGINT NOT NULL, "
    "tool TEXT NOT NULL, tally TEXT NOT NULL, spread TEXT)",
    "CREATE INDEX toolrail_tallies_expires_at ON toolrail_tallies (expires_at)",
    "CREATE INDEX toolrail_tallies_start ON toolrail_tallies (span, start)",
    "CREATE INDEX toolrail_tallies_tool ON toolrail_tallies (tool, span, start)",
    "CREATE TABLE toolrail_receipts (id TEXT NOT NULL PRIMARY KEY, "
    "expires_at DOUBLE PRECISION NOT NULL, number BIGINT NOT NULL)",
]
