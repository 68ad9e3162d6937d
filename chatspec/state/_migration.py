"""All that is known about version 1 of the SQL schema and of `State.to_json`.

Version 1 kept messages by position, with claims beside them. It marked a correction by its text,
and took any call that was left behind with no result to have been interrupted.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from chatspec._core.ids import call_key, new_id
from chatspec._core.json_data import Json, decode, encode
from chatspec._core.packing import pack_parsed
from chatspec.errors import MessageError
from chatspec.state._entries import CLAIM, CORRECTION, OTHER, USER, kind_of, passed_calls
from chatspec.state._store import Entry

if TYPE_CHECKING:
    from chatspec.state._database import Cursor

_CORRECTION_MARK = "[CORRECTION]: "
_UNREADABLE: Json = {"role": "function"}


class OldThread(NamedTuple):
    """One thread of a version 1 database, as a log."""

    name: str
    settings: str | None
    entries: list[Entry]


def entries_of_version_1(document: Json, messages: list[Json]) -> list[Entry]:
    """Return the log of a version 1 document."""
    started = document.get("started_calls", [])
    if not isinstance(started, list) or not all(type(index) is int for index in started):
        raise MessageError("expected a list of integers.", "started_calls")
    callers = [at for at, message in enumerate(messages) if message["role"] != "tool"]
    claims = [(callers[-1], index) for index in started if callers and index >= 0]
    return _entries(messages, [encode(message).decode() for message in messages], claims)


def take_version_1_threads(cursor: Cursor, exclusive_lock: str | None) -> Iterator[OldThread]:
    """Yield each thread, oldest first, and then drop the old tables."""
    if exclusive_lock:  # Or what an old worker writes meanwhile would be lost.
        cursor.execute(exclusive_lock.format("chatspec_threads"))
    threads = cursor.execute("SELECT id, name, settings FROM chatspec_threads ORDER BY id")
    for key, name, settings in threads.fetchall():
        rows = "SELECT position, body FROM chatspec_messages WHERE thread = ?"
        bodies = dict(cursor.execute(rows, (key,)).fetchall())
        # A row that is missing or corrupt stays so, and is named when it is read.
        texts = [bodies.get(position, "") for position in range(max(bodies, default=-1) + 1)]
        rows = "SELECT position, call_index FROM chatspec_claims WHERE thread = ?"
        claims = cursor.execute(rows, (key,)).fetchall()
        yield OldThread(name, settings, _entries([_parsed(text) for text in texts], texts, claims))
    for table in ("chatspec_claims", "chatspec_messages", "chatspec_threads"):
        cursor.execute(f"DROP TABLE {table}")


def _parsed(text: str) -> Json:
    try:
        return pack_parsed([decode(text)])[0]
    except MessageError:
        return _UNREADABLE


def _entries(
    messages: list[Json], texts: list[str], claims: Iterable[tuple[int, int]]
) -> list[Entry]:
    claimed: dict[int, set[int]] = defaultdict(set)
    for position, index in (*claims, *passed_calls(messages, asides=())):
        claimed[position].add(index)
    entries = []
    for position, (message, text) in enumerate(zip(messages, texts, strict=True)):
        entry = Entry(new_id(), _kind(message), None, text)
        entries.append(entry)
        for index in sorted(claimed.get(position, ())):
            entries.append(Entry(new_id(), CLAIM, None, None, call_key(entry.id, index)))
    return entries


def _kind(message: Json) -> str:
    if message is _UNREADABLE:
        return OTHER
    kind, content = kind_of(message), message.get("content")
    is_marked = isinstance(content, str) and content.startswith(_CORRECTION_MARK)
    return CORRECTION if kind == USER and is_marked else kind
