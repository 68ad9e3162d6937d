"""Cache marks, for the APIs that take four of them, with the longer lifetimes first.

A mark lasts five minutes, or an hour if it is long. A Chat part or tool asks for one with
Anthropic's `cache_control` or OpenAI's `prompt_cache_breakpoint`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from chatspec._core.chat import Markable
from chatspec._core.json_data import Json

MAX_MARKS = 4
_LONG = "1h"
_LOOKBACK = 18  # A mark finds what was cached within about 20 blocks before it.


def lifetime_asked_for(holder: Markable) -> Json | None:
    """Return the keys that give a mark its lifetime, or None if a part or tool has no mark."""
    control, breakpoint = holder.get("cache_control"), holder.get("prompt_cache_breakpoint")
    if control:
        has_ttl = isinstance(control, dict) and control.get("ttl")
        return {"ttl": control["ttl"]} if has_ttl else {}
    if breakpoint:
        has_ttl = isinstance(breakpoint, dict) and breakpoint.get("ttl")
        return {"ttl": _LONG} if has_ttl else {}  # Chat's 30m and 12h both outlast the default.
    return None


def keep_legal(marks: Sequence[Json]) -> int:
    """Lengthen in place the marks before a long one, and return how many of the oldest must go.

    Lengthening costs nothing, since the long mark covers their text too.
    """
    surplus = max(len(marks) - MAX_MARKS, 0)
    has_long_after = False
    for mark in reversed(marks[surplus:]):
        has_long_after = has_long_after or mark.get("ttl") == _LONG
        if has_long_after:
            mark["ttl"] = _LONG
    return surplus


def turns_to_mark(turns: Sequence[Mapping[str, Any]]) -> list[int]:
    """Return the position of the last turn, and then of any other that needs a mark.

    That is the turn which ended the previous request, if it is too far back to be found.
    """
    if not turns:
        return []
    last = len(turns) - 1
    for reply in reversed(range(1, last)):
        if turns[reply]["role"] == "assistant":
            blocks_since = sum(len(turn.get("content", ())) for turn in turns[reply:])
            return [last, reply - 1] if blocks_since > _LOOKBACK else [last]
    return [last]
