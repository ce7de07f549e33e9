"""The store's format, as numbered steps that both databases run. Never edit a released step."""

from toolrail.store.sql.database import Unusable
from toolrail.store.sql.record_tables import RECORD_TABLES
from toolrail.store.sql.transaction import SqlTransaction


def _record_table(name: str, *indexes: str) -> list[str]:
    columns = "".join(f', "{column}" TEXT' for column in indexes)
    return [
        f"CREATE TABLE {name} (id TEXT NOT NULL PRIMARY KEY, expires_at DOUBLE PRECISION"
        f"{columns}, record TEXT NOT NULL)",
        *(
            f'CREATE INDEX {name}_{column} ON {name} ("{column}") WHERE "{column}" IS NOT NULL'
            for column in ("expires_at", *indexes)
        ),
    ]


MIGRATIONS = {
    1: [
        "CREATE TABLE toolrail_migrations (version INTEGER NOT NULL)",
        *_record_table(
            "toolrail_entries",
            *("listing", "same_call", "same_tool", "once", "session", "transaction"),
        ),
        *_record_table("toolrail_approvals", "state", "same_call"),
        *_record_table("toolrail_transactions", "state"),
        *_record_table("toolrail_sessions"),
        *_record_table("toolrail_turns", "session"),
        *_record_table("toolrail_kept"),
    ],
    2: [
        *RECORD_TABLES,
        *_record_table("toolrail_keys", "listing"),
        *_record_table("toolrail_scores", "listing"),
        *_record_table("toolrail_canaries", "listing"),
        *_record_table("toolrail_chats"),
        *_record_table("toolrail_exchanges", "session"),
        *_record_table("toolrail_context"),
        *_record_table("toolrail_runs", "run", "same_call"),
    ],
}


def pending(tx: SqlTransaction, tables: list[str]) -> list[int]:
    """The steps that a database with these tables lacks. One from a newer release is refused."""
    version, latest = 0, max(MIGRATIONS)
    if "toolrail_migrations" in tables:
        [(version,)] = tx.query("SELECT coalesce(max(version), 0) FROM toolrail_migrations")
    if version > latest:
        raise Unusable(
            f"The store has format version {version}, which is newer than this release of "
            f"toolrail reads (up to {latest}). It was left untouched. Upgrade toolrail."
        )
    return [step for step in MIGRATIONS if step > version]


def migrate(tx: SqlTransaction, tables: list[str]) -> None:
    """Bring the format up to date. The caller holds a lock that keeps other migrators out."""
    for step in pending(tx, tables):
        for statement in MIGRATIONS[step]:
            tx.query(statement)
        tx.query("INSERT INTO toolrail_migrations VALUES (?)", (step,))
