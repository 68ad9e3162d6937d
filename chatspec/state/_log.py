"""One thread's log, read from its end and written by compare-and-swap.

A log is a list of entries, each a message or a note. An entry's place in it is its `seq`. A *tail*
is our copy of the end of a log, and a *mark* names one entry by its place and its id. A *span* asks
a store for a range of entries, perhaps only the newest few of one kind, and a *page* is its answer.

An entry is *at hand* if the tail holds it. An older one is got by growing the tail, with `reach` or
`backwards`, or else with `newest`, which looks up a span and leaves the tail as short as it was.

- An entry never changes, and a log is only appended to or cut short. So while a marked entry is
  still at its place, everything before it is unchanged.
- A tail is always a true end of the log as of its `version`, though it is joined from pages that
  were read at different times. Each read includes one entry that the tail holds, as the proof.
- If that proof fails while reading backwards, the tail reloads and raises `Rewritten`. Whatever
  was worked out from it is void, so such work runs under `steadily`.
- A tail's write succeeds only on its own version. If it fails, the tail has caught up, and the
  caller decides again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast
from weakref import ref

from chatspec._core.chat import ChatMessage
from chatspec._core.drivers import Where
from chatspec._core.json_data import decode
from chatspec._core.packing import pack_parsed
from chatspec.errors import MessageError, StoreError
from chatspec.state._entries import KINDS
from chatspec.state._memory import MemoryStore
from chatspec.state._store import (
    ABSENT,
    UNBOUNDED,
    Change,
    Entry,
    Joined,
    Page,
    Span,
    Store,
    count_messages,
    join_messages,
)

T = TypeVar("T")
Placed: TypeAlias = dict[int, Entry]
"""Entries by their places."""

SHORT_TAIL = 8
"""So many entries usually reach back to the last reply."""


class Log:
    """One thread of a store."""

    def __init__(self, store: Store, thread_id: str) -> None:
        self.store = store
        self.thread_id = thread_id
        self.watchers: list[ref[set[str]]] = []
        """Each set collects the ids of what is written through this object, for `Sights`."""

    @property
    def where(self) -> Where:
        """Where async methods may use the store."""
        if type(self.store) is MemoryStore:  # A subclass may block.
            return "anywhere"
        if getattr(self.store, "_is_thread_bound", False):
            return "home"
        return "worker"

    def read(self, *spans: Span) -> Page:
        return self.store.read(self.thread_id, *spans)

    def write(self, change: Change) -> str | None:
        for watcher in self.watchers:
            ids = watcher()
            if ids is not None:
                ids.update([entry.id for entry in change.entries])
        return self.store.write(self.thread_id, change)

    def whole(self) -> tuple[str | None, list[ChatMessage]]:
        """Return the settings' text and every message."""
        if "_read_joined" in vars(type(self.store)):  # A subclass may read in its own way.
            with suppress(StoreError):  # Such as over 1 GB. The general way names any real fault.
                joined: Joined = cast(Any, self.store)._read_joined(self.thread_id)
                messages = _parsed(joined.text, joined.length)
                if messages is not None:
                    return joined.settings, messages
        tail = Tail(self)
        return tail.settings, tail.messages(tail.entries)

    def corrupt(self, place: str, reason: str) -> StoreError:
        return StoreError(f"Thread {self.thread_id!r} is corrupt at {place}: {reason}")


class Mark(NamedTuple):
    """An entry, and the place where it was seen."""

    seq: int
    id: str


BEFORE_ALL = Mark(-1, "")


class Rewritten(Exception):
    """The log changed under a job, so what it worked out is void. The tail is fresh: start over."""


def steadily(job: Callable[[], T]) -> T:
    """Repeat a job that reads back through a tail, until the log holds still under it."""
    while True:
        try:
            return job()
        except Rewritten:
            continue


class Tail:
    """The entries of a log from `start` to its end, as of `version`."""

    start: int
    entries: list[Entry]
    _looked_up: dict[Span, Placed]
    """For each span that has been read for `newest`: its entries from before `start`."""
    _just_written: dict[str, ChatMessage]
    """What `take_over` was given, by entry id."""

    def __init__(self, log: Log, count: int = UNBOUNDED, *earlier: Span) -> None:
        """Read the last `count` entries, and in the same round trip some spans for `newest`."""
        self.log = log
        self._just_written = {}
        page = log.read(Span(limit=count), *earlier)
        self._load(page, max(page.size - count, 0))
        self._looked_up = {span: _within(page, span, self.start) for span in earlier}

    @property
    def size(self) -> int:
        """The entries in the whole log. `length` counts only those with a message."""
        return self.start + len(self.entries)

    def _load(self, page: Page, start: int) -> None:
        self.entries = self._unbroken(page, start, page.size)
        self.start = start
        self._looked_up = {}
        self._move_to(page)

    def _move_to(self, page: Page) -> None:
        self.version = page.version
        self.length = page.length
        self.settings = page.settings

    def _unbroken(self, page: Page, start: int, stop: int) -> list[Entry]:
        """Return a page's entries from `start` up to `stop`. A gap or a strange kind raises."""
        try:
            entries = [page.entries[seq] for seq in range(start, stop)]
        except KeyError as missing:
            raise self.log.corrupt(f"position {missing}", "the row is missing.") from None
        unknown = {entry.kind for entry in entries} - KINDS
        if unknown:
            raise StoreError(
                f"Thread {self.log.thread_id!r} has an entry of kind {unknown.pop()!r}. "
                "If it is from a newer chatspec, upgrade."
            )
        return entries

    def _reload(self) -> None:
        # From one entry earlier, so that a log that was cut to `start` still shows its end.
        start = max(self.start - 1, 0)
        page = self.log.read(Span(start), Span(limit=1))
        last = max(page.size - 1, 0)  # It may have been cut to before `start`.
        self._load(page, min(start, last))

    def _is_in(self, page: Page, seq: int) -> bool:
        """Tell whether a newer page has our entry at this place, which proves all before it."""
        found = page.entries.get(seq)
        return found is not None and found.id == self.at(seq).id

    def catch_up(self) -> None:
        """Move on to the newest version."""
        if not self.entries:
            self._reload()
            return
        size = self.size
        page = self.log.read(Span(size - 1))
        if self._is_in(page, size - 1):
            self.entries += self._unbroken(page, size, page.size)
            self._move_to(page)
        else:
            self._reload()

    def _read_earlier(self, *spans: Span) -> Page:
        page = self.log.read(*spans, Span(self.start, self.start + 1))
        if not self._is_in(page, self.start):
            self._reload()
            raise Rewritten
        return page

    def reach(self, start: int, *wanted: Span) -> None:
        """Read back to `start`, and some spans for `newest`. May raise `Rewritten`."""
        start = min(max(start, 0), self.start)
        unread = [span for span in wanted if span not in self._looked_up]
        if start == 0:  # Then every span is at hand.
            unread = []
        if start == self.start and not unread:
            return
        earlier = (span._replace(stop=min(span.stop, start)) for span in unread)
        page = self._read_earlier(Span(start, self.start), *earlier)
        self.entries[:0] = self._unbroken(page, start, self.start)
        self.start = start
        self._looked_up |= {span: _within(page, span, start) for span in unread}

    def newest(self, span: Span) -> Placed:
        """Return the entries in a span by their places, oldest first. May raise `Rewritten`."""
        found = self._at_hand(span, self.size)
        if len(found) < span.limit and span.start < self.start:
            self.reach(self.start, span)  # This reads the span alone, and only once.
            found = self._looked_up[span] | found
        return last_of(found, span.limit)

    def _at_hand(self, span: Span, stop: int) -> Placed:
        """Return those of a span's entries before `stop` that need no read."""
        first = max(span.start, self.start)
        stop = max(min(span.stop, stop), first)
        placed = enumerate(self.entries[first - self.start : stop - self.start], first)
        kind = span.kind
        if kind is None:
            return dict(placed)
        return {seq: entry for seq, entry in placed if entry.kind == kind}

    def forget_before(self, start: int) -> None:
        """Free the entries that will not be needed, but for those that `newest` was asked for."""
        if start > self.start:
            for span, found in self._looked_up.items():
                found |= self._at_hand(span, start)
                self._looked_up[span] = last_of(found, span.limit)
            del self.entries[: start - self.start]
            self.start = start

    def forget_all_before(self, start: int) -> None:
        """Free every earlier entry, for a tail that will only be written to."""
        self._looked_up = {}
        self.forget_before(start)

    def at(self, seq: int) -> Entry:
        """Return an entry that is at hand."""
        return self.entries[seq - self.start]

    def backwards(self) -> Iterator[tuple[int, Entry]]:
        """Yield places and entries from the end, reading more as needed. May raise `Rewritten`."""
        for seq in reversed(range(self.size)):
            if seq < self.start:
                self.reach(seq - len(self.entries))  # Each read doubles the tail.
            yield seq, self.at(seq)

    def since(self, seq: int) -> list[Entry]:
        """Return the entries from a place that is at hand to the end."""
        return self.entries[seq - self.start :]

    def last_message(self) -> Mark:
        """Return the newest message's mark. May raise `Rewritten`."""
        for seq, entry in self.backwards():
            if entry.message is not None:
                return Mark(seq, entry.id)
        return BEFORE_ALL

    def after(self, mark: Mark) -> list[Entry] | None:
        """Return the entries after one that this tail has held, or None if it was removed."""
        if mark != BEFORE_ALL:
            is_in_range = self.start <= mark.seq < self.size
            if not is_in_range or self.at(mark.seq).id != mark.id:
                return None
        return self.since(mark.seq + 1)

    def write(
        self,
        entries: Sequence[Entry] = (),
        *,
        keep: int | None = None,
        settings: str | None = None,
        must_commit: bool = False,
    ) -> bool:
        """Change this version. If another writer was first, catch up and return False."""
        stale = self.version
        version = self.log.write(Change(entries, stale, keep, settings, must_commit))
        if version is None:
            self.catch_up()
            # Only `ABSENT` can come back: the thread may have been made and deleted meanwhile.
            if self.version == stale and stale != ABSENT:
                raise StoreError("The store refused a write to the version that it had just given.")
            return False
        if keep is not None:
            self.length -= count_messages(self.since(keep))
            del self.entries[keep - self.start :]
        self.entries += entries
        self.length += count_messages(entries)
        self.version = version
        if settings is not None:
            self.settings = settings
        return True

    def take_over(self, entries: Sequence[Entry], messages: Sequence[ChatMessage]) -> None:
        """Take the packed messages of new entries, to spare their first reader the parsing."""
        ids = [entry.id for entry in entries if entry.message is not None]
        self._just_written = dict(zip(ids, messages, strict=True))

    def messages(self, entries: Sequence[Entry]) -> list[ChatMessage]:
        """Return fresh, validated messages for those entries that have one."""
        written, self._just_written = self._just_written, {}  # Each may be handed out only once.
        if written and all(entry.id in written for entry in entries):
            return [written[entry.id] for entry in entries]
        messages = _parsed(join_messages(entries), count_messages(entries))
        if messages is not None:
            return messages
        return [self.message(entry) for entry in entries if entry.message is not None]

    def message(self, entry: Entry) -> ChatMessage:
        """Return one message, or raise `StoreError` with its place."""
        try:
            return pack_parsed([decode(entry.message or "")])[0]
        except MessageError as error:
            error.line = None
            error.steps = error.steps[1:]  # Drop its index in our list of one.
            place = f"record {entry.id!r}"
            if entry in self.entries:
                place = f"position {self.start + self.entries.index(entry)}"
            raise self.log.corrupt(place, str(error)) from None


def _parsed(joined: bytes, count: int) -> list[ChatMessage] | None:
    """Parse many messages at once. None means that one of them is corrupt."""
    try:
        messages = pack_parsed(decode(b"[%b]" % joined))
    except MessageError:
        return None
    return messages if len(messages) == count else None


def last_of(found: Placed, limit: int) -> Placed:
    """Return the newest `limit` entries, oldest first."""
    if not found:
        return found
    return {seq: found[seq] for seq in sorted(found)[-limit:]}


def _within(page: Page, span: Span, stop: int) -> Placed:
    """Return those of a page's entries before `stop` that are in a span."""
    stop = min(span.stop, stop)
    if stop <= span.start:
        return {}
    return {
        seq: entry
        for seq, entry in page.entries.items()
        if span.start <= seq < stop and span.kind in (None, entry.kind)
    }
