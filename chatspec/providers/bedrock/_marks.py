"""Converse's cache marks. Each is a block of its own, a cache point, after what it marks."""

from __future__ import annotations

from chatspec._core.chat import Markable
from chatspec.providers._marks import MAX_MARKS, keep_legal, lifetime_asked_for, turns_to_mark
from chatspec.providers._rules import Target
from chatspec.providers.bedrock._wire import Block, Message


def point_asked_for(holder: Markable, target: Target) -> Block | None:
    """Return the cache point for the mark on a Chat part or tool, if it has one."""
    lifetime = lifetime_asked_for(holder)
    if lifetime is None:
        return None
    given = target.own(holder).get("cache_point")
    return {"cachePoint": given or {"type": "default", **lifetime}}


def is_point(block: Block) -> bool:
    """Tell a cache point."""
    return isinstance(block.get("cachePoint"), dict)


def may_precede_a_point(block: Block) -> bool:
    """No cache point may follow a document, unless it is a PDF."""
    document = block.get("document")
    return not isinstance(document, dict) or document.get("format", "pdf") == "pdf"


def add_points(tools: list[Block], system: list[Block], messages: list[Message]) -> None:
    """Mark the end, the system prompt, and the previous request's end: as many as have room."""
    if not messages:
        return
    contents = [message["content"] for message in messages]
    given = [block for blocks in (tools, system, *contents) for block in blocks if is_point(block)]
    room = MAX_MARKS - len(given)
    last, *earlier = [contents[position] for position in turns_to_mark(messages)]
    for blocks in (last, system, *earlier):
        end = len(blocks)
        while end and not may_precede_a_point(blocks[end - 1]):
            end -= 1
        if room > 0 and end and not is_point(blocks[end - 1]):
            blocks.insert(end, {"cachePoint": {"type": "default"}})
            room -= 1


def keep_points_legal(tools: list[Block], system: list[Block], messages: list[Message]) -> None:
    """Remove the oldest cache points if there are too many, and put their lifetimes in order."""
    lists = [tools, system, *[message["content"] for message in messages]]
    marked = [
        (blocks, block)
        for blocks in lists
        for block in blocks
        if "cachePoint" in block and is_point(block)
    ]
    surplus = keep_legal([point["cachePoint"] for _, point in marked])
    for blocks, point in marked[:surplus]:
        blocks[:] = [block for block in blocks if block is not point]
