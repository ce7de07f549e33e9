"""The SQLite and PostgreSQL back ends. Each driver is imported only when it is used."""
