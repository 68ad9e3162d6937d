"""The SQLite file that `SQLStore.open` opens, for which we promise more than for a connection.

- A write that returned is on disk.
- A new file is private to its owner.
- Removed text is overwritten in the file, and leaves its WAL as soon as no reader needs it.
- Reading with `read_only` leaves no trace.
- It closes only once every running tool has its result.
"""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from chatspec.errors import StoreError
from chatspec.state._sql.database import Cursor
from chatspec.state._sql.schema import VERSION, bring_up_to_date, stored_version
from chatspec.state._sql.sqlite import BUSY, SQLite, sqlite_error

_LOCK_WAIT_SECONDS = 60
_READER_WAIT_SECONDS = 1
_HEADER_BYTES = 100
_IN_MEMORY = ":memory:"

_creating_a_file = threading.Lock()


def connect(path: str | os.PathLike[str], *, read_only: bool) -> sqlite3.Connection:
    """Open a file, and create it if need be."""
    try:
        connection = sqlite3.connect(
            _IN_MEMORY if path == _IN_MEMORY else _prepared_uri(path, read_only),
            timeout=_LOCK_WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        connection.execute(f"PRAGMA query_only = {int(read_only)}")
        connection.execute("PRAGMA secure_delete = ON")
    except (OSError, sqlite3.Error) as error:
        raise sqlite_error(error, path) from error
    return connection


def _prepared_uri(path: str | os.PathLike[str], read_only: bool) -> str:
    file = Path(os.path.realpath(path))
    if not read_only:
        # Closing any descriptor drops all of this process's locks on the file, so no other
        # thread may connect until ours is closed.
        with _creating_a_file, suppress(FileExistsError):
            os.close(os.open(file, os.O_CREAT | os.O_EXCL, 0o600))
    if 0 < file.stat().st_size < _HEADER_BYTES:
        raise sqlite3.DatabaseError("file is not a database")  # SQLite might overwrite it.
    mode = _mode_that_leaves_no_trace(file) if read_only else "rw"
    return f"{file.as_uri()}?mode={mode}"


def _mode_that_leaves_no_trace(file: Path) -> str:
    """SQLite's read-only mode makes -wal and -shm files, and then cannot remove them."""
    if Path(f"{file}-wal").exists():
        return "ro"
    if os.access(file.parent, os.W_OK):
        return "rw"
    return "ro&immutable=1"  # They cannot be made at all.


def readable(connection: sqlite3.Connection) -> sqlite3.Connection:
    """Return the connection, or in its place an upgraded copy of a file that must not change."""
    version = stored_version(SQLite(connection).select, SQLite.dialect)
    if version is None:
        raise StoreError("It has no chatspec tables.")
    if version == VERSION:
        return connection
    # SQLite deletes a database with no name when it is closed.
    copy = sqlite3.connect("", isolation_level=None, check_same_thread=False)
    try:
        with closing(connection):
            connection.backup(copy)
    except sqlite3.Error as error:
        copy.close()
        raise sqlite_error(error) from error
    SQLite(copy).transact(partial(bring_up_to_date, dialect=SQLite.dialect))
    copy.execute("PRAGMA query_only = 1")
    return copy


def make_durable(connection: sqlite3.Connection) -> None:
    """Switch to WAL, which fails at once where other statements wait for a lock."""
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            connection.execute("PRAGMA synchronous = FULL")
            return
        except sqlite3.Error as error:
            if not BUSY.matches(error) or time.monotonic() > deadline:
                raise sqlite_error(error) from error
        time.sleep(0.005)


class OwnFile:
    """Clears removed text from an open file's WAL, and closes it after its last running tool."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._database = SQLite(connection)
        self._closing_lock = threading.Lock()
        self._running_tokens: set[str] = set()
        self._is_closing = False
        self._wal_has_removed_text = False

    def after_write(self, *, has_removed_text: bool) -> None:
        if self._wal_has_removed_text:
            self._empty_wal(wait_seconds=0)  # A long reader is waited for only once.
        elif has_removed_text:
            self._wal_has_removed_text = True
            self._empty_wal(_READER_WAIT_SECONDS)

    def _empty_wal(self, wait_seconds: float) -> None:
        deadline = time.monotonic() + wait_seconds
        with suppress(StoreError):  # The write itself is done, and the next one tries again.
            while not self._database.with_cursor(_checkpoint):
                if time.monotonic() >= deadline:
                    return
                time.sleep(0.002)
            self._wal_has_removed_text = False

    def keep_open_for(self, token: str) -> None:
        self._running_tokens.add(token)

    def release(self, token: str) -> None:
        self._running_tokens.discard(token)
        if self._is_closing:
            self.close()

    def close(self) -> None:
        with self._closing_lock:
            self._is_closing = True
            if not self._running_tokens:
                self.after_write(has_removed_text=False)
                self._database.close()


def _checkpoint(cursor: Cursor) -> bool:
    """Drop the old pages in the WAL. Return False if another connection still reads them."""
    cursor.execute("PRAGMA busy_timeout = 0")  # Waiting in there would hold up writers.
    try:
        [(is_blocked, _, _)] = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        return not is_blocked
    finally:
        cursor.execute(f"PRAGMA busy_timeout = {_LOCK_WAIT_SECONDS * 1000}")
