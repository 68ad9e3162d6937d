"""What the SQL store needs from a database, and the little that SQLite and PostgreSQL share."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar
from weakref import WeakValueDictionary

from chatspec.errors import StoreError, UsageError
from chatspec.state._store import Change

T = TypeVar("T")

_creating = threading.Lock()
_locks: WeakValueDictionary[int, Any] = WeakValueDictionary()


class Cursor(Protocol):
    """Runs SQL with `?` marks, and gives tuples."""

    def execute(self, sql: str, values: Any = ..., /) -> Any: ...
    def executemany(self, sql: str, values: Any, /) -> Any: ...


class Statement(NamedTuple):
    """SQL with `?` marks, and their values."""

    sql: str
    values: Sequence[object] = ()


class Dialect(NamedTuple):
    """The words that differ."""

    key_type: str
    name_type: str
    find_schema: str
    join_messages: str
    schema_lock: str | None = None
    table_lock: str | None = None
    row_lock: str = ""
    own_tables: tuple[str, ...] = ()


class Database(Protocol):
    """A connection, or a pool of them. A driver's error comes out as `StoreError`."""

    dialect: Dialect

    def select(self, statement: Statement) -> list[Any]:
        """Run one statement that reads."""

    def transact(self, job: Callable[[Cursor], T], *, must_commit: bool = False) -> T:
        """Run a job and commit, unless the caller's transaction is open: then only nest in it."""

    def append(self, thread_id: str, head: Statement, change: Change) -> bool | None:
        """Append in one round trip, and say whether `head` matched. None: there is no such way."""

    def is_in_callers_transaction(self) -> bool: ...
    def is_thread_bound(self) -> bool: ...
    def hold(self, token: str) -> None: ...
    def release(self, token: str) -> None: ...
    def is_held(self, token: str) -> bool: ...


def store_error(error: Exception, where: object = None) -> StoreError:
    """Pass on the driver's words, which name the cause."""
    hint = ". The disk may be full" if "disk I/O error" in str(error) else ""
    return StoreError(f"{where or 'The database'} cannot be used: {error}{hint}.")


def uncommitted_claim() -> UsageError:
    """Return the error for a claim that could be rolled back."""
    return UsageError(
        "A tool cannot start while a transaction is open on the store's connection, since after a "
        "rollback it would run again. Commit first, or give SQLStore a connection of its own."
    )


def lock_for(connection: Any) -> Any:
    """Stores on one connection share a lock, or one would take another's transaction for yours."""
    with _creating:
        return _locks.setdefault(id(connection), threading.RLock())
