"""The limits on a window, and what messages cost against them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from chatspec._core.chat import ChatMessage
from chatspec._core.json_data import copy_json, encode
from chatspec.errors import BudgetError, UsageError
from chatspec.thread._tokens import NO_OVERHEADS, Overheads, fixed_tokens, thread_tokens

SMALLEST_CACHE = 2048
"""A budget of no more tokens than this is cut exactly, since half of it could not be cached."""


class Budget:
    """The options of `trim_messages`. `setting` is the user's name for `max_tokens`, for errors."""

    def __init__(
        self,
        max_tokens: int | None = None,
        max_messages: int | None = None,
        *,
        tools: Iterable[object] | None = None,
        count: Callable[[Any], int] | None = None,
        shorten: bool = False,
        exact: bool = False,
        keep_results: int | None = None,
        overheads: Overheads = NO_OVERHEADS,
        setting: str = "max_tokens",
    ) -> None:
        if keep_results is not None and (type(keep_results) is not int or keep_results < 0):
            raise UsageError(f"keep_results must be an integer from 0; got {keep_results!r}.")
        self.max_tokens = max_tokens
        self.max_messages = max_messages
        self.is_unlimited = max_tokens is None and max_messages is None
        self.fixed = 0
        """The tokens of the tools and the provider's overheads."""
        self.shorten = False
        self.keep_results: int | None = None
        self.is_exact = True
        if max_tokens is not None:  # These options are only about tokens.
            self.fixed = fixed_tokens(tools, overheads)
            self.shorten = shorten
            self.keep_results = keep_results
            self.is_exact = exact or max_tokens <= SMALLEST_CACHE
        self._count = count
        self._overheads = overheads
        self._counted: dict[bytes, int] = {}
        self._setting = setting

    def cost(self, messages: Sequence[ChatMessage]) -> int:
        """Return the tokens of some messages, or 0 if tokens are not limited."""
        if self.max_tokens is None:
            return 0
        if self._count is None:
            return thread_tokens(messages, self._overheads)
        total = 0
        for message in messages:  # A real tokenizer is slow, and `State` may fit more than once.
            key = encode(message)
            if key not in self._counted:
                self._counted[key] = self._count(copy_json(message))
            total += self._counted[key]
        return total

    def too_many_messages(self, needed: int) -> BudgetError:
        return _error(needed, self.max_messages, "messages", "Raise max_messages.")

    def too_many_tokens(self, needed: int, *, has_results: bool) -> BudgetError:
        way_out = f"Raise {self._setting}"
        if has_results and not self.shorten:
            way_out += ", or pass shorten=True"
        return _error(needed, self.max_tokens, "tokens", f"{way_out}.")


def _error(needed: int, budget: float | None, unit: str, way_out: str) -> BudgetError:
    text = f"The smallest valid window needs {needed} {unit}, and the budget is {budget}."
    return BudgetError(f"{text} {way_out}", needed, int(budget or 0))
