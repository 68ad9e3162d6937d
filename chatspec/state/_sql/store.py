"""The one SQL store, for SQLite and PostgreSQL.

A read is one statement, and so one snapshot: the thread's row, or *head*, and then each span.
"""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterable
from functools import partial

from chatspec._core.ids import new_id
from chatspec.errors import StoreError, UsageError
from chatspec.state._entries import now
from chatspec.state._sql.changes import FIND_LOG, REMOVE_FROM, head_update_for
from chatspec.state._sql.database import Cursor, Database, Statement
from chatspec.state._sql.own_file import OwnFile, connect, make_durable, readable
from chatspec.state._sql.postgres import PostgreSQL
from chatspec.state._sql.psycopg_driver import source_for
from chatspec.state._sql.schema import VERSION, bring_up_to_date, stored_version
from chatspec.state._sql.sqlite import SQLite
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
)

# The head comes in the columns of an entry, at a place that no entry has. Hence its size as text.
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

_new = tuple.__new__  # Twice as fast as a named tuple's own constructor.


class SQLStore(Store):
    """A `Store` on a `sqlite3` connection, or a psycopg 3 connection or pool, that you opened.

    A psycopg connection needs autocommit. Inside your own transaction, writes wait for your commit
    and no tool starts. On PostgreSQL, a dead worker's calls count as running for `lease_seconds`.
    """

    def __init__(self, connection: object, *, lease_seconds: float = 30) -> None:
        if not lease_seconds > 0:
            raise UsageError(f"lease_seconds must be above 0; got {lease_seconds!r}.")
        self._database = _database_for(connection, lease_seconds)
        self._has_tables = False
        self._last_update = 0
        self._file: OwnFile | None = None
        self._prepare()

    @classmethod
    def open(cls, path: str | os.PathLike[str], *, read_only: bool = False) -> SQLStore:
        """Open a SQLite file for durable, concurrent use. `close` closes it."""
        connection = connect(path, read_only=read_only)
        try:
            if read_only:
                connection = readable(connection)
            store = cls(connection)  # First, so that a file that we refuse is not touched.
            if not read_only:
                make_durable(connection)
        except StoreError as error:
            connection.close()
            raise StoreError(f"{path}: {error}") from error.__cause__
        store._file = OwnFile(connection)
        return store

    def close(self) -> None:
        """Close the file that `open` opened, once any tool that is still running has its result.

        A connection that you handed over stays open.
        """
        if self._file is not None:
            self._file.close()

    @property
    def _is_thread_bound(self) -> bool:
        return self._file is None and self._database.is_thread_bound()

    def _prepare(self) -> Database:
        """Return the database, with its tables made or upgraded."""
        database = self._database
        if not self._has_tables:
            is_provisional = database.is_in_callers_transaction()  # It may be rolled back.
            if stored_version(database.select, database.dialect) != VERSION:
                database.transact(partial(bring_up_to_date, dialect=database.dialect))
            self._has_tables = not is_provisional
        return database

    def read(self, thread_id: str, *spans: Span) -> Page:
        head, entries = None, {}
        for row in self._prepare().select(_read_statement(thread_id, spans)):
            if row[0] == _HEAD_SEQ:
                head = row
            else:
                entries[row[0]] = _new(Entry, row[1:])
        if head is None:
            return Page(ABSENT, 0, 0, None, {})
        _, version, size, length, settings, _, _ = head
        if not size.isdigit() or type(length) is not int:
            raise StoreError(f"Thread {thread_id!r} is corrupt: its size is no count.")
        return Page(version, int(size), length, settings, entries)

    def _read_joined(self, thread_id: str) -> Joined:
        database = self._prepare()
        sql = _READ_JOINED.format(join=database.dialect.join_messages)
        rows = database.select(Statement(sql, (thread_id, thread_id)))
        if not rows:
            return Joined(None, 0, b"")
        [(settings, length, text)] = rows
        return Joined(settings, length, text.encode() if isinstance(text, str) else text)

    def write(self, thread_id: str, change: Change) -> str | None:
        database, version = self._prepare(), new_id()
        updated = self._last_update = max(now(), self._last_update + 1)  # A clock may be coarse.
        head_update = head_update_for(thread_id, change, version, updated)
        if not database.write(thread_id, head_update, change):
            return None
        if self._file is not None:
            replaces_settings = change.settings is not None and change.expect != ABSENT
            self._file.after_write(has_removed_text=change.keep is not None or replaces_settings)
        return version

    def delete(self, thread_id: str) -> None:
        database = self._prepare()

        def remove(cursor: Cursor) -> None:
            find = FIND_LOG + database.dialect.row_lock
            for (key,) in cursor.execute(find, (thread_id,)).fetchall():
                cursor.execute(REMOVE_FROM, (key, 0))
                cursor.execute("DELETE FROM chatspec_logs WHERE id = ?", (key,))

        database.transact(remove)
        if self._file is not None:
            self._file.after_write(has_removed_text=True)

    def threads(self, prefix: str = "", order: Order = "id", limit: int | None = None) -> list[str]:
        check_listing(prefix, order, limit)
        sql = "SELECT name FROM chatspec_logs"
        values: list[object] = []
        if prefix:  # A range, since LIKE would read the prefix as a pattern and miss the index.
            sql += " WHERE name BETWEEN ? AND ?"
            values += [prefix, prefix.ljust(MAX_ID_CHARS, "\U0010ffff")]
        sql += " ORDER BY name" if order == "id" else " ORDER BY updated DESC"
        values.append(UNBOUNDED if limit is None else limit)
        return [name for (name,) in self._prepare().select(Statement(f"{sql} LIMIT ?", values))]

    def hold(self, token: str) -> None:
        self._prepare().workers.hold(token)
        if self._file is not None:
            self._file.keep_open_for(token)

    def release(self, token: str) -> None:
        self._database.workers.release(token)
        if self._file is not None:
            self._file.release(token)

    def is_held(self, token: str) -> bool:
        return self._prepare().workers.is_held(token)


def _database_for(connection: object, lease_seconds: float) -> Database:
    if isinstance(connection, sqlite3.Connection):
        return SQLite(connection)
    source = source_for(connection)
    if source is not None:
        return PostgreSQL(source, lease_seconds)
    raise UsageError("SQLStore takes a sqlite3 connection, or a sync psycopg 3 connection or pool.")


def _read_statement(thread_id: str, spans: Iterable[Span]) -> Statement:
    sql = _READ_HEAD
    values: list[object] = [thread_id]
    for span in spans:
        values.append(thread_id)
        if span.kind is None:
            sql += _READ_SPAN.format(kind="")
        else:
            sql += _READ_SPAN.format(kind="AND kind = ?")
            values.append(span.kind)
        values += [span.start, span.stop, min(span.limit, UNBOUNDED)]
    return Statement(sql, values)
