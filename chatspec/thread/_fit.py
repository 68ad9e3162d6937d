"""Choose the window of a thread.

A group is a message with the results that follow it. A window is the leading system messages, some
pinned groups, and every group from a cut to the end.

Providers cache by prefix, so the cut should move rarely, yet it may depend on nothing but the
thread. Of the cuts that leave the window between half full and full, we take the one whose place in
the thread is the roundest binary number. It stays the roundest until it no longer fits, or a
rounder one comes into range. Old results are cleared up to a point that is chosen in the same way.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from math import inf
from typing import NamedTuple

from chatspec._core.blocks import answers_earlier_block, holds_compaction, with_prefix_changed
from chatspec._core.content import SYSTEM_ROLES, opens_turn
from chatspec._core.json_data import Json
from chatspec.thread._budget import Budget
from chatspec.thread._results import RESULT_ROLES, cleared, shortened, within_share

_CLEARING_BATCH = 8  # The most groups that keep their old results once turns are being dropped.


class Excerpt(NamedTuple):
    """What a store knows when it hands over only the end of a thread."""

    start: int = 0
    """The thread is unbroken from this index. Earlier messages are there only to be pinned."""
    positions: Sequence[int] | None = None
    """Each message's place in the whole thread, counting from after its leading system messages."""
    mid_turn: Container[int] = ()
    """The user messages that start no turn, and the replies that end none."""
    summary: int | None = None
    head: int | None = None
    """How many system messages open the thread. One that only opens the excerpt is not one."""


class Fit(NamedTuple):
    """A window."""

    messages: list[Json]
    tokens: int
    """With every old result cleared that may be."""
    is_cut: bool
    """Something in the unbroken part was left out, so nothing before that could have stayed."""
    lacks_a_question: bool
    """A user message of the open turn was left out."""


class _Stop(NamedTuple):
    start: int
    tokens: int


def fit(messages: list[Json], budget: Budget, excerpt: Excerpt = Excerpt()) -> Fit:  # noqa: B008
    """Return the window, or raise `BudgetError`."""
    return _Fitter(messages, budget, excerpt).run()


def _count_leading_system(messages: list[Json]) -> int:
    others = (at for at, message in enumerate(messages) if message["role"] not in SYSTEM_ROLES)
    return next(others, len(messages))


class _Fitter:
    def __init__(self, messages: list[Json], budget: Budget, excerpt: Excerpt) -> None:
        self._messages, self._budget, self._excerpt = messages, budget, excerpt
        self._max_tokens = inf if budget.max_tokens is None else budget.max_tokens
        self._max_messages = inf if budget.max_messages is None else budget.max_messages
        self._head = _count_leading_system(messages) if excerpt.head is None else excerpt.head
        self._floor = max(self._head, excerpt.start)
        self._tokens = self._base = budget.fixed + budget.cost(messages[: self._head])
        self._size = self._head
        self._groups: dict[int, list[Json]] = {}  # Those taken, by their start.
        self._uncleared: dict[int, list[Json]] = {}  # What some of those would be, left whole.
        self._results_seen = 0
        self._first_pinned_question: float = inf
        self._lacks_a_question = False

    def run(self) -> Fit:
        questions = self._open_questions()
        newest = self._take_the_least(questions[0] if questions else None)
        self._pin(questions)
        pinned = set(self._groups)
        stop, is_cut = self._cut(newest, pinned)
        kept = sorted(start for start in self._groups if start >= stop.start or start in pinned)
        if self._uncleared:
            self._restore_results(kept, stop.tokens, is_cut)
        window = self._messages[: self._head]
        for start in kept:
            window += self._groups[start]
        return Fit(self._marked(window), stop.tokens, is_cut, self._lacks_a_question)

    # Reading the thread

    def _is_question(self, at: int) -> bool:
        is_ours = at in self._excerpt.mid_turn or at == self._excerpt.summary
        return opens_turn(self._messages[at]) and not is_ours

    def _is_final_answer(self, at: int) -> bool:
        message = self._messages[at]
        makes_calls = message.get("tool_calls") or message.get("function_call")
        return (
            message["role"] == "assistant" and not makes_calls and at not in self._excerpt.mid_turn
        )

    def _opens_group(self, at: int) -> bool:
        message = self._messages[at]
        if message["role"] in RESULT_ROLES:
            return False
        return "provider_data" not in message or not answers_earlier_block(message)

    def _backwards(self, stop: int) -> Iterator[int]:
        return reversed(range(self._head, stop))

    def _group_before(self, stop: int, floor: int) -> int:
        start = stop - 1
        while start > floor and not self._opens_group(start):
            start -= 1
        return start

    def _end_of_group(self, start: int) -> int:
        stop = start + 1
        while stop < len(self._messages) and not self._opens_group(stop):
            stop += 1
        return stop

    def _open_questions(self) -> list[int]:
        """Return the last user message, and those before it back to a final answer."""
        questions: list[int] = []
        for at in self._backwards(len(self._messages)):
            if self._is_question(at):
                questions.append(at)
            elif questions and self._is_final_answer(at):
                break
        return questions

    # Taking groups

    def _within_share(self, group: list[Json]) -> list[Json]:
        max_tokens = self._budget.max_tokens
        if not self._budget.shorten or max_tokens is None or len(group) == 1:
            return group
        if self._budget.cost(group) <= max_tokens / 2:
            return group
        return within_share(group, self._budget, max_tokens)

    def _with_old_results_cleared(self, group: list[Json], keep: int) -> list[Json]:
        """Groups must come newest first."""
        least = list(group)
        for at in reversed(range(len(group))):
            if group[at]["role"] in RESULT_ROLES:
                self._results_seen += 1
                least[at] = cleared(group[at]) if self._results_seen > keep else group[at]
        return least

    def _smallest_form(self, start: int, stop: int) -> list[Json]:
        group = self._messages[start:stop]
        if self._budget.keep_results is not None and len(group) > 1:
            least = self._with_old_results_cleared(group, self._budget.keep_results)
            if least != group:
                self._uncleared[start] = group
                group = least
        return self._within_share(group)

    def _take(self, groups: dict[int, list[Json]]) -> bool:
        """Add all of some groups to the window, if they fit."""
        size, tokens = self._size, self._tokens
        for group in groups.values():
            size += len(group)
        if size > self._max_messages:
            return False
        for group in groups.values():
            tokens += self._budget.cost(group)
        if tokens > self._max_tokens:
            return False
        self._groups |= groups
        self._size, self._tokens = size, tokens
        return True

    def _take_the_least(self, question: int | None) -> int:
        """Take the last question and the newest group after it. Return where the end starts."""
        end = start = len(self._messages)
        floor = self._floor if question is None else max(question + 1, self._floor)
        # A reminder after the newest group does not take that group's place.
        while start > floor and (start == end or self._messages[start]["role"] != "assistant"):
            start = self._group_before(start, floor)
        least = {start: self._smallest_form(start, end)} if start < end else {}
        if question is not None:
            least[question] = [self._messages[question]]
            self._first_pinned_question = question
        if not self._take(least):
            self._squeeze(least, start)
        return start

    def _squeeze(self, least: dict[int, list[Json]], newest: int) -> None:
        """Shorten the newest results as far as it takes, or raise `BudgetError`."""
        budget = self._budget
        size = self._size + sum(map(len, least.values()))
        if size > self._max_messages:
            raise budget.too_many_messages(size)
        group = self._messages[newest:]
        has_results = any(message["role"] in RESULT_ROLES for message in group)
        if budget.shorten and has_results and budget.max_tokens is not None:
            others = sum(budget.cost(least[start]) for start in least if start != newest)
            least[newest] = shortened(group, budget, budget.max_tokens - self._tokens - others)
            self._uncleared.pop(newest, None)
            if self._take(least):
                return
        needed = self._tokens + sum(map(budget.cost, least.values()))
        raise budget.too_many_tokens(needed, has_results=has_results)

    def _pin(self, questions: list[int]) -> None:
        """Take what must outlast its place in the thread, the most wanted first."""
        if self._excerpt.summary is not None:
            self._pin_all(self._excerpt.summary)
        self._pin_compaction()
        if len(questions) > 1:
            has_first = self._pin_all(questions[-1])
            has_others = all(map(self._pin_all, questions[1:-1]))
            self._lacks_a_question = not has_others
            pinned = [at for at in questions if at in self._groups]
            self._first_pinned_question = questions[-1] if has_first else pinned[-1]

    def _pin_all(self, *starts: int) -> bool:
        wanted = [start for start in starts if start not in self._groups]
        groups = {
            at: self._within_share(self._messages[at : self._end_of_group(at)]) for at in wanted
        }
        return self._take(groups)

    def _pin_compaction(self) -> None:
        """A provider's own summary stays, after its question so that a user still speaks first."""
        for at in self._backwards(len(self._messages)):
            if "provider_data" in self._messages[at] and holds_compaction(self._messages[at]):
                question = next(filter(self._is_question, self._backwards(at)), None)
                start = self._group_before(at + 1, self._head)
                self._pin_all(*([] if question is None else [question]), start)
                return

    # Cutting

    def _may_start_at(self, at: int) -> bool:
        """Earlier turns come whole, so that a user speaks first."""
        has_no_question = self._first_pinned_question == inf
        return at >= self._first_pinned_question or has_no_question or self._is_question(at)

    def _cut(self, newest: int, pinned: Container[int]) -> tuple[_Stop, bool]:
        """Take groups back from the newest, and return where to start and whether that cuts."""
        stops, stop = [_Stop(newest, self._tokens)], newest
        while stop > self._floor:
            start = self._group_before(stop, self._floor)
            if start not in pinned:
                group = self._smallest_form(start, stop)
                if self._size + len(group) > self._max_messages:
                    return stops[-1], True
                if not self._take({start: group}):
                    return self._steadiest(stops, start), True
            if self._may_start_at(start):
                stops.append(_Stop(start, self._tokens))
            stop = start
        return _Stop(self._floor, self._tokens), False

    def _position(self, at: int) -> int:
        positions = self._excerpt.positions
        if positions is None:
            return at - self._head
        return positions[at] if at < len(positions) else positions[-1] + 1

    def _steadiest(self, stops: list[_Stop], overflow: int) -> _Stop:
        """Choose among stops that fit, which come newest first. `overflow` is before them all."""
        if self._budget.is_exact:
            return stops[-1]
        half = (self._base + self._max_tokens) / 2
        best, best_rank, previous = stops[-1], -1, self._position(overflow)
        for stop in reversed(stops):
            if stop.tokens < half:
                break
            position = self._position(stop.start)
            # A stop stands for every place since the one before it, and ranks as their roundest.
            rank = (previous ^ position).bit_length()
            if rank > best_rank:
                best, best_rank = stop, rank
            previous = position
        return best

    def _restore_results(self, kept: list[int], tokens: int, is_cut: bool) -> None:
        """Give back the newest of the cleared results, as far as they fit."""
        cleared_starts = [start for start in reversed(kept) if start in self._uncleared]
        if not cleared_starts:
            return
        stops = [_Stop(self._end_of_group(cleared_starts[0]), tokens)]
        whole: dict[int, list[Json]] = {}
        for start in cleared_starts:
            group = self._within_share(self._uncleared[start])
            tokens += self._budget.cost(group) - self._budget.cost(self._groups[start])
            if tokens > self._max_tokens or (
                is_cut and self._may_restore_no_more(whole, cleared_starts)
            ):
                first = self._steadiest(stops, start).start
                whole = {at: whole[at] for at in whole if at >= first}
                break
            whole[start] = group
            stops.append(_Stop(start, tokens))
        self._groups |= whole

    def _may_restore_no_more(self, restored: dict[int, list[Json]], starts: list[int]) -> bool:
        """Once turns are dropped, old results stay only until their batch is full."""
        return self._budget.is_exact or len(restored) >= min(_CLEARING_BATCH, len(starts) - 1)

    def _marked(self, window: list[Json]) -> list[Json]:
        """Mark the messages that no longer follow what they were written after."""
        same = self._head if self._floor > self._head else len(window)
        for at in range(self._head, same):
            if window[at] is not self._messages[at]:
                same = at
                break
        window[same:] = with_prefix_changed(window[same:])
        return window
