"""The one SQL store, for SQLite and PostgreSQL.

A write first updates the thread's row in `chatspec_logs`, which both checks the version and keeps
other writers out. A read is one statement, and so one snapshot.
"""

from __future__ import annotations

import os
import sqlite3
import threading
from contextlib import closing, suppress
from functools import partial
from typing import Any

from chatspec._core.ids import new_id
from chatspec.errors import StoreError, UsageError
from chatspec.state._entries import now
from chatspec.state._sql.database import Cursor, Database, Statement
from chatspec.state._sql.postgres import PostgreSQL, is_psycopg
from chatspec.state._sql.schema import (
    ADD_LOG,
    VERSION,
    bring_up_to_date,
    insert_entries,
    stored_version,
)
from chatspec.state._sql.sqlite import SQLite, connect, private_copy
from chatspec.state._store import (
    ABSENT,
    MAX_ID_CHARS,
    UNBOUNDED,
    Change,
    Entry,
    Joined,
    Order,
    Page,
    Span,
    Store,
    check_listing,
    count_messages,
)

# The thread's own row takes the shape of an entry's, at a place that no entry has.
_HEAD_SEQ = -1
_READ_HEAD = f"""
SELECT {_HEAD_SEQ}, version, CAST(size AS TEXT), length, settings, NULL, NULL
FROM chatspec_logs WHERE name = ?"""
_READ_SPAN = """
UNION ALL SELECT * FROM (
    SELECT seq, id, kind, created, message, call, meta FROM chatspec_entries
    WHERE log = (SELECT id FROM chatspec_logs WHERE name = ?) {kind} AND seq >= ? AND seq < ?
    ORDER BY seq DESC LIMIT ?
) AS span"""
_READ_JOINED = """
SELECT settings, length, (
    SELECT COALESCE({join}, '') FROM (
        SELECT seq, message FROM chatspec_entries
        WHERE log = (SELECT id FROM chatspec_logs WHERE name = ?) ORDER BY seq
    ) AS ordered
) FROM chatspec_logs WHERE name = ?"""

_UPDATE_ANY_VERSION = f"""
{ADD_LOG} ON CONFLICT (name) DO UPDATE SET
    version = excluded.version,
    size = chatspec_logs.size + excluded.size,
    length = chatspec_logs.length + excluded.length,
    updated = excluded.updated,
    settings = COALESCE(excluded.settings, chatspec_logs.settings)"""
_UPDATE_ONE_VERSION = """
UPDATE chatspec_logs SET
    version = ?, size = size + ?, length = length + ?, updated = ?, settings = COALESCE(?, settings)
WHERE name = ? AND version = ?"""
_FIND_LOG = "SELECT id FROM chatspec_logs WHERE name = ?"
_DISCOUNT = """
UPDATE chatspec_logs SET
    size = ?,
    length = length - (SELECT COUNT(message) FROM chatspec_entries WHERE log = ? AND seq >= ?)
WHERE id = ?"""
_REMOVE_FROM = "DELETE FROM chatspec_entries WHERE log = ? AND seq >= ?"


class SQLStore(Store):
    """A `Store` on a `sqlite3` connection, or a psycopg 3 connection or pool, that you opened.

    A psycopg connection needs autocommit. Inside your own transaction, writes wait for your commit
    and no tool starts. On PostgreSQL, a dead worker's calls count as running for `lease_seconds`.
    """

    def __init__(self, connection: Any, *, lease_seconds: float = 30) -> None:
        if not lease_seconds > 0:
            raise UsageError(f"lease_seconds must be above 0; got {lease_seconds!r}.")
        self._database = _database_for(connection, lease_seconds)
        self._has_tables = False
        self._last_update = 0
        self._file: _OwnFile | None = None
        self._prepare()

    @classmethod
    def open(cls, path: str | os.PathLike[str], *, read_only: bool = False) -> SQLStore:
        """Open a SQLite file for durable, concurrent use. `close` closes it."""
        connection = connect(path, read_only=read_only)
        try:
            if read_only:
                connection = _readable(connection)
            store = cls(connection)  # First, so that a file that we refuse is not touched.
            database = store._database = SQLite(connection)
            if not read_only:
                database.make_durable()
        except StoreError as error:
            connection.close()
            raise StoreError(f"{path}: {error}") from error.__cause__
        store._file = _OwnFile(database)
        return store

    def close(self) -> None:
        """Close the file that `open` opened, once any tool that is still running has its result.

        A connection that you handed over stays open.
        """
        if self._file is not None:
            self._file.close()

    @property
    def _is_thread_bound(self) -> bool:
        return self._database.is_thread_bound()

    def _prepare(self) -> Database:
        database = self._database
        if not self._has_tables:
            is_provisional = database.is_in_callers_transaction()  # It may be rolled back.
            if stored_version(database.select, database.dialect) != VERSION:
                database.transact(partial(bring_up_to_date, dialect=database.dialect))
            self._has_tables = not is_provisional
        return database

    def read(self, thread_id: str, *spans: Span) -> Page:
        sql, values = _READ_HEAD, list[object]([thread_id])
        for span in spans:
            kind = [] if span.kind is None else [span.kind]
            sql += _READ_SPAN.format(kind="AND kind = ?" if kind else "")
            values += [thread_id, *kind, span.start, span.stop, min(span.limit, UNBOUNDED)]
        rows = self._prepare().select(Statement(sql, values))
        entries = {row[0]: tuple.__new__(Entry, row[1:]) for row in rows}
        if _HEAD_SEQ not in entries:
            return Page(ABSENT, 0, 0, None, {})
        head: Any = entries.pop(_HEAD_SEQ)
        version, size, length, settings = head[:4]
        if not size.isdigit() or type(length) is not int:
            raise StoreError(f"Thread {thread_id!r} is corrupt: its size is no count.")
        return Page(version, int(size), length, settings, entries)

    def _read_joined(self, thread_id: str) -> Joined:
        database = self._prepare()
        sql = _READ_JOINED.format(join=database.dialect.join_messages)
        rows = database.select(Statement(sql, (thread_id, thread_id)))
        return Joined(*rows[0]) if rows else Joined(None, 0, "")

    def write(self, thread_id: str, change: Change) -> str | None:
        database, version = self._prepare(), new_id()
        head = self._head_update(thread_id, change, version)
        is_written = None
        if change.entries and change.keep is None:
            is_written = database.append(thread_id, head, change)
        if is_written is None:
            apply = partial(_apply, thread_id, head, change)
            is_written = database.transact(apply, must_commit=change.must_commit)
        if not is_written:
            return None
        if self._file is not None:
            replaces_settings = change.settings is not None and change.expect != ABSENT
            self._file.after_write(has_removed=change.keep is not None or replaces_settings)
        return version

    def _head_update(self, thread_id: str, change: Change, version: str) -> Statement:
        updated = self._last_update = max(now(), self._last_update + 1)  # A clock may be coarse.
        counts = len(change.entries), count_messages(change.entries)
        values = (version, *counts, updated, change.settings, thread_id)
        if change.expect is None:
            return Statement(_UPDATE_ANY_VERSION, values)
        if change.expect == ABSENT:
            return Statement(f"{ADD_LOG} ON CONFLICT (name) DO NOTHING", values)
        return Statement(_UPDATE_ONE_VERSION, (*values, change.expect))

    def delete(self, thread_id: str) -> None:
        database = self._prepare()

        def remove(cursor: Cursor) -> None:
            find = _FIND_LOG + database.dialect.row_lock
            for (key,) in cursor.execute(find, (thread_id,)).fetchall():
                cursor.execute(_REMOVE_FROM, (key, 0))
                cursor.execute("DELETE FROM chatspec_logs WHERE id = ?", (key,))

        database.transact(remove)
        if self._file is not None:
            self._file.after_write(has_removed=True)

    def threads(self, prefix: str = "", order: Order = "id", limit: int | None = None) -> list[str]:
        check_listing(prefix, order, limit)
        sql, values = "SELECT name FROM chatspec_logs", list[object]()
        if prefix:  # A range, since LIKE would read the prefix as a pattern and miss the index.
            sql += " WHERE name BETWEEN ? AND ?"
            values += [prefix, prefix.ljust(MAX_ID_CHARS, "\U0010ffff")]
        sql += " ORDER BY name" if order == "id" else " ORDER BY updated DESC"
        values.append(UNBOUNDED if limit is None else limit)
        return [name for (name,) in self._prepare().select(Statement(f"{sql} LIMIT ?", values))]

    def hold(self, token: str) -> None:
        self._prepare().hold(token)
        if self._file is not None:
            self._file.add_user(token)

    def release(self, token: str) -> None:
        self._database.release(token)
        if self._file is not None:
            self._file.remove_user(token)

    def is_held(self, token: str) -> bool:
        return self._prepare().is_held(token)


def _database_for(connection: Any, lease_seconds: float) -> Database:
    if isinstance(connection, sqlite3.Connection):
        return SQLite(connection)
    if is_psycopg(connection):
        return PostgreSQL(connection, lease_seconds)
    raise UsageError("SQLStore takes a sqlite3 connection, or a sync psycopg 3 connection or pool.")


def _readable(connection: sqlite3.Connection) -> sqlite3.Connection:
    """A file that must not change is upgraded in a copy."""
    version = stored_version(SQLite(connection).select, SQLite.dialect)
    if version is None:
        raise StoreError("It has no chatspec tables.")
    if version == VERSION:
        return connection
    with closing(connection):
        copy = private_copy(connection)
    SQLStore(copy)
    copy.execute("PRAGMA query_only = 1")
    return copy


def _apply(thread_id: str, head: Statement, change: Change, cursor: Cursor) -> bool:
    if not cursor.execute(*head).rowcount:
        return False
    if change.keep is not None:
        [(key,)] = cursor.execute(_FIND_LOG, (thread_id,)).fetchall()
        cursor.execute(_DISCOUNT, (change.keep + len(change.entries), key, change.keep, key))
        cursor.execute(_REMOVE_FROM, (key, change.keep))
    insert_entries(cursor, thread_id, change.entries)
    return True


class _OwnFile:
    """A file that we opened: removed text leaves its WAL, and running tools keep it open."""

    def __init__(self, database: SQLite) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._users: set[str] = set()
        self._is_closing = False
        self._has_removed_text = False

    def after_write(self, *, has_removed: bool) -> None:
        if has_removed or self._has_removed_text:
            waits = not self._has_removed_text  # A long reader is waited for only once.
            self._has_removed_text = True
            with suppress(StoreError):  # The write itself is done, and the next one tries again.
                self._has_removed_text = not self._database.empty_wal(waits=waits)

    def add_user(self, token: str) -> None:
        self._users.add(token)

    def remove_user(self, token: str) -> None:
        self._users.discard(token)
        if self._is_closing:
            self.close()

    def close(self) -> None:
        with self._lock:
            self._is_closing = True
            if not self._users:
                self.after_write(has_removed=False)
                self._database.close()
