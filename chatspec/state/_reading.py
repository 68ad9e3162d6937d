"""Entries as a model reads them, which is not always the order in which they were stored.

- An aside that came while a reply was being written is read after that reply, so that it still gets
  its answer.
- A result that names its call is paired with that call, whatever ids the provider repeated.
- A call with no result gets a stand-in, which says what the log knows of it.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from functools import cached_property
from typing import NamedTuple

from chatspec._core.ids import call_key, index_of, reply_id_of
from chatspec._core.provider_data import data_of
from chatspec.state._calls import Claims, Pauses, closes_calls, withheld_in
from chatspec.state._entries import ASIDES, REPLIES, RESULT, USER, meta_of
from chatspec.state._log import Tail
from chatspec.state._store import Entry
from chatspec.thread._pairing import INTERRUPTED, CallPlace, Known
from chatspec.thread._repair import Review, review
from chatspec.tools._withheld import not_run

STILL_RUNNING = "The call is still running, and has no result yet. Do not make it again."
SUPERSEDED = not_run("a new message came before it started")
WAITING = {
    "approval": not_run("it had not been approved"),
    "result": "No result has come for this call, and its outcome is unknown.",
}


class _Fate(NamedTuple):
    """Why the calls of one reply may never have started."""

    withheld: dict[int, str]
    is_superseded: bool


class Reading:
    """The messages of some entries, and what the log knows about their calls."""

    def __init__(self, tail: Tail, entries: Sequence[Entry], running: Container[str] = ()) -> None:
        self._stored, self._running = entries, running
        self.entries = in_reading_order(entries)
        self.messages = tail.messages(self.entries)
        self._fates: dict[int, _Fate] = {}
        for entry, message in zip(self.entries, self.messages, strict=True):
            if entry.meta is not None and entry.kind == RESULT and meta_of(entry).get("is_error"):
                message["provider_data"] = {**data_of(message), "is_error": True}

    def repaired(self, *, continued: bool = False) -> Review:
        """Return the thread with each result after its own call, and a word on those with none."""
        known = Known(self._owners(), self._excuse)
        return review(self.messages, continued=continued, known=known)

    def _owners(self) -> dict[int, CallPlace]:
        """Return the call of each result that names one, by the result's index."""
        keys = {at: entry.call for at, entry in enumerate(self.entries) if entry.call is not None}
        if not keys:
            return {}
        places = {entry.id: at for at, entry in enumerate(self.entries)}
        return {at: CallPlace(places[reply_id_of(key)], index_of(key)) for at, key in keys.items()}

    @cached_property
    def _claims(self) -> Claims:
        return Claims(self._stored)

    @cached_property
    def _pauses(self) -> Pauses:
        return Pauses(self._stored)

    def _excuse(self, place: CallPlace) -> str:
        entry = self.entries[place.reply]
        key = call_key(entry.id, place.call)
        if key in self._running:
            return STILL_RUNNING
        if self._claims.has_started(key):
            return INTERRUPTED
        waits_for = self._pauses.awaited_by(key)
        if waits_for is not None:
            return WAITING[waits_for]
        fate = self._fate_of(place.reply)
        if place.call in fate.withheld:
            return not_run(fate.withheld[place.call])
        if fate.is_superseded:
            return SUPERSEDED
        return INTERRUPTED  # With no claim, the caller may still have run it without the store.

    def _fate_of(self, reply: int) -> _Fate:
        if reply not in self._fates:  # Once, since a reply may have thousands of calls.
            later = (self.entries[at] for at in range(reply + 1, len(self.entries)))
            closer = next(filter(closes_calls, later), None)
            withheld = withheld_in(self.entries[reply], self.messages[reply])
            self._fates[reply] = _Fate(withheld, closer is not None and closer.kind == USER)
        return self._fates[reply]


def in_reading_order(entries: Sequence[Entry]) -> list[Entry]:
    """Return the entries that have a message, each aside after the reply that did not see it.

    A result whose own reply is not among them is left out, or it could pair with another call.
    """
    ordered: list[Entry] = []
    reply_ids: set[str] = set()
    first_aside = None  # Its index in `ordered`, if one has come since the last reply.
    for entry in entries:
        if entry.kind in REPLIES:
            reply_ids.add(entry.id)
            if first_aside is None:
                ordered.append(entry)
            else:
                ordered[first_aside:] = _reply_before_unseen(entry, ordered[first_aside:])
                first_aside = None
        elif entry.message is None:
            continue
        elif entry.call is None:
            if first_aside is None and entry.kind in ASIDES:
                first_aside = len(ordered)
            ordered.append(entry)
        elif reply_id_of(entry.call) in reply_ids:
            ordered.append(entry)
    return ordered


def _reply_before_unseen(reply: Entry, earlier: list[Entry]) -> list[Entry]:
    unseen_ids = meta_of(reply).get("unseen", [])
    seen = [entry for entry in earlier if entry.id not in unseen_ids]
    unseen = [entry for entry in earlier if entry.id in unseen_ids]
    return [*seen, reply, *unseen]
