"""What repairing and trimming a whole thread would give, from a small part of it.

It reads a stretch from the end that should overflow the budget, and the few earlier entries that a
window may pin. If the budget cuts into the stretch, nothing else could have stayed. If not, it
reads twice as much.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from chatspec._core.blocks import with_prefix_changed
from chatspec._core.chat import ChatMessage
from chatspec.state import _pins as pins
from chatspec.state._calls import running_calls
from chatspec.state._entries import CORRECTION, REPLY, RESULT
from chatspec.state._log import Log, Mark, Rewritten, Tail, steadily
from chatspec.state._reading import Reading
from chatspec.state._settings import Settings
from chatspec.state._store import Entry
from chatspec.state._summaries import newest_summary
from chatspec.thread._budget import Budget
from chatspec.thread._fit import Excerpt, Fit, fit
from chatspec.thread._repair import review

_FIRST_PAGE = 64
_CHARS_PER_TOKEN = 5  # Of stored JSON, erring high so that one stretch is usually enough.
_CLEARED_CHARS = 100


class Window(NamedTuple):
    """A window, before it is cleaned for a provider."""

    messages: list[ChatMessage]
    tokens: int
    is_cut: bool
    mark: Mark
    """The newest stored message."""
    start: int
    """Where the stretch that was read starts."""
    is_busy: bool
    """A call in that stretch is still running."""


def tail_for(log: Log, budget: Budget) -> Tail:
    """Read what a window will probably need, in one round trip."""
    if budget.is_unlimited:
        return Tail(log)
    count = _entries_for_messages(budget) if budget.max_tokens is None else _FIRST_PAGE
    return Tail(log, count, *pins.ALWAYS_WANTED)


def _entries_for_messages(budget: Budget) -> int:
    return 2 * max(int(budget.max_messages or 0), 0) + 16  # A claim comes with each result.


def window_of(
    tail: Tail, budget: Budget, instructions: Iterable[ChatMessage] = (), *, continued: bool = False
) -> Window:
    """Return the window of a thread."""
    return steadily(lambda: _window(tail, budget, list(instructions), continued))


def _window(tail: Tail, budget: Budget, instructions: list[ChatMessage], continued: bool) -> Window:
    count = _likely_count(tail, budget)
    while True:
        start, version = max(tail.size - count, 0), tail.version
        if start:
            tail.reach(start, *pins.wanted_for_the_open_turn(tail))
        else:
            tail.reach(0)
        running = running_calls(tail, start)
        if tail.version != version:
            raise Rewritten
        lead = instructions + Settings.parse(tail).system_messages()
        stretch = _Stretch(tail, start, count)
        found = stretch.fitted(review(lead).messages if lead else [], budget, running, continued)
        has_all_it_can_pin = stretch.has_every_question or found.lacks_a_question
        if (found.is_cut or stretch.is_whole) and has_all_it_can_pin:
            mark = tail.last_message()
            return Window(found.messages, found.tokens, found.is_cut, mark, start, bool(running))
        count *= 2


class _Stretch:
    """The entries from `start` on, and before them those that may be pinned."""

    def __init__(self, tail: Tail, start: int, count: int) -> None:
        self._tail = tail
        self._summary = newest_summary(tail, start)
        covered = 0 if self._summary is None else self._summary.covered
        self._starts_the_thread = not start and not covered
        self._head = [] if self._starts_the_thread else pins.leading_system(tail)
        self.is_whole = start <= max(covered, len(self._head))
        start = max(start, covered, len(self._head))
        while not self.is_whole and start < tail.size and _belongs_to_a_group(tail.at(start)):
            start += 1
        self._earlier: list[Entry] = []
        self.has_every_question = True
        if start > len(self._head):
            earlier = pins.earlier(tail, start, covered, count)
            self._earlier, self.has_every_question = earlier.entries, earlier.has_every_question
        self._entries = tail.since(start)

    def fitted(
        self, lead: list[ChatMessage], budget: Budget, running: set[str], continued: bool
    ) -> Fit:
        reading = Reading(self._tail, [*self._head, *self._earlier, *self._entries], running)
        thread, origins, _ = reading.repaired(continued=continued)
        if budget.is_unlimited and self._summary is None:
            return Fit(lead + thread, 0, is_cut=False, lacks_a_question=False)
        entries = [reading.entries[origin] for origin in origins]
        head = len(lead) + len(self._head)
        summary = [] if self._summary is None else review([self._summary.message]).messages
        if summary:
            thread = [
                *thread[: len(self._head)],
                *summary,
                *with_prefix_changed(thread[len(self._head) :]),
            ]
        shift = len(lead) + len(summary)
        earlier_ids = {entry.id for entry in self._earlier}
        excerpt = Excerpt(
            start=head + len(summary) + sum(entry.id in earlier_ids for entry in entries),
            positions=None if budget.is_exact else [0] * shift + self._positions(entries),
            mid_turn={
                at for at, one in enumerate(entries, shift) if one.kind in (CORRECTION, REPLY)
            },
            summary=head if summary else None,
            head=None if self._starts_the_thread else head,
        )
        return fit(lead + thread, budget, excerpt)

    def _positions(self, entries: list[Entry]) -> list[int]:
        """Count as `trim_messages` would on the whole thread, however much of it was read."""
        stored = [entry.id for entry in self._entries if entry.message is not None]
        leading = len(self._head or pins.leading_system(self._tail))
        first = self._tail.length - len(stored) - leading
        places = dict(zip(stored, range(first, first + len(stored)), strict=True))
        return list(accumulate((places.get(entry.id, 0) for entry in entries), max))


def _belongs_to_a_group(entry: Entry) -> bool:
    return entry.message is None or entry.kind == RESULT


def _likely_count(tail: Tail, budget: Budget) -> int:
    """Guess how many entries overflow the budget, from the sizes of those at hand."""
    most = max(tail.size, 1) if budget.max_messages is None else _entries_for_messages(budget)
    if budget.max_tokens is None:
        return most
    wanted = max(budget.max_tokens, 1) * _CHARS_PER_TOKEN
    count = chars = 0
    for entry in reversed(tail.entries):
        count += 1
        may_be_cleared = budget.keep_results is not None and entry.kind == RESULT
        chars += _CLEARED_CHARS if may_be_cleared else len(entry.message or "")
        if chars > wanted:
            return min(count + 8, most)
    return min(int(count * 1.25 * wanted / max(chars, 1)) + 8, most)
