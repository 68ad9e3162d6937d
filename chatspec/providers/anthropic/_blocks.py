"""The calls that Anthropic's server runs by itself, among the blocks of a reply."""

from __future__ import annotations

from collections.abc import Mapping

from chatspec._core.json_data import Json
from chatspec._core.native import needs_its_prefix

SERVER_CALLS = ("server_tool_use", "mcp_tool_use")


def answered_ids(blocks: list[Json]) -> set[str]:
    """Return the ids of the server-run calls whose results are among some blocks."""
    return {str(block["tool_use_id"]) for block in blocks if "tool_use_id" in block}


def server_call_ids(blocks: list[Json]) -> set[str]:
    """Return the ids of the server-run calls among some blocks."""
    return {str(block.get("id")) for block in blocks if block.get("type") in SERVER_CALLS}


def calling_code_id(block: Mapping[str, object]) -> object:
    """Return the id of the server-run code that made a call, or None."""
    caller = block.get("caller")
    return caller.get("tool_id") if isinstance(caller, dict) else None


def waits_for_a_result(blocks: list[Json]) -> bool:
    """Tell whether the server has work that the next request must take up again."""
    is_called_by_code = any(one["type"] == "tool_use" and calling_code_id(one) for one in blocks)
    return is_called_by_code or bool(server_call_ids(blocks) - answered_ids(blocks))


def without_declined_work(blocks: list[Json]) -> list[Json]:
    """Leave out the calls, thinking and unfinished server work of a model that then declined.

    A `fallback` block stands where it gave up, and another model took the reply over.
    """
    fallbacks = [position for position, block in enumerate(blocks) if block["type"] == "fallback"]
    if not fallbacks:
        return blocks
    declined, answered = blocks[: fallbacks[-1]], answered_ids(blocks)
    kept = []
    for block in declined:
        is_unfinished = block["type"] in SERVER_CALLS and block.get("id") not in answered
        if not is_unfinished and block["type"] != "tool_use" and not needs_its_prefix(block):
            kept.append(block)
    return kept + blocks[fallbacks[-1] :]
