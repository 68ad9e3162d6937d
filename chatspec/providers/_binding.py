"""Bind signed reasoning to the Chat messages before it, for when its request is not known.

Stored threads hold these digests, so what goes into them must never change.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

from chatspec._core.blocks import native_blocks, needs_binding
from chatspec._core.json_data import Json
from chatspec._core.provider_data import CACHE_KEYS, Binding

_sorted_json = json.JSONEncoder(sort_keys=True).encode


def bind_to_prefix(messages: list[Json], prefix: str, tools: str | None = None) -> None:
    """Record in each unbound message what came before it, given the digest of what came first."""
    done = 0
    for position, message in enumerate(messages):
        if needs_binding(message):
            prefix, done = extend_prefix(prefix, messages[done:position]), position
            binding: Binding = {"prefix": prefix}
            if tools is not None:
                binding["tools"] = tools
            message["provider_data"]["bound_to"] = binding


def digest(data: Any) -> str:
    """Return a short hash of JSON data, whatever its key order."""
    return _hash(_sorted_json(data))


def _hash(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).hexdigest()


def without_cache_marks(holder: Json) -> Json:
    """Cache marks move from turn to turn, and are no part of a signed prefix."""
    return {key: value for key, value in holder.items() if key not in CACHE_KEYS}


def tools_digest(written: Iterable[Json]) -> str:
    """Return the digest of a request's tools, which reasoning is bound to as well."""
    return digest([without_cache_marks(tool) for tool in written])


def extend_prefix(prefix: str, messages: Iterable[Json]) -> str:
    """Return the digest of a thread, given the digest of its start ("" for none)."""
    for message in messages:
        content = message.get("content") or ""
        if type(content) is list:
            content = "\0".join(
                part["text"] if part["type"] == "text" else digest(without_cache_marks(part))
                for part in content
            )
        fields = [prefix, message["role"], content, str(message.get("tool_call_id", ""))]
        for call in message.get("tool_calls") or ():
            body = call[call["type"]]
            fields += (call["id"], body["name"], str(body.get("arguments")))
        if "provider_data" in message:
            fields += map(digest, native_blocks(message))
        prefix = _hash("\1".join(fields))
    return prefix
