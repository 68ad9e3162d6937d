"""The store that keeps threads in memory."""

from __future__ import annotations

import threading
from bisect import bisect_left
from dataclasses import dataclass, field

from chatspec.state._store import (
    ABSENT,
    Change,
    Entry,
    Joined,
    Order,
    Page,
    Span,
    Store,
    check_listing,
    count_messages,
    join_messages,
)


@dataclass(slots=True)
class _Log:
    version: str = ABSENT
    length: int = 0
    settings: str | None = None
    entries: list[Entry] = field(default_factory=list)
    by_kind: dict[str, tuple[int, list[int]]] = field(default_factory=dict)
    """For each kind asked for: how many entries are indexed, and its places in those."""

    def select(self, span: Span) -> dict[int, Entry]:
        stop = min(span.stop, len(self.entries))
        if span.kind is None:
            start = max(span.start, stop - span.limit)
            return dict(enumerate(self.entries[start:stop], start))
        places = self._places_of(span.kind)
        end = bisect_left(places, stop)
        first = max(bisect_left(places, span.start), end - span.limit)
        return {seq: self.entries[seq] for seq in places[first:end]}

    def _places_of(self, kind: str) -> list[int]:
        """The index catches up when it is used, so that an append pays nothing for it."""
        done, places = self.by_kind.get(kind, (0, []))
        new = enumerate(self.entries[done:], done)
        places += [seq for seq, entry in new if entry.kind == kind]
        self.by_kind[kind] = len(self.entries), places
        return places


class MemoryStore(Store):
    """A `Store` that lasts as long as the process. Threads and states may share it."""

    def __init__(self) -> None:
        self._logs: dict[str, _Log] = {}
        self._writes = 0
        self._held: set[str] = set()
        self._lock = threading.RLock()

    def read(self, thread_id: str, *spans: Span) -> Page:
        with self._lock:
            log = self._logs.get(thread_id) or _Log()
            found: dict[int, Entry] = {}
            for span in spans:
                found |= log.select(span)
            return Page(log.version, len(log.entries), log.length, log.settings, found)

    def _read_joined(self, thread_id: str) -> Joined:
        with self._lock:
            log = self._logs.get(thread_id) or _Log()
            return Joined(log.settings, log.length, join_messages(log.entries))

    def write(self, thread_id: str, change: Change) -> str | None:
        entries, expect, keep, settings, _ = change
        added = count_messages(entries)
        with self._lock:
            log = self._logs.get(thread_id) or _Log()
            if expect is not None and expect != log.version:
                return None
            if keep is not None:
                added -= count_messages(log.entries[keep:])
            # No function call from here on, so Ctrl-C cannot leave half of a change.
            if keep is not None:
                log.by_kind = {}
                del log.entries[keep:]
            if settings is not None:
                log.settings = settings
            log.entries += entries
            log.length += added
            self._writes += 1
            log.version = f"{self._writes}"
            self._logs[thread_id] = log
            return log.version

    def delete(self, thread_id: str) -> None:
        with self._lock:
            self._logs.pop(thread_id, None)

    def threads(self, prefix: str = "", order: Order = "id", limit: int | None = None) -> list[str]:
        check_listing(prefix, order, limit)
        with self._lock:
            names = sorted(name for name in self._logs if name.startswith(prefix))
            if order == "recent":
                names.sort(key=lambda name: -int(self._logs[name].version))
        return names[:limit]

    def hold(self, token: str) -> None:
        self._held.add(token)

    def release(self, token: str) -> None:
        self._held.discard(token)

    def is_held(self, token: str) -> bool:
        return token in self._held
