"""What the SQL store needs from a database, and the little that SQLite and PostgreSQL share."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar
from weakref import WeakValueDictionary

from chatspec.errors import StoreError, UsageError
from chatspec.state._store import Change

T = TypeVar("T")

_making_a_lock = threading.Lock()
_locks: WeakValueDictionary[int, threading.RLock] = WeakValueDictionary()


class Outcome(Protocol):
    """What a statement changed, or the tuples that it found."""

    @property
    def rowcount(self) -> int: ...
    def fetchall(self) -> list[Any]: ...


class Cursor(Protocol):
    """Runs SQL with `?` marks."""

    def execute(self, sql: str, values: Sequence[object] = ..., /) -> Outcome: ...
    def executemany(self, sql: str, rows: Iterable[Sequence[object]], /) -> object: ...


class Statement(NamedTuple):
    """SQL with `?` marks, and their values."""

    sql: str
    values: Sequence[object] = ()


class Dialect(NamedTuple):
    """The words that differ. SQLite needs no locks, since it has one writer at a time."""

    key_type: str
    name_type: str
    find_schema: str
    """A query that finds a row if our tables exist."""
    join_messages: str
    """The aggregate that puts commas between messages."""
    schema_lock: str | None = None
    table_lock: str | None = None
    row_lock: str = ""
    own_tables: tuple[str, ...] = ()


class Workers(Protocol):
    """Shows which workers are alive, as `Store` describes."""

    def hold(self, token: str) -> None: ...
    def release(self, token: str) -> None: ...
    def is_held(self, token: str) -> bool: ...


class Database(Protocol):
    """A connection, or a pool of them. A driver's error comes out as `StoreError`."""

    dialect: Dialect

    @property
    def workers(self) -> Workers: ...

    def select(self, statement: Statement) -> list[Any]:
        """Run one statement that reads."""

    def transact(self, job: Callable[[Cursor], T], *, must_commit: bool = False) -> T:
        """Run a job and commit, unless the caller's transaction is open: then only nest in it."""

    def write(self, thread_id: str, head_update: Statement, change: Change) -> bool:
        """Do as `apply_change` does in a transaction, by the quickest way."""

    def is_in_callers_transaction(self) -> bool: ...

    def is_thread_bound(self) -> bool:
        """Tell a connection that only the thread that opened it may use."""


def store_error(error: Exception, where: object = None, hint: str = "") -> StoreError:
    """Pass on the driver's words, which name the cause."""
    return StoreError(f"{where or 'The database'} cannot be used: {error}.{hint}")


def uncommitted_claim() -> UsageError:
    """Return the error for a claim that could be rolled back."""
    return UsageError(
        "A tool cannot start while a transaction is open on the store's connection, since after a "
        "rollback it would run again. Commit first, or give SQLStore a connection of its own."
    )


def lock_for(connection: object) -> threading.RLock:
    """Stores on one connection share a lock, or one would take another's transaction for yours."""
    with _making_a_lock:
        return _locks.setdefault(id(connection), threading.RLock())
