"""Bind signed reasoning to the Chat messages before it, for when its request is not known.

A provider signs reasoning together with all that came before it, and refuses it after anything
else. So a reply records a digest of its prefix, and a writer compares that with the prefix now.

- Stored threads hold these digests, so what goes into them must never change.
- The digest of a thread is a chain: each message is hashed with the digest before it. A caller
  that keeps a digest therefore never hashes a message twice.
- A digest ignores what may change without harm: cache marks, key order, and whether one text is a
  string or a part.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from hashlib import blake2b

from chatspec._core.blocks import native_blocks, needs_binding
from chatspec._core.chat import ChatMessage, ChatPart
from chatspec._core.provider_data import CACHE_KEYS, Binding

_sorted_json = json.JSONEncoder(sort_keys=True).encode


def bind_to_prefix(messages: list[ChatMessage], prefix: str, tools: str | None = None) -> None:
    """Record in each unbound message what came before it, given the digest of what came first."""
    hashed = 0
    for position, message in enumerate(messages):
        if not needs_binding(message):
            continue
        prefix = extend_prefix(prefix, messages[hashed:position])
        hashed = position
        binding: Binding = {"prefix": prefix}
        if tools is not None:
            binding["tools"] = tools
        message["provider_data"]["bound_to"] = binding


def extend_prefix(prefix: str, messages: Iterable[ChatMessage]) -> str:
    """Return the digest of a thread, given the digest of its start ("" for none)."""
    for message in messages:
        content = message.get("content") or ""
        if not isinstance(content, str):
            content = "\0".join(map(_text_or_digest, content))
        fields = [prefix, message["role"], content, str(message.get("tool_call_id", ""))]
        for call in message.get("tool_calls") or ():
            body = call[call["type"]]
            fields += (call["id"], body["name"], str(body.get("arguments")))
        if "provider_data" in message:
            fields += map(_digest, native_blocks(message))
        prefix = _hash("\1".join(fields))
    return prefix


def block_digest(block: Mapping[str, object]) -> str:
    """Return the digest of a part or block, whatever its cache mark."""
    return _digest(_without_cache_marks(block))


def tools_digest(written: Iterable[Mapping[str, object]]) -> str:
    """Return the digest of a request's tools, which reasoning is bound to as well."""
    return _digest([_without_cache_marks(tool) for tool in written])


def _text_or_digest(part: ChatPart) -> str:
    return part["text"] if part["type"] == "text" else block_digest(part)


def _without_cache_marks(holder: Mapping[str, object]) -> Mapping[str, object]:
    return {key: value for key, value in holder.items() if key not in CACHE_KEYS}


def _digest(data: object) -> str:
    return _hash(_sorted_json(data))


def _hash(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).hexdigest()
