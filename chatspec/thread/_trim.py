"""Fit a thread to a budget without breaking it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from chatspec._core.packing import MessagesLike, as_params, pack
from chatspec.thread._budget import Budget
from chatspec.thread._fit import fit
from chatspec.types import MessageParam


def trim_messages(
    messages: MessagesLike,
    *,
    max_tokens: int | None = None,
    max_messages: int | None = None,
    tools: Iterable[object] | None = None,
    count: Callable[[Any], int] | None = None,
    shorten: bool = False,
    exact: bool = False,
    keep_results: int | None = None,
) -> list[MessageParam]:
    """Return the newest part of a thread that fits, or raise `BudgetError`.

    The leading system messages, the last user message and the newest call-and-result group always
    stay. A token budget cuts in large steps, which keeps the provider's prompt cache, unless
    `exact` is true. `count` gives one message's tokens. `shorten` cuts oversized results, and
    `keep_results` clears all but that many before a turn is dropped.
    """
    budget = Budget(
        max_tokens,
        max_messages,
        tools=tools,
        count=count,
        shorten=shorten,
        exact=exact,
        keep_results=keep_results,
    )
    packed = pack(messages)
    return as_params(fit(packed, budget).messages)
