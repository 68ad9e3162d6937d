"""Where a request's `cache_control` marks go."""

from __future__ import annotations

from collections.abc import Iterable

from chatspec._core.json_data import Json
from chatspec._core.native import needs_its_prefix
from chatspec.providers._marks import MAX_MARKS, keep_legal, turns_to_mark
from chatspec.providers._rules import Cache
from chatspec.providers.anthropic._blocks import is_blank_text


def settle_marks(
    tools: list[Json],
    system: list[Json],
    turns: list[Json],
    cache: Cache,
    *,
    turns_have_marks: bool,
) -> None:
    """Add our marks if they are wanted, and make them legal together with the caller's."""
    head = [*tools, *system]
    marked = _marked(head, turns if turns_have_marks else ())
    if cache == "auto":  # A write that is never read costs more than none.
        will_go_on = bool(tools) or any(turn["role"] == "assistant" for turn in turns)
        cache = will_go_on and not marked
    if cache:
        has_own = bool(marked)
        last, *others = [_last_markable_in(turns, at) for at in turns_to_mark(turns)] or [None]
        wanted = (last, _last_markable(head), *others)
        unmarked = [block for block in wanted if block and "cache_control" not in block]
        for block in unmarked[: max(MAX_MARKS - len(marked), 0)]:
            block["cache_control"] = {"type": "ephemeral"}
        marked = _marked(head, turns) if has_own else []
    for block in marked[: keep_legal([block["cache_control"] for block in marked])]:
        del block["cache_control"]


def _marked(head: list[Json], turns: Iterable[Json]) -> list[Json]:
    blocks = list(head)
    for turn in turns:
        for block in turn.get("content", ()):
            inner = block.get("content") if block.get("type") == "tool_result" else None
            blocks += [*inner, block] if type(inner) is list else [block]
    return [block for block in blocks if isinstance(block.get("cache_control"), dict)]


def _last_markable(blocks: list[Json]) -> Json | None:
    for block in reversed(blocks):
        is_unfit = needs_its_prefix(block) or is_blank_text(block) or block.get("defer_loading")
        if not is_unfit and block.get("type") != "fallback":
            return block
    return None


def _last_markable_in(turns: list[Json], last: int) -> Json | None:
    blocks = (_last_markable(turns[at].get("content", [])) for at in range(last, -1, -1))
    return next(filter(None, blocks), None)
