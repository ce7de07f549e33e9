"""A small shop in SQLite: the real system behind the support desk's tools."""

import sqlite3
from contextlib import closing
from pathlib import Path

SETUP = """
CREATE TABLE orders (id TEXT PRIMARY KEY, customer TEXT, sku TEXT, total TEXT, status TEXT);
CREATE TABLE stock (sku TEXT PRIMARY KEY, name TEXT, available INTEGER);
CREATE TABLE customers (id TEXT PRIMARY KEY, points INTEGER);
CREATE TABLE refunds (id INTEGER PRIMARY KEY, order_id TEXT, amount TEXT);
INSERT INTO orders VALUES
    ('A-1001', 'c-17', 'KETTLE', '49.90', 'shipped'),
    ('A-1002', 'c-17', 'MIXER', '389.00', 'delivered'),
    ('A-1003', 'c-17', 'LAMP-RED', '35.00', 'open');
INSERT INTO customers VALUES ('c-17', 470);
INSERT INTO stock VALUES
    ('KETTLE', 'Steel kettle', 12), ('MIXER', 'Stand mixer', 3),
    ('LAMP-RED', 'Red desk lamp', 5), ('LAMP-BLUE', 'Blue desk lamp', 0);
"""


class Shop:
    def __init__(self, path: Path) -> None:
        self._path = path
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(SETUP)

    def query(self, statement: str, *parameters: object) -> list[dict]:
        with closing(sqlite3.connect(self._path)) as connection, connection:
            connection.row_factory = sqlite3.Row
            return [dict(row) for row in connection.execute(statement, parameters)]
