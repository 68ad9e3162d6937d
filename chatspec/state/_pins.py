"""The entries from before a stretch that a window may still keep, found by their kinds.

The *open turn* is the last question, and those before it back to an answer that ended a turn. Its
questions may be pinned, and that answer is fetched only to show where the turn begins. A
provider's own summary, a *compaction*, is pinned with its results and its question.

All of it is asked of `Tail.newest`, which remembers each span. So the usual spans are constants,
and can be read ahead in one round trip. Any function here may raise `Rewritten`.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from chatspec.state._calls import closes_calls
from chatspec.state._entries import (
    ANSWER,
    COMPACTION,
    EXTERNAL,
    QUESTIONS,
    RESULT,
    SUMMARY,
    SYSTEM,
    USER,
)
from chatspec.state._log import Placed, Tail, last_of
from chatspec.state._store import UNBOUNDED, Entry, Span

_HEAD = Span(stop=4)  # Usually enough to pass the leading system messages.
_FEW = 8  # What a first read asks for.
_LAST_COMPACTION = Span(limit=1, kind=COMPACTION)
_LAST_ANSWERS = Span(limit=2, kind=ANSWER)  # The newest may answer the open turn itself.
LAST_SUMMARY = Span(limit=1, kind=SUMMARY)
ALWAYS_WANTED = (_HEAD, LAST_SUMMARY, _LAST_COMPACTION)


class Pins(NamedTuple):
    """Entries that a window may keep."""

    entries: Placed
    has_every_question: bool
    """False if the open turn may have more questions than were read."""


def _question_spans(limit: int, stop: int = UNBOUNDED) -> list[Span]:
    return [Span(stop=stop, limit=limit, kind=kind) for kind in (USER, EXTERNAL)]


def _answer_at_hand(tail: Tail) -> int | None:
    """Return the place of the answer before the open turn, if it is among the entries at hand."""
    has_question = False
    for seq in reversed(range(tail.start, tail.size)):
        kind = tail.at(seq).kind
        if kind == ANSWER and has_question:
            return seq
        has_question = has_question or kind in QUESTIONS
    return None


def wanted_for_the_open_turn(tail: Tail) -> list[Span]:
    """Return what `earlier` will ask for, so that it can share a round trip."""
    if _answer_at_hand(tail) is not None:
        return []
    return [_LAST_ANSWERS, *_question_spans(_FEW)]


def leading_system(tail: Tail) -> list[Entry]:
    """Return the system messages that open the thread."""
    span = _HEAD
    while True:
        head = list(takewhile(lambda entry: entry.kind == SYSTEM, tail.newest(span).values()))
        if len(head) < span.stop:
            return head
        span = Span(stop=span.stop * 4)


def earlier(tail: Tail, start: int, covered: int, most_questions: int) -> Pins:
    """Return what may be pinned before `start`, in order. A summary covers all before `covered`."""
    found, has_every_question = _open_turn(tail, most_questions)
    if any(seq < covered for seq in found):  # A turn that ended under the summary is not shown.
        last_end = max(_last_answer_before(tail, covered), default=-1)
        found = {seq: entry for seq, entry in found.items() if seq > last_end}
    for seq in tail.newest(_LAST_COMPACTION):
        if seq >= covered:
            found |= _newest_questions(tail, 1, stop=seq) | _reply_and_results(tail, seq)
    return Pins({seq: found[seq] for seq in sorted(found) if seq < start}, has_every_question)


def _open_turn(tail: Tail, most_questions: int) -> Pins:
    """Return the answer before the open turn, and that turn's first and newest questions."""
    answer_seq = _answer_at_hand(tail)
    if answer_seq is not None:
        at_hand = enumerate(tail.since(answer_seq), answer_seq)
        questions = {seq: entry for seq, entry in at_hand if entry.kind in QUESTIONS}
        return Pins({answer_seq: tail.at(answer_seq)} | questions, has_every_question=True)

    newest = _newest_questions(tail, _FEW)
    if not newest:
        return Pins({}, has_every_question=True)
    answer = _last_answer_before(tail, max(newest))
    turn_start = max(answer, default=-1) + 1
    for asked in (_FEW, most_questions):  # The first try costs no read: we have those.
        newest = _newest_questions(tail, asked)
        questions = {seq: entry for seq, entry in newest.items() if seq >= turn_start}
        if len(questions) < asked:  # So the turn has no others.
            return Pins(answer | questions, has_every_question=True)
    first = _first_question_from(tail, turn_start)
    return Pins(answer | first | questions, has_every_question=False)


def _last_answer_before(tail: Tail, stop: int) -> Placed:
    """Return that answer, or nothing. It is nearly always one of the two that were read ahead."""
    answers = tail.newest(_LAST_ANSWERS)
    for seq in reversed(answers):
        if seq < stop:
            return {seq: answers[seq]}
    if len(answers) < _LAST_ANSWERS.limit:
        return {}
    return tail.newest(Span(stop=stop, limit=1, kind=ANSWER))


def _newest_questions(tail: Tail, limit: int, stop: int = UNBOUNDED) -> Placed:
    found: Placed = {}
    for span in _question_spans(limit, stop):
        found |= tail.newest(span)
    return last_of(found, limit)


def _first_question_from(tail: Tail, start: int) -> Placed:
    for seq, entry in _onwards(tail, start):
        if entry.kind in QUESTIONS:
            return {seq: entry}
    return {}


def _reply_and_results(tail: Tail, reply_seq: int) -> Placed:
    group: Placed = {}
    for seq, entry in _onwards(tail, reply_seq):
        if seq == reply_seq or entry.kind == RESULT:
            group[seq] = entry
        elif closes_calls(entry):
            break
    return group


def _onwards(tail: Tail, start: int) -> Iterator[tuple[int, Entry]]:
    """Yield places and entries from `start`, in ever larger reads that do not grow the tail."""
    count = _FEW
    while start < tail.size:
        yield from tail.newest(Span(start, start + count)).items()
        start += count
        count *= 4
