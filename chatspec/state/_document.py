"""A whole thread as one JSON document. docs/stores.md describes the format.

Its messages are a plain list, which any reader of Chat can use. Its `log` has an item for each
entry, and those of a kind that has a message take the messages in turn. A document may have been
edited, so every part of it is checked.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from typing_extensions import TypedDict

from chatspec._core.chat import ChatCall, ChatMessage
from chatspec._core.content import calls_of
from chatspec._core.ids import index_of, reply_id_of
from chatspec._core.json_data import Json, copy_json, decode, describe, encode
from chatspec._core.packing import pack_parsed
from chatspec.errors import MessageError, StoreError
from chatspec.schema._validator import InvalidJSON, parse_arguments
from chatspec.state._edits import without_holders
from chatspec.state._entries import (
    KINDS,
    MESSAGE_KINDS,
    RESULT,
    ROLES,
    WAIT,
    checked_meta,
    encode_meta,
    meta_of,
    not_ours,
)
from chatspec.state._log import Tail
from chatspec.state._migration import entries_of_old_document
from chatspec.state._settings import Settings
from chatspec.state._store import Entry

FORMAT, VERSION = "chatspec.state", 2

_FIELDS = ("id", "kind", "created", "call")  # The other keys of an item are its entry's meta.
_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_CALL = re.compile(r"[\w-]{1,64}:\d{1,9}", re.ASCII)
_LAST_MICROSECOND = 253_402_300_799_999_999  # Of the year 9999.


class Document(TypedDict):
    """What is written."""

    format: str
    version: int
    system: str | None
    identification_context: Json
    metadata: Json
    messages: list[ChatMessage]
    log: list[dict[str, object]]
    """Each entry's `id`, `kind`, `created` and `call`, among the keys of its `Meta`."""


class Contents(NamedTuple):
    """A thread outside any store."""

    settings: Settings
    entries: list[Entry]


def to_document(settings: Settings, entries: list[Entry], messages: list[ChatMessage]) -> Document:
    """Return the document for entries and their parsed messages."""
    return {
        "format": FORMAT,
        "version": VERSION,
        "system": settings.system,
        "identification_context": settings.identification_context,
        "metadata": settings.metadata,
        "messages": messages,
        "log": [_item(entry) for entry in without_holders(entries)],
    }


def _item(entry: Entry) -> dict[str, object]:
    fields = {"id": entry.id, "kind": entry.kind, "created": entry.created, "call": entry.call}
    item = {**fields, **meta_of(entry)}
    return {key: value for key, value in item.items() if value is not None}


def write_document(tail: Tail) -> str:
    """Return the text of a whole thread."""
    document = to_document(Settings.parse(tail), tail.entries, tail.messages(tail.entries))
    return encode(document).decode()


def read_document(text: str | bytes) -> Contents:
    """Parse and validate a document of any version."""
    data = decode(text)
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise MessageError("this is not from State.to_json. For messages, use load_messages.")
    version = data.get("version")
    if not isinstance(version, (int, float)):
        raise StoreError(
            f"The document's format version must be a number; got {describe(version)}."
        )
    if version not in (1, VERSION):
        raise StoreError(
            f"The document has format version {describe(version)}, and this release reads up to "
            f"{VERSION}. If it is from a newer chatspec, upgrade."
        )
    messages = pack_parsed({"messages": data.get("messages")})
    if version == 1:
        entries = entries_of_old_document(messages, data.get("started_calls", []))
    else:
        entries = _entries(data.get("log"), messages)
    return Contents(Settings.checked(data), entries)


def _entries(log: object, messages: list[ChatMessage]) -> list[Entry]:
    items = copy_json({"log": log})["log"]
    if not isinstance(items, list):
        raise MessageError(f"expected a list; got {describe(items)}.", "log")
    unread = iter(messages)
    entries: dict[str, Entry] = {}
    calls: dict[str, list[ChatCall]] = {}  # By the id of each message so far.
    for position, item in enumerate(items):
        try:
            entry = _bare_entry(item)
            if entry.id in entries:
                raise MessageError("an earlier entry has this id.", "id")
            message = next(unread, None) if entry.kind in MESSAGE_KINDS else None
            if message is not None:  # Too few messages are counted below.
                _check_fit(entry, message, calls)
                entry = entry._replace(message=encode(message).decode())
                calls[entry.id] = calls_of(message)
        except MessageError as error:
            raise error.under("log", position) from None
        entries[entry.id] = entry
    described = sum(entry.kind in MESSAGE_KINDS for entry in entries.values())
    if described != len(messages):
        reason = f"it describes {described} messages, and the document has {len(messages)}."
        raise MessageError(f"{reason} To start from edited messages, use State(messages).", "log")
    for position, entry in enumerate(entries.values()):
        if entry.kind == WAIT:  # Only now, since an edit may have put one before its reply.
            _check_wait(entry, position, calls)
    return without_holders(entries.values())


def _bare_entry(item: object) -> Entry:
    """Return an item's entry, which has no message yet."""
    if not isinstance(item, dict):
        raise MessageError(f"expected an object; got {describe(item)}.")
    meta = checked_meta({key: value for key, value in item.items() if key not in _FIELDS})
    entry_id, kind, created, call = map(item.get, _FIELDS)
    if not isinstance(entry_id, str) or not _ID.fullmatch(entry_id):
        raise not_ours(entry_id, "id")
    if not isinstance(kind, str) or kind not in KINDS:
        raise not_ours(kind, "kind")
    if created is not None and (type(created) is not int or not 0 <= created <= _LAST_MICROSECOND):
        raise not_ours(created, "created")
    if call is not None and (not isinstance(call, str) or not _CALL.fullmatch(call)):
        raise not_ours(call, "call")
    return Entry(entry_id, kind, created, None, call, encode_meta(meta))


def _check_fit(entry: Entry, message: ChatMessage, calls: Mapping[str, list[ChatCall]]) -> None:
    """Refuse an entry whose kind or call cannot be its message's."""
    if message["role"] not in ROLES[entry.kind]:
        raise MessageError(f"its message has the role {message['role']!r}.", "kind")
    if entry.call is None:
        return
    if entry.kind != RESULT:
        raise MessageError("only a result or a note names a call.", "call")
    made = calls.get(reply_id_of(entry.call))  # Windows skip a result with no reply.
    if made is not None and index_of(entry.call) >= len(made):
        raise MessageError(f"its reply has no such call, only {len(made)}.", "call")


def _check_wait(note: Entry, position: int, calls: Mapping[str, list[ChatCall]]) -> None:
    """Refuse a function's arguments that are no JSON object. A custom call's may be any text."""
    if note.call is None:
        return
    made, index = calls.get(reply_id_of(note.call), []), index_of(note.call)
    if index < len(made) and made[index]["type"] == "function":
        try:
            parse_arguments(meta_of(note).get("arguments", "{}"))
        except InvalidJSON as error:
            raise MessageError(f"{error}.", "log", position, "arguments") from None
