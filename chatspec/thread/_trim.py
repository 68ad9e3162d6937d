"""Fit a thread to a budget without breaking it."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from math import inf
from typing import Any

from chatspec.errors import BudgetError
from chatspec.messages import (
    SYSTEM_ROLES,
    Json,
    MessagesLike,
    answers_earlier_block,
    as_params,
    copy_json,
    encode,
    opens_turn,
    pack,
    parts_of,
    with_prefix_changed,
)
from chatspec.thread._tokens import message_tokens, tool_tokens
from chatspec.types import MessageParam

RESULT_ROLES = ("tool", "function")


def trim_messages(
    messages: MessagesLike,
    *,
    max_tokens: int | None = None,
    max_messages: int | None = None,
    tools: Iterable[Any] | None = None,
    count: Callable[[Any], int] | None = None,
    shorten: bool = False,
) -> list[MessageParam]:
    """Return the newest part of a thread that fits, or raise `BudgetError`.

    The leading system messages, the last user message and the newest call-and-result group always
    stay. `count` gives one message's tokens. `shorten` cuts that group's results if nothing else
    will fit.
    """
    return as_params(Budget(max_tokens, max_messages, tools, count, shorten).fit(pack(messages)))


class Budget:
    """The limits on a window."""

    def __init__(
        self,
        max_tokens: int | None,
        max_messages: int | None,
        tools: Iterable[Any] | None,
        count: Callable[[Any], int] | None,
        shorten: bool,
    ) -> None:
        self.is_unlimited = max_tokens is None and max_messages is None
        self.max_tokens, self.max_messages = max_tokens, max_messages
        self._max_tokens = inf if max_tokens is None else max_tokens
        self._max_messages = inf if max_messages is None else max_messages
        self._tools = 0 if max_tokens is None else tool_tokens(tools)
        self._count = count
        self._counted: dict[bytes, int] = {}
        self._shorten = shorten

    def _cost(self, messages: list[Json]) -> int:
        if self._max_tokens is inf:
            return 0
        if self._count is None:
            return sum(map(message_tokens, messages))
        total = 0
        for message in messages:  # A real tokenizer is slow, and `State` fits more than once.
            key = encode(message)
            if key not in self._counted:
                self._counted[key] = self._count(copy_json(message))
            total += self._counted[key]
        return total

    def fit(self, messages: list[Json], corrections: Container[int] = ()) -> list[Json]:
        """Return the window, which is the same list if everything fits.

        `corrections` are the indexes of user messages that start no turn.
        """
        if self.is_unlimited:
            return messages

        def is_question(at: int) -> bool:
            return opens_turn(messages[at]) and at not in corrections

        def is_group(at: int) -> bool:
            return _opens_group(messages[at])

        end = len(messages)
        head = next((at for at in range(end) if messages[at]["role"] not in SYSTEM_ROLES), end)
        user = next((at for at in range(end - 1, -1, -1) if is_question(at)), None)
        floor = head if user is None else user + 1
        pinned = messages[:head] + ([] if user is None else [messages[user]])
        # A reminder after the newest group does not take that group's place.
        start = _step_back(
            end, floor, lambda at: messages[at]["role"] == "assistant" and is_group(at)
        )

        size = len(pinned) + end - start
        if size > self._max_messages:
            raise _over_budget(size, self._max_messages, "messages", "Raise max_messages.")
        fixed = self._tools + self._cost(pinned)
        tokens = fixed + self._cost(messages[start:])
        if tokens > self._max_tokens:
            newest = self._shortened(messages[start:], fixed, tokens)
            return messages[:head] + with_prefix_changed(pinned[head:] + newest)

        def extend(start: int, floor: int, is_start: Callable[[int], bool]) -> int:
            nonlocal tokens, size
            while start > floor:
                earlier = _step_back(start, floor, is_start)
                size += start - earlier
                if size > self._max_messages:
                    break
                tokens += self._cost(messages[earlier:start])
                if tokens > self._max_tokens:
                    break
                start = earlier
            return start

        start = extend(start, floor, is_group)
        if start > floor:
            return messages[:head] + with_prefix_changed(pinned[head:] + messages[start:])
        # Earlier turns come whole, so that the window opens with a user message.
        start = head if user is None else extend(user, head, is_question)
        return (
            messages if start == head else messages[:head] + with_prefix_changed(messages[start:])
        )

    def _shortened(self, group: list[Json], fixed: int, needed: int) -> list[Json]:
        """Find the longest that the results may be, by halving."""
        best = None
        low, high = 0, len(encode(group)) if self._shorten else -1
        while low <= high:
            limit = (low + high) // 2
            cut = [_cut(one, limit) if one["role"] in RESULT_ROLES else one for one in group]
            if (tokens := fixed + self._cost(cut)) <= self._max_tokens:
                best, low = cut, limit + 1
            else:
                needed, high = tokens, limit - 1
        if best is None:
            can_cut = not self._shorten and any(one["role"] in RESULT_ROLES for one in group)
            way_out = "Raise max_tokens" + (", or pass shorten=True." if can_cut else ".")
            raise _over_budget(needed, self._max_tokens, "tokens", way_out)
        return best


def _over_budget(needed: int, budget: float, unit: str, way_out: str) -> BudgetError:
    text = f"The smallest valid window needs {needed} {unit}, and the budget is {budget}."
    return BudgetError(f"{text} {way_out}", needed, int(budget))


def _opens_group(message: Json) -> bool:
    return message["role"] not in RESULT_ROLES and not answers_earlier_block(message)


def _step_back(end: int, floor: int, is_start: Callable[[int], bool]) -> int:
    start = max(end - 1, floor)
    while start > floor and not is_start(start):
        start -= 1
    return start


def _cut(result: Json, limit: int) -> Json:
    text = "".join(part.get("text") or f"[{part['type']}]" for part in parts_of(result))
    mark = f"\n[... truncated: {max(len(text) - limit, 0)} of {len(text)} characters left out]"
    has_media = any(part["type"] != "text" for part in parts_of(result))
    if len(text) <= limit + len(mark) and not has_media:
        return result
    return {**result, "content": text[:limit] + mark}
