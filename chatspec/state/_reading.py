"""Entries as a model reads them, which is not always the order in which they were stored."""

from __future__ import annotations

from collections.abc import Container, Sequence
from functools import cached_property

from chatspec._core.ids import call_key, index_of, reply_id_of
from chatspec.state._calls import Claims, closes_calls, withheld_in
from chatspec.state._entries import ASIDES, REPLIES, RESULT, USER, meta_of
from chatspec.state._log import Tail
from chatspec.state._pauses import Pauses
from chatspec.state._store import Entry
from chatspec.thread._repair import INTERRUPTED, CallPlace, Known, Review, review
from chatspec.tools._withheld import not_run

STILL_RUNNING = "The call is still running, and has no result yet. Do not make it again."
SUPERSEDED = not_run("a new message came before it started")
WAITING = {
    "approval": not_run("it had not been approved"),
    "result": "No result has come for this call, and its outcome is unknown.",
}


class Reading:
    """The messages of some entries, and what the log knows about their calls."""

    def __init__(self, tail: Tail, entries: Sequence[Entry], running: Container[str] = ()) -> None:
        self._stored, self._running = entries, running
        self.entries = in_reading_order(entries)
        self.messages = tail.messages(self.entries)
        for entry, message in zip(self.entries, self.messages, strict=True):
            if entry.meta is not None and entry.kind == RESULT and meta_of(entry).get("is_error"):
                message["provider_data"] = {**message.get("provider_data", {}), "is_error": True}

    def repaired(self, *, continued: bool = False) -> Review:
        """Return the thread with each result after its own call, and a word on those with none."""
        known = Known(self._owners(), self._excuse)
        return review(self.messages, continued=continued, known=known)

    def _owners(self) -> dict[int, CallPlace]:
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
        if waits_for := self._pauses.awaited_by(key):
            return WAITING[waits_for]
        withheld, is_superseded = self._fate_of(place.reply)
        if place.call in withheld:
            return not_run(withheld[place.call])
        # With no claim and no new message, the caller may be running it without the store.
        return SUPERSEDED if is_superseded else INTERRUPTED

    @cached_property
    def _fates(self) -> dict[int, tuple[dict[int, str], bool]]:
        return {}

    def _fate_of(self, reply: int) -> tuple[dict[int, str], bool]:
        if reply not in self._fates:
            later = (self.entries[at] for at in range(reply + 1, len(self.entries)))
            closer = next(filter(closes_calls, later), None)
            withheld = withheld_in(self.entries[reply], self.messages[reply])
            self._fates[reply] = withheld, closer is not None and closer.kind == USER
        return self._fates[reply]


def in_reading_order(entries: Sequence[Entry]) -> list[Entry]:
    """Return the entries that have a message, each aside after the reply that did not see it.

    A result whose own reply is not among them is left out, or it could pair with another call.
    """
    ordered: list[Entry] = []
    replies: set[str] = set()
    first_aside = None  # Its index, among those since the last reply.
    for entry in entries:
        if entry.kind in REPLIES:
            replies.add(entry.id)
            if first_aside is not None:
                ordered[first_aside:] = _around(entry, ordered[first_aside:])
                first_aside = None
                continue
        elif entry.message is None:
            continue
        elif entry.call is not None:
            if reply_id_of(entry.call) not in replies:
                continue
        elif first_aside is None and entry.kind in ASIDES:
            first_aside = len(ordered)
        ordered.append(entry)
    return ordered


def _around(reply: Entry, earlier: list[Entry]) -> list[Entry]:
    unseen = meta_of(reply).get("unseen", [])
    seen = [entry for entry in earlier if entry.id not in unseen]
    return [*seen, reply, *(entry for entry in earlier if entry.id in unseen)]
