"""What repairing and trimming a whole thread would give, from a small part of it.

A *window* is what a model is sent. To find it we read a *stretch*: the end of the log, from a place
that should overflow the budget. From before the stretch we fetch only what a window may *pin*,
which is to keep however old it is: the leading system messages, the open turn's questions, and a
summary. `_pins` finds those. So the messages that are trimmed are, in order:

    lead      The run's instructions and the state's system prompt, which are not in the log.
    head      The system messages that open the log.
    summary   If there is one.
    earlier   The other pins.
    stretch

- The window is the one that the whole thread would give, however much was read. If the budget cuts
  into the stretch, nothing earlier could have stayed. If it does not, we read twice as much.
- A window comes from one version of the log. If the tail moves on meanwhile, we start over.
- Its messages are the caller's own: they share nothing with the state or with another window.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from chatspec._core.blocks import with_prefix_changed
from chatspec._core.chat import ChatMessage
from chatspec.state import _pins as pins
from chatspec.state._calls import running_calls
from chatspec.state._entries import CORRECTION, REPLY, RESULT
from chatspec.state._log import Log, Mark, Rewritten, Tail, steadily
from chatspec.state._settings import Settings
from chatspec.state._settled import Repaired, SettledStart, repair
from chatspec.state._store import Entry
from chatspec.state._summaries import newest_summary
from chatspec.thread._budget import Budget
from chatspec.thread._fit import Fit, fit
from chatspec.thread._outline import Excerpt
from chatspec.thread._repair import review

_FIRST_PAGE = 64
_CHARS_PER_TOKEN = 5  # Of stored JSON, erring high so that one stretch is usually enough.
_CLEARED_CHARS = 100  # What is left of a result that gives way to a mark.
_SPARE_ENTRIES = 8  # Margins on a guess, since a second read costs more than a longer first one.
_SPARE_SHARE = 1.25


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
    if budget.max_tokens is None:
        return Tail(log, _entries_for_messages(budget), *pins.ALWAYS_WANTED)
    return Tail(log, _FIRST_PAGE, *pins.ALWAYS_WANTED)


def _entries_for_messages(budget: Budget) -> int:
    messages = max(int(budget.max_messages or 0), 0)
    return 2 * (messages + _SPARE_ENTRIES)  # A claim comes with each result.


def window_of(
    tail: Tail,
    settled: SettledStart,
    budget: Budget,
    instructions: Sequence[ChatMessage] = (),
    *,
    continued: bool = False,
) -> Window:
    """Return a thread's window. If `continued`, it may open with results of calls on a server."""
    return steadily(partial(_window, tail, settled, budget, instructions, continued))


def _window(
    tail: Tail,
    settled: SettledStart,
    budget: Budget,
    instructions: Sequence[ChatMessage],
    continued: bool,
) -> Window:
    count = _likely_count(tail, budget)
    while True:
        start = max(tail.size - count, 0)
        running = _read_from(tail, start)
        lead = [*instructions, *Settings.parse(tail).system_messages()]
        if lead:
            lead = review(lead).messages
        stretch = _Stretch(tail, start, most_questions=count)  # So both double on a second try.
        found = stretch.fitted(lead, stretch.repaired(settled, running, continued), budget)
        is_long_enough = found.is_cut or stretch.is_whole
        # If a question that we read did not fit, those that we did not read would not be tried.
        has_all_it_can_pin = stretch.has_every_question or found.lacks_a_question
        if is_long_enough and has_all_it_can_pin:
            mark = tail.last_message()
            return Window(found.messages, found.tokens, found.is_cut, mark, start, bool(running))
        count *= 2


def _read_from(tail: Tail, start: int) -> set[str]:
    """Have a stretch at hand, and return the keys of its calls that are still running."""
    version = tail.version
    if start > 0:
        tail.reach(start, *pins.wanted_for_the_open_turn(tail))
    else:
        tail.reach(0)
    running = running_calls(tail, start)
    if tail.version != version:
        raise Rewritten
    return running


class _Stretch:
    """The entries from `start` on, and before them those that may be pinned."""

    is_whole: bool
    """Nothing before it could be shown, but for what is pinned."""
    has_every_question: bool
    """No question of the open turn was left unread."""

    def __init__(self, tail: Tail, start: int, most_questions: int) -> None:
        self._tail = tail
        self._summary = newest_summary(tail)
        # The place after all that the summary covers. It is 0 if there is no summary, and also if
        # that place is not after `start`: the stretch is then the same as with none.
        covered = 0 if self._summary is None else self._summary.end_from(tail, start)
        # A stretch that starts the thread has the head inside it, and needs no pins.
        self._starts_the_thread = start == 0 and covered == 0
        self._head = [] if self._starts_the_thread else pins.leading_system(tail)

        first_shown = max(covered, len(self._head))
        self.is_whole = start <= first_shown
        if self.is_whole:
            start = first_shown
        else:  # Results and notes are of no use without their reply.
            while start < tail.size and _is_result_or_note(tail.at(start)):
                start += 1
        self._entries = tail.since(start)

        self._earlier: list[Entry] = []
        self.has_every_question = True
        if start > len(self._head):
            earlier = pins.earlier(tail, start, covered, most_questions)
            if earlier.entries and self._summary is not None and not covered:
                # The summary ends before the stretch. Only now is it worth a read to learn where.
                earlier = pins.earlier(tail, start, self._summary.end(tail), most_questions)
            self._earlier = list(earlier.entries.values())
            self.has_every_question = earlier.has_every_question

    def repaired(self, settled: SettledStart, running: set[str], continued: bool) -> Repaired:
        """Return its messages, with those of the head and the pins, repaired."""
        if self._starts_the_thread:
            return settled.repair(self._tail, running, continued)
        return repair(self._tail, self._head + self._earlier + self._entries, running, continued)

    def fitted(self, lead: list[ChatMessage], repaired: Repaired, budget: Budget) -> Fit:
        """Trim its messages, after the system messages in `lead`."""
        thread, entries = repaired
        if budget.is_unlimited and self._summary is None:
            return Fit(lead + thread, 0, is_cut=False, lacks_a_question=False)
        summary = []
        if self._summary is not None:
            summary = review([self._summary.message]).messages
            head_size = len(self._head)
            thread = thread[:head_size] + summary + with_prefix_changed(thread[head_size:])
        excerpt = self._excerpt(entries, len(lead), len(summary), budget)
        return fit(lead + thread, budget, excerpt)

    def _excerpt(
        self, entries: list[Entry], lead_size: int, summary_size: int, budget: Budget
    ) -> Excerpt:
        """Tell `fit` what the log knows, by indexes in the list at the top of this module.

        `entries` has the entry of each message in that list, but for the lead and the summary.
        """
        head_end = lead_size + len(self._head)
        earlier_size = 0
        if self._earlier:  # Repair may have added or dropped some.
            earlier_ids = {entry.id for entry in self._earlier}
            earlier_size = sum(entry.id in earlier_ids for entry in entries)
        # This offset is right for all after the summary. It is one too many for a head before a
        # summary, which does no harm: both have position 0, and neither is mid-turn.
        unstored = lead_size + summary_size
        indexed = enumerate(entries, unstored)
        return Excerpt(
            start=head_end + summary_size + earlier_size,
            positions=None if budget.is_exact else [0] * unstored + self._positions(entries),
            mid_turn={index for index, entry in indexed if entry.kind in (CORRECTION, REPLY)},
            summary=head_end if summary_size else None,
            head=None if self._starts_the_thread else head_end,
        )

    def _positions(self, entries: list[Entry]) -> list[int]:
        """Number the messages as in the whole thread, from after its head. A pin gets 0.

        `fit` cuts in steps, at these numbers, so they must not depend on how much was read.
        """
        ids = [entry.id for entry in self._entries if entry.message is not None]
        head = pins.leading_system(self._tail) if self._starts_the_thread else self._head
        first = self._tail.length - len(ids) - len(head)
        by_id = {entry_id: position for position, entry_id in enumerate(ids, first)}
        # A late result or an unseen aside is read out of order, and positions must never fall.
        return list(accumulate([by_id.get(entry.id, 0) for entry in entries], max))


def _is_result_or_note(entry: Entry) -> bool:
    return entry.message is None or entry.kind == RESULT


def _likely_count(tail: Tail, budget: Budget) -> int:
    """Guess how many entries overflow the budget, from the sizes of those at hand."""
    most = max(tail.size, 1)
    if budget.max_messages is not None:
        most = _entries_for_messages(budget)
    if budget.max_tokens is None:
        return most
    wanted = max(budget.max_tokens, 1) * _CHARS_PER_TOKEN
    count = chars = 0
    for entry in reversed(tail.entries):
        count += 1
        may_be_cleared = budget.keep_results is not None and entry.kind == RESULT
        chars += _CLEARED_CHARS if may_be_cleared else len(entry.message or "")
        if chars > wanted:
            return min(count + _SPARE_ENTRIES, most)
    extrapolated = count * _SPARE_SHARE * wanted / max(chars, 1)
    return min(int(extrapolated) + _SPARE_ENTRIES, most)
