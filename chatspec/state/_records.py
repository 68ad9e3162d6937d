"""A stored message, with the facts beside it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any, cast

from chatspec._core.chat import ChatMessage
from chatspec._core.replies import add_usage, no_usage
from chatspec.state._entries import meta_of
from chatspec.state._store import Entry
from chatspec.types import MessageParam, Usage

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


@dataclass(frozen=True, slots=True)
class Record:
    """A copy of one stored message and its facts, which are never sent. The unknown is None."""

    id: str
    message: MessageParam
    created_at: datetime | None
    model: str | None
    finish_reason: str | None
    usage: Usage | None
    metadata: dict[str, Any]


def record_of(entry: Entry, message: ChatMessage) -> Record:
    """Return the record of an entry and its parsed message."""
    meta = meta_of(entry)
    created_at = None
    if entry.created is not None:
        created_at = _EPOCH + timedelta(microseconds=entry.created)
    return Record(
        entry.id,
        cast(MessageParam, message),
        created_at,
        meta.get("model"),
        meta.get("finish_reason"),
        meta.get("usage"),
        meta.get("metadata", {}),
    )


def total_usage(entries: Iterable[Entry]) -> Usage:
    """Add up the usage that was reported."""
    total = no_usage()
    for entry in entries:
        add_usage(total, meta_of(entry).get("usage"))
    return total
