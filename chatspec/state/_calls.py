"""What a log says about calls: which are pending, which wait, which have started and still run.

Notes and results name their call by its *key*: its reply's entry id and its index there. A result
that was added by hand has none, and answers the first open call with its `tool_call_id`.

- A call has started once it has a claim that was not released. It still runs while that claim has
  no result or stop after it, and the claim's worker holds its token.
- A call that has a wait note may start only after an approval.
- A later message, unless it is a result or an aside, closes the reply: no more calls start.
- A call is *open* until it has a result or its reply is closed. It is *pending* if it is open and
  not *withheld*, as the calls of a cut-off or refused reply are.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

from chatspec._core.chat import ChatCall, ChatMessage
from chatspec._core.content import calls_of
from chatspec._core.ids import call_key, index_of, reply_id_of
from chatspec.schema import CallInfo
from chatspec.schema._injected import WaitsFor
from chatspec.schema._validator import parse_arguments
from chatspec.state._entries import (
    APPROVAL,
    ASIDES,
    CLAIM,
    RELEASE,
    REPLIES,
    RESULT,
    WAIT,
    Meta,
    meta_of,
    note_entry,
)
from chatspec.state._log import Mark, Tail
from chatspec.state._store import UNBOUNDED, Entry
from chatspec.tools._withheld import withheld_calls

K = TypeVar("K")


class Claims:
    """The claims on calls, by key. After a rerun, a call's newest claim speaks for it."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._starts: dict[str, int] = {}  # Claims, less releases.
        self._unended: dict[str, Entry] = {}  # The newest claim, until its call ends.
        for entry in entries:
            if entry.call is not None:
                self.note(entry.call, entry)

    def note(self, key: str, entry: Entry) -> None:
        """Take the next entry that names this call."""
        if entry.kind == CLAIM:
            self._starts[key] = self._starts.get(key, 0) + 1
            self._unended[key] = entry
            return
        if entry.kind == RELEASE:
            self._starts[key] = self._starts.get(key, 0) - 1
        claim = self._unended.get(key)
        # A result ends it. A stop or release does so only if it is from the same worker.
        if claim is not None and (entry.kind == RESULT or _holder(entry) == _holder(claim)):
            del self._unended[key]

    def has_started(self, key: str) -> bool:
        return self._starts.get(key, 0) > 0

    def holders(self) -> dict[str, str]:
        """Return the worker's token for each call that has been claimed and has not ended."""
        tokens = {}
        for key, claim in self._unended.items():
            token = _holder(claim)
            if token:
                tokens[key] = token
        return tokens


def _holder(note: Entry) -> str | None:
    return meta_of(note).get("holder")


def running_calls(tail: Tail, start: int) -> set[str]:
    """Return the keys of the calls from `start` on that a live worker is running.

    The tail may catch up meanwhile.
    """
    while True:
        holders = Claims(tail.since(max(start, tail.start))).holders()
        if not holders:
            return set()
        tokens = set(holders.values())
        alive = {token for token in tokens if tail.log.store.is_held(token)}
        if alive != tokens:  # A worker stores its results, and only then lets go: look for them.
            version = tail.version
            tail.catch_up()
            if tail.version != version:
                continue
        return {key for key, token in holders.items() if token in alive}


class Pause(NamedTuple):
    """Why a call has waited, and with which arguments."""

    waits_for: WaitsFor
    tool: str
    arguments: str
    is_approved: bool = False

    def describe(self, call: ChatCall, key: str) -> CallInfo:
        is_custom = call["type"] == "custom"
        arguments = self.arguments if is_custom else parse_arguments(self.arguments)
        return CallInfo(call["id"], self.tool, arguments, key, self.waits_for)


def wait_note(key: str, pause: Pause) -> Entry:
    """Return the note that makes a call wait."""
    meta: Meta = {"waits_for": pause.waits_for, "tool": pause.tool, "arguments": pause.arguments}
    return note_entry(WAIT, key, meta)


class Pauses(dict[str, Pause]):
    """The newest pause of each call, by its key."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        for entry in entries:
            self.note(entry)

    def note(self, entry: Entry) -> None:
        if entry.call is None:
            return
        if entry.kind == WAIT:
            meta = meta_of(entry)
            waits_for: WaitsFor = "result" if meta.get("waits_for") == "result" else "approval"
            self[entry.call] = Pause(waits_for, meta.get("tool", ""), meta.get("arguments", "{}"))
        elif entry.kind == APPROVAL and entry.call in self:
            self[entry.call] = self[entry.call]._replace(is_approved=True)

    def awaited_by(self, key: str) -> WaitsFor | None:
        """Return what a call with no result still waits for."""
        pause = self.get(key)
        return None if pause is None or pause.is_approved else pause.waits_for


def closes_calls(entry: Entry) -> bool:
    """Tell a message after which the calls before it can no longer start."""
    return entry.message is not None and entry.kind != RESULT and entry.kind not in ASIDES


def withheld_in(entry: Entry, reply: ChatMessage) -> dict[int, str]:
    """Return why each call of a stored reply must not run, by its index."""
    reasons = withheld_calls(reply, None)
    stored = meta_of(entry).get("withheld", {})
    for index in range(len(calls_of(reply))):
        if str(index) in stored:
            reasons[index] = stored[str(index)]
    return reasons


def paired_by_id(result: ChatMessage, unanswered: Mapping[K, ChatCall]) -> K | None:
    """Return the call that a result answers if its entry names none: the first with its id."""
    for place, call in unanswered.items():
        if call["id"] == result.get("tool_call_id"):
            return place
    return None


class Reply:
    """A stored reply, and what has become of its calls since."""

    def __init__(self, tail: Tail, seq: int) -> None:
        entry = tail.at(seq)
        message = tail.message(entry)
        self._tail = tail
        self.mark = Mark(seq, entry.id)
        self.calls = calls_of(message)
        self.withheld = withheld_in(entry, message) if self.calls else {}
        self.refresh()

    def refresh(self) -> None:
        """Read the tail again, after it has caught up."""
        later = self._tail.after(self.mark)
        self.is_removed = later is None
        self.is_closed = self.is_removed
        self.claims = Claims()
        self.pauses = Pauses()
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
            index = paired_by_id(self._tail.message(entry), self._unanswered)
            if index is not None:
                del self._unanswered[index]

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
        if self.is_closed:
            return {}
        unanswered = self._unanswered.items()
        return {index: call for index, call in unanswered if index not in self.withheld}

    def waiting(self) -> list[CallInfo]:
        """Return the pending calls that wait for a decision, or for a result from outside."""
        waiting = []
        for index, call in self.pending().items():
            key = self.key(index)
            if self.pauses.awaited_by(key):
                waiting.append(self.pauses[key].describe(call, key))
        return waiting

    def has_approved_calls(self) -> bool:
        """Tell whether a call has been approved, and has yet to start."""
        for index in self.pending():
            pause = self.pauses.get(self.key(index))
            if pause is not None and pause.is_approved and not self.has_started(index):
                return True
        return False


def last_reply(tail: Tail, stop: int = UNBOUNDED) -> Reply | None:
    """Return the reply that ends a thread, results and asides apart. May raise `Rewritten`.

    With `stop`, the thread is taken to end there, but the reply still knows of all that came later.
    """
    for seq, entry in tail.backwards():
        if seq < stop and closes_calls(entry):
            return Reply(tail, seq) if entry.kind in REPLIES else None
    return None
