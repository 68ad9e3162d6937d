"""`State` and its records, the `Store` protocol, and the memory and SQL stores."""

from typing import TYPE_CHECKING

from chatspec.state._memory import MemoryStore
from chatspec.state._records import Record
from chatspec.state._state import State
from chatspec.state._store import Change, Entry, Page, Span, Store

if TYPE_CHECKING:
    from chatspec.state._sql import SQLStore
else:

    def __getattr__(name: str) -> object:
        if name != "SQLStore":  # A state in memory does not load sqlite3.
            raise AttributeError(f"module 'chatspec.state' has no attribute {name!r}")
        from chatspec.state._sql import SQLStore

        return SQLStore


__all__ = ["Change", "Entry", "MemoryStore", "Page", "Record", "SQLStore", "Span", "State", "Store"]
