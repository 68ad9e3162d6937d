"""The `provider_data` key: what Chat has no place for, tagged with the provider that made it.

Stored threads hold this layout, so it is a file format. docs/providers.md describes it.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import Any

from chatspec.errors import MessageError
from chatspec.messages._json import Json, describe

CACHE_KEYS = ("prompt_cache_breakpoint", "cache_control")
VOID = "void"  # A binding that no prefix matches.

_DATA_TYPES = {
    "provider": str,
    "layout": list,
    "block": dict,
    "extra": dict,
    "bound_to": dict,
    "continues": dict,
    "media_type": str,
}
_SLOT_TYPES = {"text": int, "call": str, "block": dict, "extra": dict, "item": dict}
_NO_DATA: Json = {}


def check_provider_data(data: Any) -> None:
    """Raise `MessageError` unless the converters can rely on this layout."""
    if data is None:
        return
    _check_types(data, _DATA_TYPES, "provider_data")
    for index, slot in enumerate(data.get("layout", ())):
        _check_types(slot, _SLOT_TYPES, "provider_data", "layout", index)


def _check_types(holder: Any, types: Json, *path: str | int) -> None:
    if type(holder) is not dict:
        raise MessageError(f"expected an object; got {describe(holder)}.", *path)
    for key, value in holder.items():
        if key in types and type(value) is not types[key]:
            raise MessageError(f"{describe(value)} is not what chatspec wrote here.", *path, key)


def data_of(holder: Json, provider: str | None = None) -> Json:
    """Return the `provider_data` of a message, part or tool, if `provider` made it. Read only."""
    data = holder.get("provider_data")
    return data if data and provider in (None, data.get("provider")) else _NO_DATA


def native_blocks(message: Json) -> Iterator[Json]:
    """Yield the blocks that a message carries for its provider alone."""
    return (slot["block"] for slot in data_of(message).get("layout", ()) if "block" in slot)


def answers_earlier_block(message: Json) -> bool:
    """Tell whether a reply holds the result of a server-run call that an earlier reply made."""
    if "provider_data" not in message:
        return False
    made = {str(block.get("id")) for block in native_blocks(message)} | {"None"}
    return any(str(block.get("tool_use_id")) not in made for block in native_blocks(message))


def is_signed_thinking(block: Json) -> bool:
    """Tell the Anthropic blocks that are valid only after the prefix they were written for."""
    return block.get("type") in ("thinking", "redacted_thinking")


def needs_binding(message: Json) -> bool:
    """Tell whether a message has signed thinking whose prefix is not on record."""
    data = data_of(message, "anthropic")
    return (
        "layout" in data
        and "bound_to" not in data
        and any(map(is_signed_thinking, native_blocks(message)))
    )


def bind_thinking(messages: list[Json], prefix: str, tools: str | None = None) -> None:
    """Record in each unbound message what came before it, given the digest of what came first."""
    done = 0
    for position, message in enumerate(messages):
        if needs_binding(message):
            prefix, done = extend_prefix(prefix, messages[done:position]), position
            binding = {"prefix": prefix} if tools is None else {"prefix": prefix, "tools": tools}
            message["provider_data"]["bound_to"] = binding


def void_thinking(messages: Iterable[Json]) -> list[Json]:
    """Mark copies of messages whose prefix has changed. Bound ones show that by their digest."""
    return [
        {**message, "provider_data": {**message["provider_data"], "bound_to": {"prefix": VOID}}}
        if needs_binding(message)
        else message
        for message in messages
    ]


def _digest(data: Any) -> str:
    """Return a short hash of JSON data, whatever its key order."""
    return _hash(json.dumps(data, sort_keys=True))


def _hash(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).hexdigest()


def _without_cache_marks(holder: Json) -> Json:
    """Cache marks move from turn to turn, and are no part of a signed prefix."""
    return {key: value for key, value in holder.items() if key not in CACHE_KEYS}


def tools_digest(written: Iterable[Json]) -> str:
    """Return the digest of an Anthropic request's tools, which thinking is bound to as well."""
    return _digest([_without_cache_marks(one) for one in written])


def extend_prefix(prefix: str, messages: Iterable[Json]) -> str:
    """Return the digest of a thread, given the digest of its start ("" for none)."""
    for message in messages:
        content = message.get("content") or ""
        if type(content) is list:
            content = "\0".join(
                part["text"] if part["type"] == "text" else _digest(_without_cache_marks(part))
                for part in content
            )
        fields = [prefix, message["role"], content, str(message.get("tool_call_id", ""))]
        for call in message.get("tool_calls") or ():
            body = call[call["type"]]
            fields += (call["id"], body["name"], str(body.get("arguments")))
        fields += map(_digest, native_blocks(message)) if "provider_data" in message else ()
        prefix = _hash("\1".join(fields))
    return prefix


def holds_compaction(message: Json) -> bool:
    """Tell whether a reply has its provider's own summary of all that came before it."""
    return any(block.get("type") == "compaction" for block in native_blocks(message))
