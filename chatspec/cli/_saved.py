"""A stored thread as the commands read it."""

from __future__ import annotations

from collections import defaultdict

from chatspec._core.ids import reply_id_of
from chatspec.state._document import Document, to_document
from chatspec.state._entries import RESULT, message_entry
from chatspec.state._log import Tail
from chatspec.state._reading import in_reading_order
from chatspec.state._records import record_of, total_usage
from chatspec.state._settings import Settings
from chatspec.state._state import State, thread_of
from chatspec.state._store import Entry
from chatspec.thread._repair import Review


class SavedThread:
    """One snapshot, in the order that a model reads it, and not repaired."""

    def __init__(self, state: State) -> None:
        tail = Tail(thread_of(state).log)
        self._settings = Settings.parse(tail)
        self._notes = [entry for entry in tail.entries if entry.message is None]
        self._entries = _with_results_in_place(in_reading_order(tail.entries))
        self.lead = self._settings.system_messages()
        self.messages = tail.messages(self._entries)
        self.records = list(map(record_of, self._entries, self.messages))
        self.usage = total_usage(tail.entries)

    def document(self, repaired: Review) -> Document:
        """Return the `to_json` document of the repaired messages, which keep their records."""
        entries = []
        for message, origin in zip(repaired.messages, repaired.origins, strict=True):
            entry = self._entries[origin]
            # Repair made this result, so its origin is the reply that had none.
            is_stand_in = message["role"] == "tool" and entry.kind != RESULT
            entries.append(message_entry(message) if is_stand_in else entry)
        return to_document(self._settings, entries + self._notes, repaired.messages)


def _with_results_in_place(entries: list[Entry]) -> list[Entry]:
    """Put each result that names its call after that reply, where its id alone will pair it."""
    results_by_reply = defaultdict(list)
    for entry in entries:
        if entry.call is not None:
            results_by_reply[reply_id_of(entry.call)].append(entry)
    ordered = []
    for entry in entries:
        if entry.call is None:
            ordered += [entry, *results_by_reply[entry.id]]
    return ordered
