"""Ids for log entries, and the keys of calls. Stored threads hold both."""

from __future__ import annotations

import os


def new_id() -> str:
    """Return an id that no other entry, version or token has."""
    return os.urandom(8).hex()


def call_key(reply_id: str, index: int) -> str:
    """Name one call for good. Its own id will not do, since providers repeat ids."""
    return f"{reply_id}:{index}"


def reply_id_of(key: str) -> str:
    """Return the id of the reply that made a call."""
    return key.rpartition(":")[0]


def index_of(key: str) -> int:
    """Return a call's index in its reply."""
    return int(key.rpartition(":")[2])
