"""The entries from before a stretch that a window may still keep, found by their kinds."""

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
    found, has_every_question = _open_turn(tail, limit)
    answers = [seq for seq in tail.newest(_LAST_ANSWERS) if seq < covered] if covered else []
    is_over = max(answers, default=-1)  # A turn that ended under the summary is not shown.
    found = {seq: entry for seq, entry in found.items() if seq > is_over}
    for seq in tail.newest(_LAST_COMPACTION):
        if seq >= covered:
            found |= _last_question_before(tail, seq) | _group_at(tail, seq)
    return Earlier([found[seq] for seq in sorted(found) if seq < start], has_every_question)


def _open_turn(tail: Tail, limit: int) -> tuple[dict[int, Entry], bool]:
    """Return the open turn's first and newest questions, after the answer that came before it."""
    answer = _start_at_hand(tail)
    if answer is not None:
        at_hand = enumerate(tail.since(answer), answer)
        return {seq: one for seq, one in at_hand if seq == answer or one.kind in QUESTIONS}, True
    found = _newest_questions(tail, _FEW)
    if not found:
        return {}, True
    answers = {seq: one for seq, one in tail.newest(_LAST_ANSWERS).items() if seq < max(found)}
    if not answers and len(tail.newest(_LAST_ANSWERS)) == _LAST_ANSWERS.limit:
        answers = tail.newest(Span(stop=max(found), limit=1, kind=ANSWER))
    answer = max(answers, default=-1)
    if sum(seq > answer for seq in found) >= _FEW:
        found = _newest_questions(tail, limit)
    else:
        limit = _FEW
    newest = [seq for seq in sorted(found) if seq > answer][-limit:]
    turn = {seq: found[seq] for seq in newest}
    if answer in answers:
        turn[answer] = answers[answer]
    if len(newest) < limit:
        return turn, True
    return turn | _first_question_after(tail, answer), False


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
    found = [
        item for span in _questions(1) for item in tail.newest(span._replace(stop=stop)).items()
    ]
    return dict(sorted(found)[-1:])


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
