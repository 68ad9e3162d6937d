"""What repairing and trimming a whole thread would give, from its two ends alone.

It reads a stretch from the end that should overflow the budget, and fits that. If the budget had
to drop something, nothing earlier could have stayed. If not, it reads twice as much.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from chatspec.messages import Json
from chatspec.state._calls import running_calls
from chatspec.state._entries import CORRECTION, QUESTIONS, REPLIES, SYSTEM
from chatspec.state._log import Log, Mark, Rewritten, Tail, steadily
from chatspec.state._reading import Reading
from chatspec.state._settings import Settings
from chatspec.state._store import Entry, Span
from chatspec.thread import Budget, review

_FIRST_PAGE = 64
_HEAD = Span(stop=4)
_CHARS_PER_TOKEN = 5  # Of stored JSON, erring high so that one stretch is usually enough.


class Window(NamedTuple):
    """`mark` is the newest stored message. `is_busy` says that a call in it is still running."""

    messages: list[Json]
    mark: Mark
    is_busy: bool


def tail_for(log: Log, budget: Budget) -> Tail:
    """Read what a window will probably need, in one round trip."""
    if budget.is_unlimited:
        return Tail(log)
    if budget.max_tokens is None:
        return Tail(log, _entries_for_messages(budget), _HEAD)
    return Tail(log, _FIRST_PAGE, _HEAD)


def _entries_for_messages(budget: Budget) -> int:
    return 2 * max(int(budget.max_messages or 0), 0) + 16  # A claim comes with each result.


def window_of(
    tail: Tail, budget: Budget, instructions: Iterable[Json] = (), *, continued: bool = False
) -> Window:
    """Return the window, before it is cleaned for a provider."""
    return steadily(lambda: _window(tail, budget, list(instructions), continued))


def _window(tail: Tail, budget: Budget, instructions: list[Json], continued: bool) -> Window:
    count = _likely_count(tail, budget)
    while True:
        start, version = max(tail.size - count, 0), tail.version
        tail.reach(start)
        running = running_calls(tail, start)
        if tail.version != version:
            raise Rewritten
        lead = review(instructions + Settings.parse(tail).system_messages()).messages
        head = _leading_system(tail, start)
        is_whole = start <= len(head)
        kept = tail.since(start) if is_whole else _from_a_boundary(tail, start)
        reading = Reading(tail, [*head, *kept], running)
        thread, origins, _ = reading.repaired(continued=continued)
        corrections = {
            len(lead) + at
            for at, origin in enumerate(origins)
            if reading.entries[origin].kind == CORRECTION
        }
        thread = lead + thread
        window = budget.fit(thread, corrections)
        has_cut = window is not thread and len(reading.entries) > len(head) + 1
        if is_whole or has_cut:
            return Window(window, tail.last_message(), bool(running))
        count *= 2


def _likely_count(tail: Tail, budget: Budget) -> int:
    """Guess how many entries overflow the budget, from the sizes of those at hand."""
    most = tail.size if budget.max_messages is None else _entries_for_messages(budget)
    if budget.max_tokens is None:
        return most
    wanted = max(budget.max_tokens, 1) * _CHARS_PER_TOKEN
    count = chars = 0
    for entry in reversed(tail.entries):
        count += 1
        chars += len(entry.message or "")
        if chars > wanted:
            return min(count + 8, most)
    return min(int(count * 1.25 * wanted / max(chars, 1)) + 8, most)


def _before(tail: Tail, start: int, *spans: Span) -> list[Entry]:
    """Return at least the entries in the spans that come before `start`."""
    return [*tail.look_back(*spans).values(), *tail.entries[: start - tail.start]]


def _leading_system(tail: Tail, start: int) -> list[Entry]:
    """Return the system messages that open the thread, as far as they come before `start`."""
    span = _HEAD
    while True:
        first = list(tail.look_back(span).values())
        first += tail.entries[: max(min(span.stop, start) - tail.start, 0)]
        head = list(takewhile(lambda entry: entry.kind == SYSTEM, first))
        if len(head) < span.stop:
            return head
        span = Span(stop=span.stop * 4)


def _from_a_boundary(tail: Tail, start: int) -> Sequence[Entry]:
    """Return the entries from the first question, or in one long turn, its question and groups."""
    entries = tail.since(start)
    for at, entry in enumerate(entries):
        if entry.kind in QUESTIONS:
            return entries[at:]
    earlier = _before(tail, start, *(Span(limit=1, kind=kind) for kind in sorted(QUESTIONS)))
    question = [entry for entry in earlier if entry.kind in QUESTIONS][-1:]
    first_reply = next((at for at, one in enumerate(entries) if one.kind in REPLIES), len(entries))
    return question + entries[first_reply:]
