"""SQLite: transactions, the file that `SQLStore.open` makes, and locks that die with a worker."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

from chatspec.errors import UsageError
from chatspec.state._sql.database import (
    Cursor,
    Dialect,
    Statement,
    lock_for,
    store_error,
    uncommitted_claim,
)
from chatspec.state._store import Change

T = TypeVar("T")

LOCK_WAIT_SECONDS = 60
_SCRUB_WAIT_SECONDS = 1
_HEADER_BYTES = 100

_creating = threading.Lock()
_held_in_memory: set[str] = set()


class SQLite:
    """A `Database` on one connection."""

    dialect = Dialect(
        key_type="INTEGER PRIMARY KEY",
        name_type="TEXT",
        find_schema="SELECT 1 FROM sqlite_master WHERE name = 'chatspec_schema'",
        join_messages="group_concat(message, ',')",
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
        self._file: str | None = None
        self._locks: dict[str, sqlite3.Connection] = {}

    def _with_cursor(self, job: Callable[[sqlite3.Cursor], T]) -> T:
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
                raise store_error(error) from error
            finally:
                connection.text_factory = text_factory

    def select(self, statement: Statement) -> list[Any]:
        return self._with_cursor(lambda cursor: cursor.execute(*statement).fetchall())

    def transact(self, job: Callable[[Cursor], T], *, must_commit: bool = False) -> T:
        return self._with_cursor(lambda cursor: self._transact(cursor, job, must_commit))

    def _transact(self, cursor: sqlite3.Cursor, job: Callable[[Cursor], T], must_commit: bool) -> T:
        # One frame and no context manager: Ctrl-C can land between a manager and its block.
        is_nested = self._connection.in_transaction
        if is_nested and must_commit:
            raise uncommitted_claim()
        try:
            cursor.execute("SAVEPOINT chatspec" if is_nested else "BEGIN IMMEDIATE")
            result = job(cursor)
            cursor.execute("RELEASE chatspec" if is_nested else "COMMIT")
        except BaseException:
            try:
                cursor.execute("ROLLBACK TO chatspec" if is_nested else "ROLLBACK")
                if is_nested:
                    cursor.execute("RELEASE chatspec")
            except sqlite3.Error:  # It had not begun, or it has ended, as on a full disk.
                pass
            raise
        return result

    def append(self, thread_id: str, head: Statement, change: Change) -> bool | None:
        return None

    def is_in_callers_transaction(self) -> bool:
        return self._with_cursor(lambda _: self._connection.in_transaction)

    def is_thread_bound(self) -> bool:
        """`check_same_thread` cannot be read back, so try the connection from another thread."""
        if self._is_thread_bound is None:
            with ThreadPoolExecutor(1) as other:
                self._is_thread_bound = (
                    other.submit(self._connection.cursor).exception() is not None
                )
        return self._is_thread_bound

    def _lock_file(self, token: str) -> Path | None:
        """A worker locks an empty database beside ours, so SQLite picks the system's own lock."""
        if self._file is None:
            self._file = self.select(Statement("PRAGMA database_list"))[0][2]
        return Path(f"{self._file}-running-{token}") if self._file and token.isalnum() else None

    def hold(self, token: str) -> None:
        file = self._lock_file(token)
        if file is None:
            _held_in_memory.add(token)
            return
        try:
            lock = sqlite3.connect(file, isolation_level=None, check_same_thread=False)
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            raise store_error(error, file) from error
        self._locks[token] = lock

    def release(self, token: str) -> None:
        _held_in_memory.discard(token)
        if token in self._locks:
            self._locks.pop(token).close()
            _remove(self._lock_file(token))

    def is_held(self, token: str) -> bool:
        file = self._lock_file(token)
        if file is None:
            return token in _held_in_memory
        try:
            with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", timeout=0, uri=True)) as lock:
                lock.execute("PRAGMA schema_version").fetchall()
        except sqlite3.Error:
            return file.exists()
        _remove(file)  # Its worker has died.
        return False

    def make_durable(self) -> None:
        """Switch to WAL, which fails at once where other statements wait for a lock."""
        self._is_thread_bound = False
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL").fetchall()
                self._connection.execute("PRAGMA synchronous = FULL")
                return
            except sqlite3.Error as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise store_error(error) from error
                time.sleep(0.005)

    def empty_wal(self, *, waits: bool) -> bool:
        """Drop the old pages in the WAL. Return False if another connection still reads them."""

        def checkpoint(cursor: sqlite3.Cursor) -> bool:
            cursor.execute("PRAGMA busy_timeout = 0")  # Waiting in there would hold up writers.
            try:
                return not cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]
            finally:
                cursor.execute(f"PRAGMA busy_timeout = {LOCK_WAIT_SECONDS * 1000}")

        deadline = time.monotonic() + (_SCRUB_WAIT_SECONDS if waits else 0)
        while not self._with_cursor(checkpoint):
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.002)
        return True

    def close(self) -> None:
        with self._lock:
            self._connection.close()


def _remove(file: Path | None) -> None:
    if file is not None:
        with suppress(OSError):
            file.unlink()


def connect(path: str | os.PathLike[str], *, read_only: bool) -> sqlite3.Connection:
    """Open a file, making it private to its owner if it is new."""
    file = Path(os.path.realpath(path))
    # Read-only mode would leave -wal and -shm files behind, unless they are there already.
    mode = "ro" if read_only and Path(f"{file}-wal").exists() else "rw"
    if read_only and mode == "rw" and not os.access(file.parent, os.W_OK):
        mode = "ro&immutable=1"  # They cannot be made at all.
    address = ":memory:" if path == ":memory:" else f"{file.as_uri()}?mode={mode}"
    try:
        # Closing any descriptor drops all of this process's locks on the file.
        with _creating, suppress(FileExistsError):
            if not read_only and path != ":memory:":
                os.close(os.open(file, os.O_CREAT | os.O_EXCL, 0o600))
        if path != ":memory:" and 0 < file.stat().st_size < _HEADER_BYTES:
            raise sqlite3.DatabaseError("file is not a database")  # SQLite might overwrite it.
        connection = sqlite3.connect(
            address,
            timeout=LOCK_WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        connection.execute(f"PRAGMA query_only = {int(read_only)}")
        connection.execute("PRAGMA secure_delete = ON")
    except (OSError, sqlite3.Error) as error:
        raise store_error(error, path) from error
    return connection


def private_copy(connection: sqlite3.Connection) -> sqlite3.Connection:
    """Return a copy of a database, which SQLite deletes when it is closed."""
    copy = sqlite3.connect("", isolation_level=None, check_same_thread=False)
    try:
        connection.backup(copy)
    except sqlite3.Error as error:
        copy.close()
        raise store_error(error) from error
    return copy
