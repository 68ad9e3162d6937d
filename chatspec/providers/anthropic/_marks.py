"""Where a request's `cache_control` marks go."""

from __future__ import annotations

from collections.abc import Sequence

from chatspec._core.native import PREFIX_BOUND_TYPES
from chatspec.providers._marks import MAX_MARKS, keep_legal, turns_to_mark
from chatspec.providers._rules import Cache
from chatspec.providers.anthropic._wire import Block, Cacheable, WireTool, WireTurn, is_blank_text

_TAKE_NO_MARK = (*PREFIX_BOUND_TYPES, "fallback")


def settle_marks(
    tools: list[WireTool], system: list[Block], turns: list[WireTurn], cache: Cache
) -> None:
    """Add our marks if they are wanted, and make them legal together with the caller's."""
    head: list[Cacheable] = [*tools, *system]
    given = _marked(head, turns)
    if cache == "auto":  # A write that is never read costs more than none.
        will_go_on = bool(tools) or any(turn["role"] == "assistant" for turn in turns)
        cache = will_go_on and not given
    if cache:
        _add_marks(head, turns, room=max(MAX_MARKS - len(given), 0))
    if not given:  # Ours alone are legal.
        return
    marked = _marked(head, turns) if cache else given
    surplus = keep_legal([block["cache_control"] for block in marked])
    for block in marked[:surplus]:
        del block["cache_control"]


def _marked(head: list[Cacheable], turns: list[WireTurn]) -> list[Cacheable]:
    """Return all that has a mark, in the order that the API reads it."""
    found = [block for block in head if "cache_control" in block]
    for turn in turns:
        for block in turn.get("content", ()):
            if "content" in block and block.get("type") == "tool_result":
                inner = block["content"]
                if type(inner) is list:
                    found += [one for one in inner if "cache_control" in one]
            if "cache_control" in block:
                found.append(block)
    return [block for block in found if isinstance(block["cache_control"], dict)]


def _add_marks(head: list[Cacheable], turns: list[WireTurn], room: int) -> None:
    """Mark the end, the tools and system prompt, and the previous end: as many as have room."""
    ends = [_last_markable_up_to(turns, position) for position in turns_to_mark(turns)]
    wanted = [*ends[:1], _last_markable(head), *ends[1:]]
    unmarked = [block for block in wanted if block and "cache_control" not in block]
    for block in unmarked[:room]:
        block["cache_control"] = {"type": "ephemeral"}


def _last_markable(blocks: Sequence[Cacheable]) -> Cacheable | None:
    for block in reversed(blocks):
        takes_marks = block.get("type") not in _TAKE_NO_MARK and not block.get("defer_loading")
        if takes_marks and not is_blank_text(block):
            return block
    return None


def _last_markable_up_to(turns: list[WireTurn], last: int) -> Cacheable | None:
    for position in range(last, -1, -1):
        block = _last_markable(turns[position].get("content", ()))
        if block:
            return block
    return None
