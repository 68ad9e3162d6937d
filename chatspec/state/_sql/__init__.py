"""Threads in SQL. `store` reads, `changes` writes; `sqlite` and `postgres` have what differs."""

from chatspec.state._sql.store import SQLStore

__all__ = ["SQLStore"]
