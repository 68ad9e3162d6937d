"""What a version 1 thread means as a log, whether it comes from SQL or from `State.to_json`.

Version 1 kept messages by position, with claims beside them. It marked a correction by its text,
and took any call that was left behind with no result to have been interrupted.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from chatspec._core.chat import ChatMessage
from chatspec._core.ids import call_key, new_id
from chatspec._core.json_data import decode, encode
from chatspec._core.packing import pack_parsed
from chatspec.errors import MessageError
from chatspec.state._entries import CLAIM, CORRECTION, USER, kind_of, passed_calls
from chatspec.state._store import Entry

_CORRECTION_MARK = "[CORRECTION]: "


def entries_of_old_document(messages: list[ChatMessage], started_calls: object) -> list[Entry]:
    """Return a document's log. `started_calls` has the indexes of its last reply's claims."""
    if not isinstance(started_calls, list) or any(type(one) is not int for one in started_calls):
        raise MessageError("expected a list of integers.", "started_calls")
    # Only results can follow the reply whose calls had started.
    non_results = [position for position, one in enumerate(messages) if one["role"] != "tool"]
    claims = []
    if non_results:
        claims = [(non_results[-1], index) for index in started_calls if index >= 0]
    return _entries(messages, [encode(message).decode() for message in messages], claims)


def entries_of_old_rows(
    text_by_position: Mapping[int, str], claims: Iterable[tuple[int, int]]
) -> list[Entry]:
    """Return a SQL thread's log. A claim is a message's position and the index of its call.

    A row that is missing or corrupt stays so, and is named when it is read.
    """
    size = max(text_by_position, default=-1) + 1
    texts = [text_by_position.get(position, "") for position in range(size)]
    return _entries([_parsed(text) for text in texts], texts, claims)


def _parsed(text: str) -> ChatMessage:
    try:
        return pack_parsed([decode(text)])[0]
    except MessageError:
        return {"role": "function"}  # Its kind is `other`, which means nothing to the log.


def _entries(
    messages: list[ChatMessage], texts: list[str], claims: Iterable[tuple[int, int]]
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


def _kind(message: ChatMessage) -> str:
    kind, content = kind_of(message), message.get("content")
    if kind == USER and isinstance(content, str) and content.startswith(_CORRECTION_MARK):
        return CORRECTION
    return kind
