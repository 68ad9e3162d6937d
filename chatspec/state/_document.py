"""A whole thread as one JSON document. docs/stores.md describes the format."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from chatspec._core.json_data import Json, copy_json, decode, describe, encode
from chatspec.errors import MessageError, StoreError
from chatspec.messages._files import pack_example
from chatspec.state._edits import without_holders
from chatspec.state._entries import (
    MESSAGE_KINDS,
    NOTE_KINDS,
    ROLES,
    checked_meta,
    encode_meta,
    meta_of,
)
from chatspec.state._log import Tail
from chatspec.state._migration import entries_of_old_document
from chatspec.state._settings import Settings
from chatspec.state._store import Entry

FORMAT, VERSION = "chatspec.state", 2

_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_CALL = re.compile(r"[\w-]{1,64}:\d{1,9}", re.ASCII)
_LAST_MICROSECOND = 253_402_300_799_999_999  # Of the year 9999.


class Document(NamedTuple):
    """A thread outside any store."""

    settings: Settings
    entries: list[Entry]


def to_document(settings: Settings, entries: list[Entry], messages: list[Json]) -> Json:
    """Return the document for entries and their parsed messages."""
    log = []
    for entry in without_holders(entries):
        item = {"id": entry.id, "kind": entry.kind, "created": entry.created, "call": entry.call}
        item |= meta_of(entry)  # type: ignore[arg-type]
        log.append({key: value for key, value in item.items() if value is not None})
    head = {"format": FORMAT, "version": VERSION, **settings._asdict()}
    return {**head, "messages": messages, "log": log}


def write_document(tail: Tail) -> str:
    """Return the text of a whole thread."""
    document = to_document(Settings.parse(tail), tail.entries, tail.messages(tail.entries))
    return encode(document).decode()


def read_document(text: str | bytes) -> Document:
    """Parse and validate a document of any version."""
    data = decode(text)
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise MessageError("this is not from State.to_json. For messages, use load_messages.")
    version = data.get("version")
    if version not in (1, VERSION):
        raise StoreError(
            f"The document has format version {describe(version)}, and this release reads up to "
            f"{VERSION}. If it is from a newer chatspec, upgrade."
        )
    messages = pack_example({"messages": data.get("messages")})["messages"]
    if version == 1:
        entries = entries_of_old_document(messages, data.get("started_calls", []))
    else:
        entries = _entries(data, messages)
    return Document(Settings.checked(data), entries)


def _entries(data: Json, messages: list[Json]) -> list[Entry]:
    log = copy_json({"log": data.get("log")})["log"]
    if not isinstance(log, list):
        raise MessageError(f"expected a list; got {describe(log)}.", "log")
    unread = iter(messages)
    entries: dict[str, Entry] = {}
    for position, item in enumerate(log):
        try:
            entry = _entry(item, unread)
            if entry.id in entries:
                raise MessageError("an earlier entry has this id.", "id")
        except MessageError as error:
            raise error.under("log", position) from None
        entries[entry.id] = entry
    described = sum(entry.kind in MESSAGE_KINDS for entry in entries.values())
    if described != len(messages):
        reason = f"it describes {described} messages, and the document has {len(messages)}."
        raise MessageError(f"{reason} To start from edited messages, use State(messages).", "log")
    return without_holders(entries.values())


def _entry(item: Any, unread: Iterator[Json]) -> Entry:
    meta: Any = checked_meta(item)
    entry_id, kind = meta.pop("id", None), meta.pop("kind", None)
    created, call = meta.pop("created", None), meta.pop("call", None)
    is_valid = {
        "id": isinstance(entry_id, str) and _ID.fullmatch(entry_id),
        "kind": isinstance(kind, str) and kind in MESSAGE_KINDS | NOTE_KINDS,
        "created": created is None or (type(created) is int and 0 <= created <= _LAST_MICROSECOND),
        "call": call is None or (isinstance(call, str) and _CALL.fullmatch(call)),
    }
    for key in is_valid:
        if not is_valid[key]:
            raise MessageError("this is not what chatspec wrote here.", key)
    message = next(unread, None) if kind in MESSAGE_KINDS else None
    if message is not None and message["role"] not in ROLES[kind]:
        raise MessageError(f"its message has the role {message['role']!r}.", "kind")
    text = None if message is None else encode(message).decode()
    return Entry(entry_id, kind, created, text, call, encode_meta(meta))
