"""Smaller stand-ins for tool results. Each depends only on its own group and the budget."""

from __future__ import annotations

from chatspec._core.chat import ChatMessage
from chatspec._core.content import parts_of
from chatspec.thread._budget import Budget
from chatspec.thread._outline import RESULT_ROLES

CLEARED = "[This old result was cleared to save space.]"

_MOST_CHARS_IN_A_TOKEN = 32


def cleared(result: ChatMessage) -> ChatMessage:
    """Return a result with a mark for its content, unless it is as short as that already."""
    content = result.get("content") or ""
    if isinstance(content, str) and len(content) <= len(CLEARED):
        return result
    return {**result, "content": CLEARED}


def within_share(group: list[ChatMessage], budget: Budget) -> list[ChatMessage]:
    """Cut a result of over half the budget to a quarter, and a group of over all of it to half."""
    max_tokens = budget.max_tokens
    if not budget.shorten or max_tokens is None or len(group) == 1:
        return group
    if budget.cost(group) <= max_tokens / 2:
        return group
    shared = []
    for message in group:
        if message["role"] in RESULT_ROLES and budget.cost([message]) > max_tokens / 2:
            [message] = shortened([message], budget, max_tokens // 4)
        shared.append(message)
    if budget.cost(shared) > max_tokens:
        return shortened(group, budget, max_tokens // 2)
    return shared


def shortened(group: list[ChatMessage], budget: Budget, max_tokens: int) -> list[ChatMessage]:
    """Cut results to the longest that fits, to within 1%, or else as short as they can be."""
    texts = {at: _text_of(one) for at, one in enumerate(group) if one["role"] in RESULT_ROLES}

    def cut_to(limit: int) -> list[ChatMessage]:
        cut = group.copy()
        for at, text in texts.items():
            cut[at] = _cut(group[at], text, limit)
        return cut

    # Bisect for the most characters that each result may keep.
    longest = max(map(len, texts.values()), default=0)
    most_that_could_fit = max(max_tokens, 0) * _MOST_CHARS_IN_A_TOKEN
    fitting = 0
    too_long = min(longest, most_that_could_fit) + 1
    while too_long - fitting > max(fitting // 100, 1):
        limit = (fitting + too_long) // 2
        if budget.cost(cut_to(limit)) <= max_tokens:
            fitting = limit
        else:
            too_long = limit
    return cut_to(fitting)


def _text_of(result: ChatMessage) -> str:
    """Return a result as text alone, with its type in place of each part that has none."""
    pieces = []
    for part in parts_of(result):
        text = part.get("text")  # In a part of an unknown type, this may be anything.
        pieces.append(text if isinstance(text, str) else f"[{part['type']}]")
    return "".join(pieces)


def _cut(result: ChatMessage, text: str, limit: int) -> ChatMessage:
    mark = f"\n[... truncated: {max(len(text) - limit, 0)} of {len(text)} characters left out]"
    has_media = any(part["type"] != "text" for part in parts_of(result))
    if len(text) <= limit + len(mark) and not has_media:
        return result
    return {**result, "content": text[:limit] + mark}
