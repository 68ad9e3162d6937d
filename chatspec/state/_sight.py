"""Store a reply only on the messages that it answered."""

from __future__ import annotations

from collections.abc import Collection

from chatspec.errors import ConflictError
from chatspec.state._entries import ASIDES, REPLIES, with_meta
from chatspec.state._log import Mark, Tail
from chatspec.state._store import Entry


class Sight:
    """What a model was shown: a thread up to the message at `mark`.

    The entries in `own_ids` may come after that with no conflict.
    """

    def __init__(self, tail: Tail, mark: Mark, own_ids: Collection[str] = ()) -> None:
        self.tail = tail
        self.mark = mark
        self._own_ids = own_ids

    def append(self, entries: list[Entry], expect_length: int | None = None) -> None:
        """Append entries that include the reply, or raise `ConflictError`."""
        if self._own_ids or expect_length is not None:
            self.tail.catch_up()
        reply = next((at for at, entry in enumerate(entries) if entry.kind in REPLIES), None)
        while True:
            stamped, unseen = list(entries), self._unseen_asides()
            require_length(self.tail, expect_length)
            if unseen and reply is not None:
                stamped[reply] = with_meta(entries[reply], {"unseen": unseen})
            if self.tail.write(stamped):
                return

    def _unseen_asides(self) -> list[str]:
        later = self.tail.after(self.mark)
        if later is None:
            raise self._conflict("a message that it answers was removed")
        unseen = []
        for entry in later:
            if entry.kind in ASIDES:
                unseen.append(entry.id)
            elif entry.message is not None and entry.id not in self._own_ids:
                raise self._conflict("another message was stored first")
        return unseen

    def _conflict(self, cause: str) -> ConflictError:
        return ConflictError(
            f"The reply was not stored in thread {self.tail.log.thread_id!r}, because {cause}. "
            "Ask again, with a new window or run."
        )


def require_length(tail: Tail, expected: int | None) -> None:
    """Raise `ConflictError` for a lost race."""
    if expected is not None and expected != tail.length:
        thread = f"Thread {tail.log.thread_id!r}"
        raise ConflictError(f"{thread} has {tail.length} messages; expected {expected}.")
