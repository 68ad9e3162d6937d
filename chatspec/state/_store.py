"""What `State` needs from storage: a versioned log for each thread. docs/stores.md describes it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol, TypeAlias

from chatspec.errors import UsageError, require_choice

Order: TypeAlias = Literal["id", "recent"]

ABSENT = ""
"""The version of a thread that does not exist."""
UNBOUNDED = 2**62
MAX_ID_CHARS = 500
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Entry(NamedTuple):
    """One item of a log: a message, or a note about one. A store keeps it as it is."""

    id: str
    kind: str
    created: int | None
    message: str | None
    call: str | None = None
    meta: str | None = None


class Span(NamedTuple):
    """The newest `limit` entries from `start` up to `stop`, counting from 0, of `kind` if given."""

    start: int = 0
    stop: int = UNBOUNDED
    limit: int = UNBOUNDED
    kind: str | None = None


class Page(NamedTuple):
    """One snapshot. `size` counts a log's entries, and `length` those that have a message."""

    version: str
    size: int
    length: int
    settings: str | None
    entries: dict[int, Entry]


class Joined(NamedTuple):
    """A thread's `length` messages, with commas between. Our own stores read that much faster."""

    settings: str | None
    length: int
    text: bytes
    """In UTF-8. One curly quote would widen all of a `str`, and parsing would narrow it again."""


class Change(NamedTuple):
    """Cut a log to `keep` entries, append `entries`, and replace the settings if any are given.

    With `expect`, it applies only to that version; `keep` comes only with it, and within its
    size. With `must_commit`, a store that could still roll it back raises `UsageError`.
    """

    entries: Sequence[Entry] = ()
    expect: str | None = None
    keep: int | None = None
    settings: str | None = None
    must_commit: bool = False


class Store(Protocol):
    """A log of entries for each thread. Every method is atomic, and safe from any thread."""

    def read(self, thread_id: str, *spans: Span) -> Page:
        """Return the entries in any of the spans. A thread that does not exist is empty."""

    def write(self, thread_id: str, change: Change) -> str | None:
        """Apply a change, and return a version that is new, or None if it was not as expected."""

    def delete(self, thread_id: str) -> None:
        """Remove all trace of a thread."""

    def threads(self, prefix: str = "", order: Order = "id", limit: int | None = None) -> list[str]:
        """Return the ids that start with `prefix`, sorted or with the last written first."""

    def hold(self, token: str) -> None:
        """Show that a worker is alive, until `release` or the worker's death."""

    def release(self, token: str) -> None:
        """End a `hold`."""

    def is_held(self, token: str) -> bool:
        """Tell whether any worker holds a token."""


def checked_id(thread_id: object) -> str:
    """Return a thread id that every store keeps as it is. An integer or a UUID becomes its text."""
    if thread_id is None:
        raise UsageError(
            "thread_id is None. Pass the id of this conversation, or every caller would share one."
        )
    is_uuid = hasattr(thread_id, "urn")  # Without importing uuid.
    text = str(thread_id) if type(thread_id) is int or is_uuid else thread_id
    if not text or not _fits_an_id(text):
        raise UsageError(f"thread_id must be text of 1 to {MAX_ID_CHARS} characters, with no NUL.")
    return str(text)


def check_listing(prefix: str, order: Order, limit: int | None) -> None:
    """Refuse arguments of `threads` that would otherwise list too much."""
    require_choice("order", order, "id", "recent")
    if not _fits_an_id(prefix):
        raise UsageError(f"prefix must be text of up to {MAX_ID_CHARS} characters, with no NUL.")
    if limit is not None and (type(limit) is not int or not 0 <= limit <= UNBOUNDED):
        raise UsageError(f"limit must be None, or an integer from 0; got {limit!r}.")


def _fits_an_id(text: object) -> bool:
    if not isinstance(text, str) or len(text) > MAX_ID_CHARS:
        return False
    return _UNSTORABLE.search(text) is None


def count_messages(entries: Sequence[Entry]) -> int:
    """Count the entries that have a message."""
    count = 0
    for entry in entries:
        if entry.message is not None:
            count += 1
    return count


def join_messages(entries: Sequence[Entry]) -> bytes:
    """Return the entries' messages as `Joined` holds them."""
    return b",".join([entry.message.encode() for entry in entries if entry.message is not None])
