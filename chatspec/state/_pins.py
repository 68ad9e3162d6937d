"""The entries from before a stretch that a window may still keep, found by their kinds.

The *open turn* is the last question, and those before it back to an answer that ended a turn. Its
questions may be pinned, and that answer is fetched only to show where the turn begins. A
provider's own summary is pinned with its results and its question.
"""

from __future__ import annotations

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
from chatspec.state._log import Tail
from chatspec.state._store import Entry, Span

_HEAD = Span(stop=4)
_FEW = 8
_LAST_COMPACTION = Span(limit=1, kind=COMPACTION)
_LAST_ANSWERS = Span(limit=2, kind=ANSWER)
LAST_SUMMARY = Span(limit=1, kind=SUMMARY)
ALWAYS_WANTED = (_HEAD, LAST_SUMMARY, _LAST_COMPACTION)


class Earlier(NamedTuple):
    """`has_every_question` is false if the open turn has more of them than were asked for."""

    entries: list[Entry]
    has_every_question: bool


class _OpenTurn(NamedTuple):
    entries: dict[int, Entry]
    has_every_question: bool


def _questions(limit: int) -> list[Span]:
    return [Span(limit=limit, kind=USER), Span(limit=limit, kind=EXTERNAL)]


def _start_at_hand(tail: Tail) -> int | None:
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
    return [] if _start_at_hand(tail) is not None else [_LAST_ANSWERS, *_questions(_FEW)]


def leading_system(tail: Tail) -> list[Entry]:
    """Return the system messages that open the thread."""
    span = _HEAD
    while True:
        head = list(takewhile(lambda entry: entry.kind == SYSTEM, tail.newest(span).values()))
        if len(head) < span.stop:
            return head
        span = Span(stop=span.stop * 4)


def earlier(tail: Tail, start: int, covered: int, limit: int) -> Earlier:
    """Return what may be pinned before `start`. A summary stands for all before `covered`."""
    turn = _open_turn(tail, limit)
    found = turn.entries
    if covered:  # A turn that ended under the summary is not shown.
        last_end = max((seq for seq in tail.newest(_LAST_ANSWERS) if seq < covered), default=-1)
        found = {seq: entry for seq, entry in found.items() if seq > last_end}
    for seq in tail.newest(_LAST_COMPACTION):
        if seq >= covered:
            found |= _last_question_before(tail, seq) | _group_at(tail, seq)
    return Earlier([found[seq] for seq in sorted(found) if seq < start], turn.has_every_question)


def _open_turn(tail: Tail, limit: int) -> _OpenTurn:
    """Return the open turn's first and newest questions, after the answer that came before it."""
    start = _start_at_hand(tail)
    if start is not None:
        at_hand = enumerate(tail.since(start), start)
        turn = {seq: entry for seq, entry in at_hand if seq == start or entry.kind in QUESTIONS}
        return _OpenTurn(turn, has_every_question=True)

    questions = _newest_questions(tail, _FEW)
    if not questions:
        return _OpenTurn({}, has_every_question=True)
    turn = _last_answer_before(tail, max(questions))
    start = max(turn, default=-1)
    may_have_more = sum(seq > start for seq in questions) >= _FEW
    if may_have_more:
        questions = _newest_questions(tail, limit)
    else:
        limit = _FEW
    newest = [seq for seq in sorted(questions) if seq > start][-limit:]
    turn |= {seq: questions[seq] for seq in newest}
    if len(newest) < limit:
        return _OpenTurn(turn, has_every_question=True)
    return _OpenTurn(turn | _first_question_after(tail, start), has_every_question=False)


def _last_answer_before(tail: Tail, stop: int) -> dict[int, Entry]:
    """The last two answers have been read already, and it is nearly always one of them."""
    answers = tail.newest(_LAST_ANSWERS)
    for seq in reversed(answers):
        if seq < stop:
            return {seq: answers[seq]}
    if len(answers) < _LAST_ANSWERS.limit:
        return {}
    return tail.newest(Span(stop=stop, limit=1, kind=ANSWER))


def _newest_questions(tail: Tail, limit: int) -> dict[int, Entry]:
    return {seq: entry for span in _questions(limit) for seq, entry in tail.newest(span).items()}


def _first_question_after(tail: Tail, seq: int) -> dict[int, Entry]:
    count = _FEW
    while True:
        for at, entry in tail.newest(Span(seq + 1, seq + 1 + count)).items():
            if entry.kind in QUESTIONS:
                return {at: entry}
        count *= 4


def _last_question_before(tail: Tail, stop: int) -> dict[int, Entry]:
    found: dict[int, Entry] = {}
    for kind in (USER, EXTERNAL):
        found |= tail.newest(Span(stop=stop, limit=1, kind=kind))
    return dict(sorted(found.items())[-1:])


def _group_at(tail: Tail, seq: int) -> dict[int, Entry]:
    """Return a reply and its results."""
    count = _FEW
    while True:
        group: dict[int, Entry] = {}
        for at, entry in tail.newest(Span(seq, seq + count)).items():
            if at > seq and closes_calls(entry):
                return group
            if at == seq or entry.kind == RESULT:
                group[at] = entry
        if seq + count >= tail.size:
            return group
        count *= 4
