"""Cache marks, for the APIs that take four of them, with the longer lifetimes first."""

from __future__ import annotations

from collections.abc import Sequence

from chatspec._core.chat import Markable
from chatspec._core.json_data import Json

MAX_MARKS = 4
_LONG = "1h"
_LOOKBACK = 18  # A mark finds what was cached within about 20 blocks before it.


def lifetime_asked_for(holder: Markable) -> Json | None:
    """Return the `ttl`, if any, of the mark on a Chat part or tool, or None if it has no mark."""
    control, breakpoint = holder.get("cache_control"), holder.get("prompt_cache_breakpoint")
    if control:
        has_ttl = isinstance(control, dict) and control.get("ttl")
        return {"ttl": control["ttl"]} if has_ttl else {}
    if breakpoint:  # Both of Chat's own lifetimes are nearer to the long one.
        return {"ttl": _LONG} if isinstance(breakpoint, dict) and breakpoint.get("ttl") else {}
    return None


def keep_legal(marks: Sequence[Json]) -> int:
    """Take a request's marks in order, and return how many of the oldest must go.

    Those before a long one become long in place, which costs nothing: it covers their text too.
    """
    surplus = max(len(marks) - MAX_MARKS, 0)
    has_long_after = False
    for mark in reversed(marks[surplus:]):
        has_long_after = has_long_after or mark.get("ttl") == _LONG
        if has_long_after:
            mark["ttl"] = _LONG
    return surplus


def turns_to_mark(turns: Sequence[Json]) -> list[int]:
    """Return the last turn, and where the previous request ended if that is too far to be found."""
    last = len(turns) - 1
    replies = (at for at in reversed(range(1, last)) if turns[at]["role"] == "assistant")
    reply = next(replies, None)
    if reply is None:
        return [last] if turns else []
    added = sum(len(turn.get("content", ())) for turn in turns[reply:])
    return [last, reply - 1] if added > _LOOKBACK else [last]
