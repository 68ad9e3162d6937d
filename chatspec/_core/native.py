"""All that the layers under `providers` know about the providers' own data, in neutral terms.

A stored message is read without loading its provider, so these few facts cannot live with it.
"""

from __future__ import annotations

from typing import NamedTuple

from chatspec._core.chat import ChatPart
from chatspec._core.json_data import Json

REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_text", "thinking")
"""Where Chat servers put a reply's reasoning, as text."""
REASONING_LIST_KEY = "reasoning_details"
"""Where some put it as a list of blocks."""
OPAQUE_KEYS = frozenset(
    (
        "signature",
        "thoughtSignature",
        "encrypted_content",
        "redactedContent",
        "data",
        "result",
        "bytes",
    )
)
"""Keys under which a long string is a signature or media, and not words."""
STREAM_LABELS = frozenset(("channel", "signature", "thought_signature"))
"""Keys whose value a stream repeats or replaces, and never continues."""
FINISHED = frozenset(
    ("stop", "tool_calls", "function_call", "tool_use", "end_turn", "eos", "eos_token")
)
"""The finish reasons of Chat servers that mean a whole reply."""
OUT_OF_TOKENS = frozenset(("length", "model_length"))
PREFIX_BOUND_TYPES = ("thinking", "redacted_thinking")
"""The types of block that are valid only after the very prefix that they were written for."""

_REPLY_KEYS = {
    "stop_reason": "anthropic",
    "candidates": "gemini",
    "stopReason": "bedrock",
    "output": "responses",
}


def reasoning_in(block: object) -> str:
    """Return the readable reasoning in a part or native block, or an empty string."""
    if not isinstance(block, dict):
        return ""
    kind = block.get("type")
    if kind == "thinking":
        return _join(block.get("thinking"), "")
    if kind == "reasoning":
        return _join(block.get("content"), "") or _join(block.get("summary"), "\n\n")
    if is_reasoning_fragment(block) or block.get("thought"):
        return _join(block.get("text") or block.get("summary"), "")
    if isinstance(block.get("reasoningContent"), dict):
        return _join(block["reasoningContent"].get("reasoningText"), "")
    return ""


def _join(value: object, separator: str) -> str:
    pieces = value if type(value) is list else [value]
    texts = (piece.get("text") if isinstance(piece, dict) else piece for piece in pieces)
    return separator.join(text for text in texts if isinstance(text, str))


def is_reasoning_part(part: Json | ChatPart) -> bool:
    """Tell a content part that holds reasoning."""
    return part.get("type") == "thinking"


def reasoning_part(text: str, signature: str) -> Json:
    """Return the content part for reasoning that was streamed as parts, and signed."""
    thought = [{"type": "text", "text": text}]
    return {"type": "thinking", "thinking": thought, "signature": signature}


def is_reasoning_fragment(block: Json) -> bool:
    """Tell an item of the reasoning list that a stream sends in pieces."""
    return block.get("type") in ("reasoning.text", "reasoning.summary")


def needs_its_prefix(block: Json) -> bool:
    """Tell a block that is valid only after the very prefix that it was written for."""
    return block.get("type") in PREFIX_BOUND_TYPES


def earlier_block_id(block: Json) -> object:
    """Return the id of the block that this one answers, or None."""
    return block.get("tool_use_id")


def is_compaction(block: Json) -> bool:
    """Tell a provider's own summary of all that came before it."""
    return block.get("type") == "compaction"


def reader_of_reply(data: Json) -> str | None:
    """Return the module in `chatspec.providers` that reads a reply, unless it is Chat's."""
    if "role" in data and data.get("type") != "message":  # Anthropic's reply has a role too.
        return None
    return next((name for key, name in _REPLY_KEYS.items() if key in data), None)


def is_other_apis_event(chunk: Json) -> bool:
    """Tell an event that only a provider's own `to_chunks` can read."""
    if "choices" in chunk or "error" in chunk:
        return False
    is_typed_event = "type" in chunk and chunk["type"] != "ping"  # Chat servers send pings too.
    return is_typed_event or "candidates" in chunk


def extras_of_chunk(key: str, value: object) -> Json:
    """Return the `usage` and `error` that a server tucks under a key of its own."""
    if key != "x_groq" or not isinstance(value, dict):
        return {}
    return {name: value[name] for name in ("usage", "error") if value.get(name)}


class FileLink(NamedTuple):
    """Where a file is, and its name if it was given."""

    url: str
    name: str | None


def file_link_in(part: ChatPart) -> FileLink | None:
    """Return the link in a Chat server's own kind of file part."""
    url, name = part.get("document_url"), part.get("document_name")
    if part["type"] != "document_url" or not isinstance(url, str):
        return None
    return FileLink(url, name if isinstance(name, str) else None)
