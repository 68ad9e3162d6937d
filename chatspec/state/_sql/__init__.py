"""Threads in SQL. `store` has the statements, and `sqlite` and `postgres` have what differs."""

from chatspec.state._sql.store import SQLStore

__all__ = ["SQLStore"]
