"""A thread as one run of `Agent` uses it. Most of its methods block.

A run keeps one tail from start to end, so each step reads only what is new. Its *turn* is the
newest message that it has taken as its own: first its input, and then each reply that it stores.

- A run does not begin while another run's tool is going, unless it is a rerun.
- It goes on only while its turn is still in the log, and no other reply has come after it.
- A reply is stored only on the window that it answered, in one write with what must follow it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from chatspec._core.chat import ChatCall, ChatCompletion, ChatMessage
from chatspec._core.ids import call_key, index_of
from chatspec._core.replies import ReplyFacts, facts_of, only_choice
from chatspec.errors import ChatSpecError, ConflictError
from chatspec.schema import CallInfo
from chatspec.state._batch import open_calls
from chatspec.state._calls import Reply, closes_calls, last_reply, running_calls
from chatspec.state._entries import (
    ANSWER,
    CORRECTION,
    REPLIES,
    REPLY,
    RESULT,
    SPENT,
    USER,
    WAIT,
    entries_for,
    kind_of,
    message_entry,
    meta_of,
    note_entry,
    reply_meta,
    result_entry,
)
from chatspec.state._log import BEFORE_ALL, Mark, Tail, steadily
from chatspec.state._reading import in_reading_order
from chatspec.state._sight import Sight
from chatspec.state._store import Entry
from chatspec.state._summaries import last_to_cover, newest_summary, read_summary, summary_note
from chatspec.state._thread import Thread
from chatspec.state._window import Window, tail_for, window_of
from chatspec.thread._budget import Budget
from chatspec.tools._ledger import Ledger, Result


class Answered(NamedTuple):
    """A call that waited, and its result."""

    key: str
    call: ChatCall
    result: Result
    is_denied: bool


class Session:
    """One run's hold on a thread. `begin` comes first."""

    _tail: Tail
    _sight: Sight

    def __init__(self, thread: Thread, budget: Budget, *, rerun: bool) -> None:
        self._log = thread.log
        self._binder = thread.binder
        self._settled = thread.settled
        self._budget = budget
        self._rerun = rerun
        self.where = self._log.where
        self._turn = BEFORE_ALL
        self._is_fresh = False  # The tail has just been written to, so it need not catch up.

    def begin(
        self, messages: list[ChatMessage], facts: Mapping[int, ReplyFacts], *, is_correction: bool
    ) -> None:
        """Store a run's input, or raise `ConflictError` if another run's tool is still going.

        The first window may hand out these very messages, so the caller must not use them again.
        """
        self._binder.bind(messages)
        entries = entries_for(messages, facts)
        if is_correction:
            entries = [entry._replace(kind=CORRECTION) for entry in entries]
        self._tail = tail = tail_for(self._log, self._budget)
        while True:
            steadily(self._reach_last_reply)
            if not self._rerun and running_calls(tail, tail.start):
                raise self._busy()
            if not entries or tail.write(entries):
                break
        tail.take_over(entries, messages)
        self._turn = steadily(self._last_question_or_reply)
        self._is_fresh = bool(entries)

    def _reach_last_reply(self) -> None:
        """Have the last reply at hand, and so all its claims. It may be before the first page."""
        for _, entry in self._tail.backwards():
            if entry.kind in REPLIES:
                return

    def _last_question_or_reply(self) -> Mark:
        for seq, entry in self._tail.backwards():
            if closes_calls(entry):
                return Mark(seq, entry.id)
        return BEFORE_ALL

    def is_answered(self) -> bool:
        """Tell whether the thread, as a model would read it, ends with an answer."""
        entries = in_reading_order(self._tail.entries)
        return bool(entries) and entries[-1].kind == ANSWER

    def calls(self, *, is_resuming: bool = False) -> Ledger:
        """Return the calls that are there to be run. Their reply is at hand, so nothing is read."""
        return open_calls(self._tail, rerun=self._rerun and is_resuming)

    def _paused_reply(self) -> Reply | None:
        """Return the last reply if a call of it has waited, from the entries at hand."""
        for entry in self._tail.after(self._turn) or ():
            if entry.kind == WAIT:
                return steadily(partial(last_reply, self._tail))
        return None

    def waiting(self) -> list[CallInfo]:
        """Return the calls that wait for a decision, or for a result from outside."""
        reply = self._paused_reply()
        return reply.waiting() if reply else []

    def has_approved_calls(self) -> bool:
        """Tell whether a call has been approved, and has yet to start."""
        reply = self._paused_reply()
        return reply is not None and reply.has_approved_calls()

    def answered_while_paused(self) -> Iterator[Answered]:
        """Yield the results that the last reply's calls got after they had waited."""
        reply = self._paused_reply()
        if reply is None:
            return
        for entry in self._tail.after(reply.mark) or ():
            if entry.kind == RESULT and entry.call is not None and entry.call in reply.pauses:
                meta = meta_of(entry)
                call = reply.calls[index_of(entry.call)]
                is_error = meta.get("is_error", False)
                result = Result(self._tail.message(entry), is_error, record_id=entry.id)
                yield Answered(entry.call, call, result, meta.get("is_denied", False))

    def follows_a_pause(self) -> bool:
        """Tell whether the next reply comes after calls that waited."""
        return self._paused_reply() is not None

    def has_unanswered_question(self) -> bool:
        """Tell whether the next reply is the first since a user spoke."""
        for entry in reversed(self._tail.entries):
            if entry.kind == USER or entry.kind in REPLIES:
                return entry.kind == USER
        return True

    def window(
        self, instructions: Sequence[ChatMessage], *, continued: bool, budget: Budget | None = None
    ) -> Window:
        """Return what to send next, or raise `ConflictError` if the run has lost its turn."""
        if not self._is_fresh:
            self._tail.catch_up()
        self._is_fresh = False
        budget = budget or self._budget
        window = window_of(self._tail, self._settled, budget, instructions, continued=continued)
        self.require_turn()
        if window.is_busy and not self._rerun:
            raise self._busy()
        self._sight = Sight(self._tail, window.mark)
        # A long run should hold little and seldom read twice, so keep twice what this window read.
        stretch = self._tail.size - window.start
        self._tail.forget_before(min(window.start - stretch, self._turn.seq))
        return window

    def last_to_cover(self, max_tokens: int) -> Mark | None:
        """Return how far a summary would reach, or None if it would free too little."""
        quarter = max_tokens  # Of the budget, in characters, at about four to a token.

        def find() -> Mark | None:
            tail = self._tail
            mark = last_to_cover(tail, 1, most_chars=quarter)
            summary = newest_summary(tail)
            first = max(tail.start, summary.end_from(tail, tail.start) if summary else 0)
            freed = sum(len(tail.at(seq).message or "") for seq in range(first, mark.seq + 1))
            return mark if freed >= quarter / 2 else None

        return steadily(find)

    def add_summary(self, completion: ChatCompletion, last_covered: Mark) -> None:
        """Store a summary. If the completion is unfit for one, store its usage alone and raise."""
        try:
            note = summary_note(*read_summary(completion), last_covered)
        except ChatSpecError:
            usage = facts_of(completion, only_choice(completion)).usage
            if usage is not None:
                self._add_note(note_entry(SPENT, None, {"usage": usage}))
            raise
        self._add_note(note)

    def _add_note(self, note: Entry) -> None:
        """Later messages do a note no harm, but it must not outlive those that it is about."""
        while self._tail.after(self._sight.mark) is not None:
            if self._tail.write([note]):
                return

    def require_turn(self) -> None:
        """Raise `ConflictError` if this run's turn is known to be removed, or taken over."""
        later = self._tail.after(self._turn)
        if later is None:
            raise self._conflict("lost the turn that this run was answering")
        for entry in later:
            if entry.kind in REPLIES:
                raise self._conflict("has a newer reply from another run")

    def add_reply(
        self,
        reply_id: str,
        message: ChatMessage,
        facts: ReplyFacts,
        withheld: Mapping[int, Result],
        *,
        goes_on: bool,
        correction: str | None,
    ) -> dict[int, Result]:
        """Store a reply together with what must follow it, so that no crash can part them.

        Return the results of its withheld calls, with their record ids.
        """
        self._binder.bind([message])
        kind = kind_of(message)
        if kind == ANSWER and (goes_on or correction is not None):
            kind = REPLY
        meta = reply_meta(message, facts)
        entries = [message_entry(message, kind, meta=meta, entry_id=reply_id)]
        stored = {}
        for index, result in withheld.items():
            entries.append(result_entry(result, call_key(reply_id, index)))
            stored[index] = result._replace(record_id=entries[-1].id)
        if correction is not None:
            entries.append(message_entry({"role": "user", "content": correction}, CORRECTION))
        self._sight.append(entries)
        self._turn = Mark(self._tail.size - len(entries), reply_id)
        return stored

    def _busy(self) -> ConflictError:
        return self._conflict("has a tool call that is still running. Try again when it has ended")

    def _conflict(self, cause: str) -> ConflictError:
        return ConflictError(f"Thread {self._log.thread_id!r} {cause}.")
