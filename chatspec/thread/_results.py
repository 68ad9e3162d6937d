"""Smaller stand-ins for tool results. Each depends only on its own group and the budget."""

from __future__ import annotations

from chatspec._core.content import parts_of
from chatspec._core.json_data import Json
from chatspec.thread._budget import Budget

RESULT_ROLES = ("tool", "function")
CLEARED = "[This old result was cleared to save space.]"

_MOST_CHARS_IN_A_TOKEN = 32


def cleared(result: Json) -> Json:
    """Return a result with a mark for its content, unless it is as short as that already."""
    content = result.get("content") or ""
    is_short = type(content) is str and len(content) <= len(CLEARED)
    return result if is_short else {**result, "content": CLEARED}


def within_share(group: list[Json], budget: Budget, max_tokens: int) -> list[Json]:
    """Cut a result of over half the budget to a quarter, and a group of over all of it to half."""
    shared = []
    for message in group:
        if message["role"] in RESULT_ROLES and budget.cost([message]) > max_tokens / 2:
            [message] = shortened([message], budget, max_tokens // 4)
        shared.append(message)
    if budget.cost(shared) > max_tokens:
        return shortened(group, budget, max_tokens // 2)
    return shared


def shortened(group: list[Json], budget: Budget, max_tokens: int) -> list[Json]:
    """Cut results to the longest that fits, to within 1%, or else as short as they can be."""
    texts = [_text_of(one) if one["role"] in RESULT_ROLES else None for one in group]

    def cut_to(limit: int) -> list[Json]:
        pairs = zip(group, texts, strict=True)
        return [one if text is None else _cut(one, text, limit) for one, text in pairs]

    longest = max(len(text or "") for text in texts)
    fitting, too_long = 0, min(longest, max(max_tokens, 0) * _MOST_CHARS_IN_A_TOKEN) + 1
    while too_long - fitting > max(fitting // 100, 1):
        limit = (fitting + too_long) // 2
        if budget.cost(cut_to(limit)) <= max_tokens:
            fitting = limit
        else:
            too_long = limit
    return cut_to(fitting)


def _text_of(result: Json) -> str:
    return "".join(part.get("text") or f"[{part['type']}]" for part in parts_of(result))


def _cut(result: Json, text: str, limit: int) -> Json:
    mark = f"\n[... truncated: {max(len(text) - limit, 0)} of {len(text)} characters left out]"
    has_media = any(part["type"] != "text" for part in parts_of(result))
    if len(text) <= limit + len(mark) and not has_media:
        return result
    return {**result, "content": text[:limit] + mark}
