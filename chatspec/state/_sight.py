"""Store a reply only on the messages that it answered.

A *sight* is what a model was shown: a thread up to one marked message.

- The reply is stored only if that message is still there, and no other has come after it.
- Two kinds of later message are no conflict. One is an *aside*: a system message, or one from
  another state. The reply records those as `unseen`, so that windows show them after it. The other
  is a message that the same `State` has added, since people store a question with its answer.
- The check and the write are on one version of the log, so nothing can come between them.
- A sight guards one reply. Replies that are added after that one are not checked.
"""

from __future__ import annotations

import threading
from collections.abc import Collection
from contextvars import ContextVar
from weakref import ref

from chatspec.errors import ConflictError
from chatspec.state._entries import ASIDES, REPLIES, with_meta
from chatspec.state._log import Log, Mark, Tail
from chatspec.state._store import Entry


class Sight:
    """A thread up to the message at `mark`. The entries in `own_ids` may follow that."""

    def __init__(self, tail: Tail, mark: Mark, own_ids: Collection[str] = ()) -> None:
        self.tail = tail
        self.mark = mark
        self.is_answered = False
        self._own_ids = own_ids

    def append(self, entries: list[Entry], expect_length: int | None = None) -> None:
        """Append entries that include the reply, or raise `ConflictError`."""
        # After our own writes the tail is known to be stale, and a length must be the present one.
        if self._own_ids or expect_length is not None:
            self.tail.catch_up()
        while True:
            unseen = self._unseen_asides()
            require_length(self.tail, expect_length)
            if self.tail.write(_with_unseen(entries, unseen)):
                break
        self.is_answered = True
        self._own_ids = ()

    def _unseen_asides(self) -> list[str]:
        later = self.tail.after(self.mark)
        if later is None:
            raise self._conflict("a message that it answers was removed")
        unseen = []
        for entry in later:
            if entry.message is None or entry.id in self._own_ids:
                continue
            if entry.kind not in ASIDES:
                raise self._conflict("another message was stored first")
            unseen.append(entry.id)
        return unseen

    def _conflict(self, cause: str) -> ConflictError:
        return ConflictError(
            f"The reply was not stored in thread {self.tail.log.thread_id!r}, because {cause}. "
            "Ask again, with a new window or run."
        )


def _with_unseen(entries: list[Entry], unseen: list[str]) -> list[Entry]:
    """Record the ids of unseen asides on the first reply among some entries."""
    if not unseen:
        return entries
    for index, entry in enumerate(entries):
        if entry.kind in REPLIES:
            return [*entries[:index], with_meta(entry, {"unseen": unseen}), *entries[index + 1 :]]
    return entries


_callers_sight: ContextVar[Sight | None] = ContextVar("chatspec_sight", default=None)


class Sights:
    """The windows that one `State` has handed out, for the replies that are added by hand.

    A reply answers the last window that its own thread or task took, or else the newest of all.
    """

    def __init__(self, log: Log) -> None:
        self._log = log
        self._newest: Sight | None = None
        self._lock = threading.Lock()

    def watch(self) -> set[str]:
        """Return a set that gets the id of all that this state writes, for as long as it is kept.

        Call it before a window's read, so that no write falls between the two.
        """
        own_ids: set[str] = set()
        with self._lock:
            live = [watcher for watcher in self._log.watchers if watcher() is not None]
            self._log.watchers = [*live, ref(own_ids)]
        return own_ids

    def add(self, sight: Sight) -> None:
        """Remember a window that has just been taken."""
        self._newest = sight
        _callers_sight.set(sight)

    def append(self, entries: list[Entry], expect_length: int | None) -> bool:
        """Append the first reply after a window. Return False if there is no such window."""
        with self._lock:
            for sight in (_callers_sight.get(), self._newest):
                if sight is not None and sight.tail.log is self._log and not sight.is_answered:
                    sight.append(entries, expect_length)
                    return True
        return False


def require_length(tail: Tail, expected: int | None) -> None:
    """Raise `ConflictError` unless the thread has so many messages. None expects any number."""
    if expected is not None and expected != tail.length:
        thread = f"Thread {tail.log.thread_id!r}"
        raise ConflictError(f"{thread} has {tail.length} messages; expected {expected}.")
