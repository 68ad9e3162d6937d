"""SQLite: transactions on a connection that may be the caller's, and locks that die with a worker.

The connection is left as it was found: its factories, and any transaction that was open.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from chatspec.errors import StoreError, UsageError
from chatspec.state._sql.changes import apply_change
from chatspec.state._sql.database import (
    Cursor,
    Dialect,
    Statement,
    Workers,
    lock_for,
    store_error,
    uncommitted_claim,
)
from chatspec.state._store import Change

T = TypeVar("T")


class Fault(NamedTuple):
    """One of SQLite's primary result codes, and the fixed text that SQLite gives it."""

    code: int
    text: str

    def matches(self, error: Exception) -> bool:
        extended_code: int | None = getattr(error, "sqlite_errorcode", None)
        if extended_code is None:  # Python 3.10 passes on only the text.
            return str(error) == self.text
        return extended_code & 0xFF == self.code


BUSY = Fault(5, "database is locked")
IO_ERROR = Fault(10, "disk I/O error")


def sqlite_error(error: Exception, where: object = None) -> StoreError:
    """Return the `StoreError` for an error of SQLite's or of the file system's."""
    return store_error(error, where, " The disk may be full." if IO_ERROR.matches(error) else "")


class _Transaction(NamedTuple):
    begin: str
    commit: str
    roll_back: tuple[str, ...]


_OWN = _Transaction("BEGIN IMMEDIATE", "COMMIT", ("ROLLBACK",))
_NESTED = _Transaction(
    "SAVEPOINT chatspec", "RELEASE chatspec", ("ROLLBACK TO chatspec", "RELEASE chatspec")
)


class SQLite:
    """A `Database` on one connection."""

    dialect = Dialect(
        key_type="INTEGER PRIMARY KEY",
        name_type="TEXT",
        find_schema="SELECT 1 FROM sqlite_master WHERE name = 'chatspec_schema'",
        # A UTF-16 database gives bytes that do not parse, and is then read row by row.
        join_messages="CAST(group_concat(message, ',') AS BLOB)",
    )

    def __init__(self, connection: sqlite3.Connection) -> None:
        if getattr(connection, "autocommit", None) is False:
            raise UsageError(
                "This connection is always in a transaction, so nothing would be durable. "
                "Open it without autocommit=False, or use SQLStore.open(path)."
            )
        self._connection = connection
        self._lock = lock_for(connection)
        self._is_thread_bound: bool | None = None
        self._file_locks: _FileLocks | None = None

    def with_cursor(self, job: Callable[[Cursor], T]) -> T:
        """Run a job with the connection to itself, and with rows as tuples of text."""
        connection = self._connection
        with self._lock:
            text_factory = connection.text_factory
            try:
                connection.text_factory = str
                cursor = connection.cursor()
                cursor.row_factory = None
                try:
                    return job(cursor)
                finally:
                    cursor.close()  # Or one that is left half read would hold its lock.
            except sqlite3.Error as error:
                raise sqlite_error(error) from error
            finally:
                connection.text_factory = text_factory

    def select(self, statement: Statement) -> list[Any]:
        return self.with_cursor(lambda cursor: cursor.execute(*statement).fetchall())

    def transact(self, job: Callable[[Cursor], T], *, must_commit: bool = False) -> T:
        return self.with_cursor(lambda cursor: self._transact(cursor, job, must_commit))

    def _transact(self, cursor: Cursor, job: Callable[[Cursor], T], must_commit: bool) -> T:
        is_nested = self._connection.in_transaction
        if is_nested and must_commit:
            raise uncommitted_claim()
        transaction = _NESTED if is_nested else _OWN
        # One frame and no context manager: Ctrl-C can land between a manager and its block.
        try:
            cursor.execute(transaction.begin)
            result = job(cursor)
            cursor.execute(transaction.commit)
        except BaseException:
            try:
                for sql in transaction.roll_back:
                    cursor.execute(sql)
            except sqlite3.Error:  # It had not begun, or it has ended, as on a full disk.
                pass
            raise
        return result

    def write(self, thread_id: str, head_update: Statement, change: Change) -> bool:
        apply = partial(apply_change, thread_id, head_update, change)
        return self.transact(apply, must_commit=change.must_commit)

    def is_in_callers_transaction(self) -> bool:
        return self.with_cursor(lambda _: self._connection.in_transaction)

    def is_thread_bound(self) -> bool:
        """`check_same_thread` cannot be read back, so try the connection from another thread."""
        if self._is_thread_bound is None:
            with ThreadPoolExecutor(1) as other_thread:
                refusal = other_thread.submit(self._connection.cursor).exception()
            self._is_thread_bound = refusal is not None
        return self._is_thread_bound

    @property
    def workers(self) -> Workers:
        if self._file_locks is None:
            with self._lock:
                _, _, main_file = self.select(Statement("PRAGMA database_list"))[0]
                self._file_locks = self._file_locks or _FileLocks(main_file)
        return self._file_locks

    def close(self) -> None:
        with self._lock:
            self._connection.close()


_held_in_memory: set[str] = set()


class _FileLocks:
    """A worker locks an empty database beside ours, so SQLite picks the system's own lock.

    A database in memory has no file, and no worker outside this process.
    """

    def __init__(self, database_file: str) -> None:
        self._database_file = database_file
        self._locks: dict[str, sqlite3.Connection] = {}

    def _file_for(self, token: str) -> Path | None:
        is_safe_in_a_name = token.isalnum()  # It may have been read from the database.
        if self._database_file and is_safe_in_a_name:
            return Path(f"{self._database_file}-running-{token}")
        return None

    def hold(self, token: str) -> None:
        file = self._file_for(token)
        if file is None:
            _held_in_memory.add(token)
            return
        try:
            lock = sqlite3.connect(file, isolation_level=None, check_same_thread=False)
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            raise sqlite_error(error, file) from error
        self._locks[token] = lock

    def release(self, token: str) -> None:
        file = self._file_for(token)
        if file is None:
            _held_in_memory.discard(token)
        elif token in self._locks:
            self._locks.pop(token).close()
            _remove(file)

    def is_held(self, token: str) -> bool:
        file = self._file_for(token)
        if file is None:
            return token in _held_in_memory
        try:
            with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", timeout=0, uri=True)) as lock:
                lock.execute("PRAGMA schema_version").fetchall()
        except sqlite3.Error:  # It is locked, or it is gone.
            return file.exists()
        _remove(file)  # Its worker has died.
        return False


def _remove(file: Path) -> None:
    with suppress(OSError):
        file.unlink()
