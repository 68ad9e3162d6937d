"""What a log says about calls: which are pending, which have started, and which still run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from chatspec._core.chat import ChatCall, ChatMessage
from chatspec._core.ids import call_key, index_of, reply_id_of
from chatspec.schema import CallInfo
from chatspec.state._entries import ASIDES, CLAIM, RELEASE, REPLIES, RESULT, meta_of
from chatspec.state._log import Mark, Tail
from chatspec.state._pauses import Pauses
from chatspec.state._store import UNBOUNDED, Entry
from chatspec.tools._withheld import withheld_calls


class Claims:
    """The claims on calls, by key. After a rerun, a call's newest claim speaks for it."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._starts: Counter[str] = Counter()
        self._open: dict[str, Entry] = {}
        for entry in entries:
            if entry.call is not None:
                self.note(entry.call, entry)

    def note(self, key: str, entry: Entry) -> None:
        if entry.kind == CLAIM:
            self._starts[key] += 1
            self._open[key] = entry
            return
        if entry.kind == RELEASE:
            self._starts[key] -= 1
        claim = self._open.get(key)
        if claim is not None and (entry.kind == RESULT or _holder(entry) == _holder(claim)):
            del self._open[key]

    def has_started(self, key: str) -> bool:
        return self._starts[key] > 0

    def holders(self) -> dict[str, str]:
        """Return the worker's token for each call that has been claimed and has not ended."""
        return {key: token for key, claim in self._open.items() if (token := _holder(claim))}


def _holder(note: Entry) -> str | None:
    return meta_of(note).get("holder")


def running_calls(tail: Tail, start: int) -> set[str]:
    """Return the keys of the calls from `start` on that a live worker is running.

    The tail may catch up meanwhile.
    """
    while True:
        holders = Claims(tail.since(max(start, tail.start))).holders()
        tokens = set(holders.values())
        alive = {token for token in tokens if tail.log.store.is_held(token)}
        if alive != tokens:  # A worker stores its results, and only then lets go: look for them.
            version = tail.version
            tail.catch_up()
            if tail.version != version:
                continue
        return {key for key, token in holders.items() if token in alive}


def closes_calls(entry: Entry) -> bool:
    """Tell a message after which the calls before it can no longer start."""
    return entry.message is not None and entry.kind != RESULT and entry.kind not in ASIDES


def withheld_in(entry: Entry, reply: ChatMessage) -> dict[int, str]:
    """Return why each call of a stored reply must not run, by its index."""
    judged = meta_of(entry).get("withheld", {})
    calls = range(len(reply.get("tool_calls") or ()))
    stored = {index: judged[str(index)] for index in calls if str(index) in judged}
    return withheld_calls(reply, None) | stored


class Reply:
    """A stored reply, and what has become of its calls since."""

    def __init__(self, tail: Tail, seq: int) -> None:
        entry = tail.at(seq)
        message = tail.message(entry)
        self._tail = tail
        self.mark = Mark(seq, entry.id)
        self.calls: list[ChatCall] = message.get("tool_calls") or []
        self.withheld = withheld_in(entry, message) if self.calls else {}
        self.refresh()

    def refresh(self) -> None:
        """Read the tail again, after it has caught up."""
        later = self._tail.after(self.mark)
        self.is_removed = self.is_closed = later is None
        self.claims, self.pauses = Claims(), Pauses()
        self._unanswered = dict(enumerate(self.calls))
        for entry in later or ():
            self.note(entry)

    def note(self, entry: Entry) -> None:
        """Take the next entry of the log."""
        if entry.call is not None:
            if reply_id_of(entry.call) == self.mark.id:
                self.claims.note(entry.call, entry)
                self.pauses.note(entry)
                if entry.kind == RESULT:
                    self._unanswered.pop(index_of(entry.call), None)
        elif closes_calls(entry):
            self.is_closed = True
        elif entry.kind == RESULT and not self.is_closed:
            self._answer_by_id(self._tail.message(entry).get("tool_call_id"))

    def _answer_by_id(self, call_id: object) -> None:
        for index, call in self._unanswered.items():
            if call["id"] == call_id:
                del self._unanswered[index]
                return

    def key(self, index: int) -> str:
        return call_key(self.mark.id, index)

    def is_open(self, index: int) -> bool:
        return not self.is_closed and index in self._unanswered

    def is_answered(self, index: int) -> bool:
        return index not in self._unanswered

    def has_started(self, index: int) -> bool:
        return self.claims.has_started(self.key(index))

    def pending(self) -> dict[int, ChatCall]:
        """Return, by index, the calls that have no result and may still get one by running."""
        return {
            index: call
            for index, call in self._unanswered.items()
            if not self.is_closed and index not in self.withheld
        }

    def waiting(self) -> list[CallInfo]:
        """Return the pending calls that wait for a decision, or for a result from outside."""
        keys = {self.key(index): call for index, call in self.pending().items()}
        waiting = filter(self.pauses.awaited_by, keys)
        return [self.pauses[key].describe(keys[key], key) for key in waiting]

    def has_approved_calls(self) -> bool:
        """Tell whether a call has been approved, and has yet to start."""
        unstarted = (self.key(index) for index in self.pending() if not self.has_started(index))
        return any(self.pauses[key].is_approved for key in unstarted if key in self.pauses)


def last_reply(tail: Tail, stop: int = UNBOUNDED) -> Reply | None:
    """Return the reply that ends a thread, results and asides apart. May raise `Rewritten`."""
    for seq, entry in tail.backwards():
        if seq < stop and closes_calls(entry):
            return Reply(tail, seq) if entry.kind in REPLIES else None
    return None
