"""The SQL tables, and making or upgrading them. docs/stores.md describes them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from chatspec._core.ids import new_id
from chatspec.errors import StoreError
from chatspec.state._migration import entries_of_old_rows
from chatspec.state._sql.changes import apply_change, head_update_for
from chatspec.state._sql.database import Cursor, Dialect, Statement
from chatspec.state._store import Change

VERSION = 2

_OBJECTS = (
    "TABLE chatspec_logs (id {key_type}, name {name_type} NOT NULL UNIQUE, version TEXT NOT NULL,"
    " size BIGINT NOT NULL, length BIGINT NOT NULL, updated BIGINT NOT NULL, settings TEXT)",
    "INDEX chatspec_logs_by_recency ON chatspec_logs (updated)",
    "TABLE chatspec_entries (log BIGINT NOT NULL, seq BIGINT NOT NULL, id TEXT NOT NULL,"
    " kind TEXT NOT NULL, created BIGINT, message TEXT, call TEXT, meta TEXT,"
    " PRIMARY KEY (log, seq))",
    "INDEX chatspec_entries_by_kind ON chatspec_entries (log, kind, seq)",
)

_OLD_THREADS = "SELECT id, name, settings FROM chatspec_threads ORDER BY id"
_OLD_MESSAGES = "SELECT position, body FROM chatspec_messages WHERE thread = ?"
_OLD_CLAIMS = "SELECT position, call_index FROM chatspec_claims WHERE thread = ?"


def stored_version(select: Callable[[Statement], list[Any]], dialect: Dialect) -> int | None:
    """Return the schema's version, or None if there are no tables. Refuse one we cannot read."""
    if not select(Statement(dialect.find_schema)):
        return None
    [(version,)] = select(Statement("SELECT MAX(version) FROM chatspec_schema"))
    if type(version) is not int or version < 1:
        raise StoreError(f"The schema version is {version!r}. It is corrupt.")
    if version > VERSION:
        advice = "It is from a newer chatspec: upgrade."
        raise StoreError(f"The schema version is {version}, not {VERSION}. {advice}")
    return version


def bring_up_to_date(cursor: Cursor, dialect: Dialect) -> None:
    """Make or upgrade the tables, within one transaction, unless another process just has."""
    if dialect.schema_lock:
        cursor.execute(dialect.schema_lock)
    version = stored_version(lambda statement: cursor.execute(*statement).fetchall(), dialect)
    if version == VERSION:
        return
    for definition in (*_OBJECTS, *dialect.own_tables):
        cursor.execute("CREATE " + definition.format(**dialect._asdict()))
    if version is None:
        cursor.execute("CREATE TABLE chatspec_schema (version INTEGER NOT NULL)")
        cursor.execute("INSERT INTO chatspec_schema VALUES (?)", (VERSION,))
    else:
        _move_version_1_threads(cursor, dialect)
        cursor.execute("UPDATE chatspec_schema SET version = ?", (VERSION,))


def _move_version_1_threads(cursor: Cursor, dialect: Dialect) -> None:
    if dialect.table_lock:  # Or what an old worker writes meanwhile would be lost.
        cursor.execute(dialect.table_lock.format("chatspec_threads"))
    # Version 1 kept no times, so a thread's rank in age stands for its last update.
    for rank, (key, name, settings) in enumerate(cursor.execute(_OLD_THREADS).fetchall()):
        texts = dict(cursor.execute(_OLD_MESSAGES, (key,)).fetchall())
        entries = entries_of_old_rows(texts, cursor.execute(_OLD_CLAIMS, (key,)).fetchall())
        change = Change(entries, settings=settings)
        apply_change(name, head_update_for(name, change, new_id(), rank), change, cursor)
    for table in ("chatspec_claims", "chatspec_messages", "chatspec_threads"):
        cursor.execute(f"DROP TABLE {table}")
