"""A `Change` as SQL.

A write first updates the thread's row in `chatspec_logs`, its *head*. That checks the version,
keeps other writers out, and counts the new entries, whose places are reckoned back from its size.
"""

from __future__ import annotations

from chatspec.state._sql.database import Cursor, Statement
from chatspec.state._store import ABSENT, Change, count_messages

FIND_LOG = "SELECT id FROM chatspec_logs WHERE name = ?"
REMOVE_FROM = "DELETE FROM chatspec_entries WHERE log = ? AND seq >= ?"

_ADD_LOG = """
INSERT INTO chatspec_logs (version, size, length, updated, settings, name)
VALUES (?, ?, ?, ?, ?, ?)"""
_UPDATE_ANY_VERSION = f"""
{_ADD_LOG} ON CONFLICT (name) DO UPDATE SET
    version = excluded.version,
    size = chatspec_logs.size + excluded.size,
    length = chatspec_logs.length + excluded.length,
    updated = excluded.updated,
    settings = COALESCE(excluded.settings, chatspec_logs.settings)"""
_CREATE_IF_ABSENT = f"{_ADD_LOG} ON CONFLICT (name) DO NOTHING"
_UPDATE_ONE_VERSION = """
UPDATE chatspec_logs SET
    version = ?, size = size + ?, length = length + ?, updated = ?, settings = COALESCE(?, settings)
WHERE name = ? AND version = ?"""
_RECOUNT_FOR_CUT = """
UPDATE chatspec_logs SET
    size = ?,
    length = length - (SELECT COUNT(message) FROM chatspec_entries WHERE log = ? AND seq >= ?)
WHERE id = ?"""
# The first value is how far from the log's end the entry goes.
_ADD_ENTRY = """
INSERT INTO chatspec_entries
SELECT id, size - ?, ?, ?, CAST(? AS BIGINT), ?, ?, ? FROM chatspec_logs WHERE name = ?"""


def head_update_for(thread_id: str, change: Change, version: str, updated: int) -> Statement:
    """Return the statement that starts a write. It changes no row if `expect` does not hold."""
    added_size, added_length = len(change.entries), count_messages(change.entries)
    values = (version, added_size, added_length, updated, change.settings, thread_id)
    if change.expect is None:
        return Statement(_UPDATE_ANY_VERSION, values)
    if change.expect == ABSENT:
        return Statement(_CREATE_IF_ABSENT, values)
    return Statement(_UPDATE_ONE_VERSION, (*values, change.expect))


def apply_change(thread_id: str, head_update: Statement, change: Change, cursor: Cursor) -> bool:
    """Make any change, within a transaction. Return False if the version was not as expected."""
    if not cursor.execute(*head_update).rowcount:
        return False
    if change.keep is not None:
        [(key,)] = cursor.execute(FIND_LOG, (thread_id,)).fetchall()
        new_size = change.keep + len(change.entries)
        cursor.execute(_RECOUNT_FOR_CUT, (new_size, key, change.keep, key))
        cursor.execute(REMOVE_FROM, (key, change.keep))
    entries = change.entries
    if entries:
        rows = [(len(entries) - at, *entry, thread_id) for at, entry in enumerate(entries)]
        cursor.executemany(_ADD_ENTRY, rows)
    return True
