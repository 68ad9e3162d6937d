"""Choose the window of a thread. `_outline` says what its head, groups and questions are.

A window is the head, some pinned groups, and every group from a cut to the end. It is filled in
order of need, and never goes over the budget:

1. The head, the last question and the newest group. If these do not fit, nothing does.
2. Pins, each if it fits: our summary, a provider's own, and the other open questions.
3. Groups from the newest back, with their old results cleared if that is allowed.
4. The newest of those results, given back.

Providers cache by prefix, so the cut should move rarely, yet it may depend on nothing but the
thread. Of the cuts that leave the window between half full and full, we take the one whose place in
the thread is the roundest binary number. It stays the roundest until it no longer fits, or a
rounder one comes into range. Old results are cleared up to a point that is chosen in the same way.

If the cuts from 21 to 43 would do, we take 32. As the thread grows, it stays until it overflows.
"""

from __future__ import annotations

from collections.abc import Container
from math import inf
from typing import NamedTuple, TypeAlias

from chatspec._core.blocks import marked_from_first_change, with_prefix_changed
from chatspec._core.chat import ChatMessage
from chatspec.thread._budget import Budget
from chatspec.thread._outline import RESULT_ROLES, WHOLE_THREAD, Excerpt, Outline
from chatspec.thread._results import cleared, shortened, within_share

_Group: TypeAlias = list[ChatMessage]

_CLEARING_BATCH = 8  # The most groups that keep their old results once turns are being dropped.
_TOKENS_IN_A_SHORT_MESSAGE = 40


class Fit(NamedTuple):
    """A window."""

    messages: list[ChatMessage]
    tokens: int
    """Its size before any cleared result is given back."""
    is_cut: bool
    """Something in the unbroken part was left out, so nothing before that could have stayed."""
    lacks_a_question: bool
    """An open question after the first did not fit, so there is no use in reading more of them."""


class _Cut(NamedTuple):
    """A place to start at, and the tokens of the window that it gives."""

    start: int
    tokens: int


def fit(messages: list[ChatMessage], budget: Budget, excerpt: Excerpt = WHOLE_THREAD) -> Fit:
    """Return the window, or raise `BudgetError`."""
    outline = Outline(messages, excerpt)
    if outline.unbroken_from == outline.head:
        tokens = _tokens_if_all_fits(messages, budget)
        if tokens is not None:
            return Fit(messages.copy(), tokens, is_cut=False, lacks_a_question=False)
    return _Fitter(messages, budget, outline).run(excerpt.summary)


def _tokens_if_all_fits(messages: list[ChatMessage], budget: Budget) -> int | None:
    """Most threads are under their budget, and need no fitting. None decides nothing."""
    if budget.shorten or budget.keep_results is not None:
        return None
    if budget.max_messages is not None and len(messages) > budget.max_messages:
        return None
    if budget.max_tokens is None:
        return 0
    if len(messages) * _TOKENS_IN_A_SHORT_MESSAGE > budget.max_tokens:
        return None  # It is unlikely to fit, and `_Fitter` would then count it again.
    tokens = budget.fixed + budget.cost(messages)
    return tokens if tokens <= budget.max_tokens else None


class _Fitter:
    """Takes groups while they fit. The cut may then fall after some that were taken."""

    def __init__(self, messages: list[ChatMessage], budget: Budget, outline: Outline) -> None:
        self._messages = messages
        self._budget = budget
        self._outline = outline
        self._max_tokens = inf if budget.max_tokens is None else budget.max_tokens
        self._max_messages = inf if budget.max_messages is None else budget.max_messages
        self._head_tokens = budget.fixed + budget.cost(messages[: outline.head])

        self._taken: dict[int, _Group] = {}  # By their start.
        self._tokens = self._head_tokens
        self._size = outline.head
        self._uncleared: dict[int, _Group] = {}  # Those whose results were cleared, as they were.
        self._results_seen = 0  # From the newest back, for `keep_results`.

    def run(self, summary: int | None) -> Fit:
        questions = self._outline.open_questions()
        newest = self._take_the_minimum(questions[0] if questions else None)

        if summary is not None:
            self._pin(summary)
        self._pin(*self._outline.newest_compaction())
        has_every_question = self._pin_earlier_questions(questions[1:])
        pinned = set(self._taken)
        first_question = min(pinned.intersection(questions), default=None)

        cut, is_cut = self._take_from_the_end(newest, pinned, first_question)
        kept = sorted(start for start in self._taken if start >= cut.start or start in pinned)
        self._restore_results(kept, cut.tokens, is_cut)
        return Fit(self._window(kept), cut.tokens, is_cut, not has_every_question)

    def _take(self, groups: dict[int, _Group]) -> bool:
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
        self._taken |= groups
        self._size, self._tokens = size, tokens
        return True

    def _smallest_form(self, start: int, end: int) -> _Group:
        """Return a group as short as the options allow. Groups must come newest first."""
        group = self._messages[start:end]
        if len(group) == 1:
            return group
        if self._budget.keep_results is not None:
            with_cleared = self._with_old_results_cleared(group, self._budget.keep_results)
            if with_cleared != group:
                self._uncleared[start] = group
                group = with_cleared
        return within_share(group, self._budget)

    def _with_old_results_cleared(self, group: _Group, keep: int) -> _Group:
        group = group.copy()
        for at in reversed(range(len(group))):
            if group[at]["role"] in RESULT_ROLES:
                self._results_seen += 1
                if self._results_seen > keep:
                    group[at] = cleared(group[at])
        return group

    # 1. What must stay

    def _take_the_minimum(self, question: int | None) -> int:
        """Take the last question and the newest group after it. Return where that group starts."""
        floor = self._outline.unbroken_from
        if question is not None:
            floor = max(question + 1, floor)
        # What follows the newest reply, such as a system reminder, joins its group.
        newest = self._outline.newest_reply(floor)
        minimum = {}
        if newest < len(self._messages):
            minimum[newest] = self._smallest_form(newest, len(self._messages))
        if question is not None:
            end = min(self._outline.end_of_group(question), newest)
            minimum[question] = within_share(self._messages[question:end], self._budget)
        if not self._take(minimum):
            self._squeeze(minimum, newest)
        return newest

    def _squeeze(self, minimum: dict[int, _Group], newest: int) -> None:
        """Shorten the newest results as far as it takes, or raise `BudgetError`."""
        budget = self._budget
        size = self._size + sum(map(len, minimum.values()))
        if size > self._max_messages:
            raise budget.too_many_messages(size)
        group = self._messages[newest:]
        has_results = any(message["role"] in RESULT_ROLES for message in group)
        if budget.shorten and has_results and budget.max_tokens is not None:
            others = sum(budget.cost(minimum[start]) for start in minimum if start != newest)
            minimum[newest] = shortened(group, budget, budget.max_tokens - self._tokens - others)
            self._uncleared.pop(newest, None)
            if self._take(minimum):
                return
        needed = self._tokens + sum(map(budget.cost, minimum.values()))
        raise budget.too_many_tokens(needed, has_results=has_results)

    # 2. Pins

    def _pin(self, *starts: int) -> bool:
        """Keep all of some groups wherever the cut falls, if they fit."""
        groups = {}
        for start in starts:
            if start not in self._taken:
                group = self._messages[start : self._outline.end_of_group(start)]
                groups[start] = within_share(group, self._budget)
        return self._take(groups)

    def _pin_earlier_questions(self, questions: list[int]) -> bool:
        """Pin the one that set the task, then others from the newest. Tell if the others fit."""
        if not questions:
            return True
        *others, task = questions
        self._pin(task)
        return all(map(self._pin, others))

    # 3. The cut

    def _take_from_the_end(
        self, newest: int, pinned: Container[int], first_question: int | None
    ) -> tuple[_Cut, bool]:
        """Take groups back from the newest. Return where to start, and whether any is left out."""
        floor = self._outline.unbroken_from
        cuts = [_Cut(newest, self._tokens)]
        end = newest
        while end > floor:
            start = self._outline.group_before(end, floor)
            if start not in pinned:
                group = self._smallest_form(start, end)
                if self._size + len(group) > self._max_messages:
                    return cuts[-1], True
                if not self._take({start: group}):
                    return self._steadiest(cuts, start), True
            # Earlier turns come whole, so that a user speaks first.
            is_in_the_open_turn = first_question is None or start >= first_question
            if is_in_the_open_turn or self._outline.is_question(start):
                cuts.append(_Cut(start, self._tokens))
            end = start
        return _Cut(floor, self._tokens), False

    def _steadiest(self, cuts: list[_Cut], overflow: int) -> _Cut:
        """Return the roundest of the cuts that fit, which come newest first.

        `overflow` is the start of the group before them all, which did not fit.
        """
        best = cuts[-1]
        if self._budget.is_exact:
            return best
        half_full = (self._head_tokens + self._max_tokens) / 2
        best_roundness = -1
        previous = self._outline.position(overflow)
        for cut in reversed(cuts):
            if cut.tokens < half_full:
                break
            position = self._outline.position(cut.start)
            # A cut stands for every place since the one before it. The highest bit in which the
            # two differ is the lowest set bit of the roundest number among those places.
            roundness = (previous ^ position).bit_length()
            if roundness > best_roundness:
                best, best_roundness = cut, roundness
            previous = position
        return best

    # 4. Results

    def _restore_results(self, kept: list[int], tokens: int, is_cut: bool) -> None:
        """Give back the newest cleared results: all if they fit, or else from a steady cut on."""
        cleared_starts = [start for start in reversed(kept) if start in self._uncleared]
        if not cleared_starts:
            return
        most = self._most_to_restore(len(cleared_starts), is_cut)
        cuts = [_Cut(self._outline.end_of_group(cleared_starts[0]), tokens)]
        restored: dict[int, _Group] = {}
        for start in cleared_starts:
            group = within_share(self._uncleared[start], self._budget)
            tokens += self._budget.cost(group) - self._budget.cost(self._taken[start])
            if tokens > self._max_tokens or len(restored) >= most:
                first = self._steadiest(cuts, start).start
                restored = {at: restored[at] for at in restored if at >= first}
                break
            restored[start] = group
            cuts.append(_Cut(start, tokens))
        self._taken |= restored

    def _most_to_restore(self, cleared_groups: int, is_cut: bool) -> int:
        """Once turns are dropped, old results are cleared even if they fit.

        Clearing one on each request would change the prefix each time, so a few are let pile up.
        """
        if not is_cut:
            return cleared_groups
        if self._budget.is_exact:
            return 0
        # Never all of them, so that `_steadiest` always chooses where the clearing ends.
        return min(_CLEARING_BATCH, cleared_groups - 1)

    def _window(self, kept: list[int]) -> list[ChatMessage]:
        """Join the groups, marking the messages that no longer follow what they once did."""
        head = self._messages[: self._outline.head]
        rest = [message for start in kept for message in self._taken[start]]
        if self._outline.unbroken_from > self._outline.head:
            return head + with_prefix_changed(rest)
        return marked_from_first_change(head + rest, self._messages)
