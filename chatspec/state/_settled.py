"""The start of a thread that needs no second look.

A conversation asks for its whole thread on every turn, and only the end is new. So a state keeps
the messages that it has parsed and found sound, and on later turns reads only what follows them.

- Entries are *settled* when repair changed nothing in them, so each of their calls has its result,
  and no aside waits at their end for a reply that may be moved before it.
- They are used only if the log, as just read, starts with those very entries.
- What follows is read by itself. If it needs repair or has a late result, the settled start is
  forgotten and the whole thread is read. So the outcome is always that of the whole.
- The kept messages are never handed out. Callers get copies. Since copying has a cost, and many a
  state is opened for one request, nothing is kept of a first window unless more are expected.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import NamedTuple, TypeAlias, cast

from chatspec._core.chat import ChatMessage
from chatspec._core.json_data import copy_again
from chatspec._core.usual import copy_usual, is_usual
from chatspec.state._entries import ASIDES, REPLIES
from chatspec.state._log import Tail
from chatspec.state._reading import Reading
from chatspec.state._store import Entry, count_messages
from chatspec.thread._repair import Review

_Copier: TypeAlias = Callable[[ChatMessage], ChatMessage]
_copy_flat = cast(_Copier, dict.copy)


class Repaired(NamedTuple):
    """Messages that are fit to send, and the entry that each came from."""

    messages: list[ChatMessage]
    entries: list[Entry]


def repair(
    tail: Tail, entries: Sequence[Entry], running: Container[str], continued: bool
) -> Repaired:
    """Parse and repair some entries, with nothing kept from earlier turns."""
    reading = Reading(tail, entries, running)
    return _with_entries(reading.repaired(continued=continued), reading)


def _with_entries(review: Review, reading: Reading) -> Repaired:
    return Repaired(review.messages, [reading.entries[origin] for origin in review.origins])


class _Kept(NamedTuple):
    """It is replaced and never changed, so threads that share a state need no lock."""

    stored: list[Entry]
    """The start of the log, notes included."""
    entries: list[Entry]
    """Those that have a message, in reading order."""
    messages: list[tuple[_Copier, ChatMessage]]
    """Each with the quickest way to copy it."""

    def copies(self) -> list[ChatMessage]:
        return [copy(message) for copy, message in self.messages]


_NOTHING = _Kept([], [], [])


class SettledStart:
    """What one state knows of the start of its thread."""

    def __init__(self) -> None:
        self._kept = _NOTHING
        self._expects_more = False

    def expect_more_windows(self) -> None:
        """Keep the start from the next window on, even if that is the first."""
        self._expects_more = True

    def repair(self, tail: Tail, running: Container[str], continued: bool) -> Repaired:
        """Return what `repair` gives for a tail that holds the whole log."""
        if not self._expects_more:
            self._expects_more = True
            return repair(tail, tail.entries, running, continued)
        kept = self._kept
        if tail.entries[: len(kept.stored)] != kept.stored:
            kept = self._kept = _NOTHING
        new = tail.entries[len(kept.stored) :]
        if not new:
            return Repaired(kept.copies(), kept.entries)

        reading = Reading(tail, new, running)
        review = reading.repaired()
        messages = review.messages
        has_late_result = len(reading.entries) != count_messages(new)  # Its reply is not in `new`.
        if review.findings or has_late_result or messages != reading.messages:
            self._kept = _NOTHING
            was_the_same_job = not kept.stored and not continued
            if was_the_same_job:
                return _with_entries(review, reading)
            return repair(tail, tail.entries, running, continued)

        entries = kept.entries + reading.entries
        if _has_unanswered_aside(new):
            return Repaired(kept.copies() + messages, entries)
        added = [(_copier_for(message), message) for message in messages]
        kept = self._kept = _Kept(kept.stored + new, entries, kept.messages + added)
        return Repaired(kept.copies(), entries)


def _copier_for(message: ChatMessage) -> _Copier:
    for value in message.values():
        if type(value) is list or type(value) is dict:
            return copy_usual if is_usual(message) else copy_again
    return _copy_flat


def _has_unanswered_aside(entries: list[Entry]) -> bool:
    for entry in reversed(entries):
        if entry.kind in REPLIES:
            return False
        if entry.kind in ASIDES:
            return True
    return False
