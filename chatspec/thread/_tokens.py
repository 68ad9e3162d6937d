"""Estimate tokens without a tokenizer, erring high."""

from __future__ import annotations

import string
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from chatspec._core.blocks import native_blocks
from chatspec._core.content import call_name, call_text, reasoning_of
from chatspec._core.json_data import Json, copy_json, encode
from chatspec._core.media import media_body
from chatspec._core.native import OPAQUE_KEYS
from chatspec._core.provider_data import data_of
from chatspec.tools import Tool
from chatspec.tools._toolbox import offered_by

_PER_MESSAGE, _PER_CALL, _PER_TOOL, _TOOLS_PREAMBLE = 8, 8, 4, 60
_MEDIA = {"image_url": 1600, "input_audio": 2000, "file": 3000}
_LOW_DETAIL_IMAGE = 100
_SIGNATURE_CHARS_IN_A_TOKEN = 4
_CHEAP = (string.ascii_lowercase + " ").encode()


class Overheads(NamedTuple):
    """The tokens that a provider adds to a request, beyond our estimate of what is in it."""

    request: int = 0
    tools: int = 0
    """Once, if there are any tools."""
    signatures_of: str | None = None
    """The provider's name, if it bills the reasoning that its signatures restore."""


NO_OVERHEADS = Overheads()


def text_tokens(text: str) -> int:
    """Words cost a token for every four letters; digits, symbols and capitals much more."""
    data = text.encode("utf-8", "replace")
    dense = len(data.translate(None, _CHEAP))
    wide = len(data) - len(text)  # The extra bytes of other scripts.
    return (len(text) * 26 + (dense - wide) * 60 + wide * 35) // 100


def thread_tokens(messages: Sequence[Json], overheads: Overheads) -> int:
    """Estimate packed messages."""
    tokens = sum(map(message_tokens, messages))
    if overheads.signatures_of is not None:
        tokens += sum(_signature_tokens(one, overheads.signatures_of) for one in messages)
    return tokens


def _signature_tokens(message: Json, provider: str) -> int:
    characters = 0
    for slot in data_of(message, provider).get("layout", ()):
        for key, value in slot.get("extra", {}).items():
            if key in OPAQUE_KEYS and isinstance(value, str):
                characters += len(value)
    return characters // _SIGNATURE_CHARS_IN_A_TOKEN


def message_tokens(message: Json) -> int:
    """Estimate one packed message."""
    content = message.get("content")
    if type(content) is str:
        total = _PER_MESSAGE + text_tokens(content)
    else:
        total = _PER_MESSAGE + sum(map(_part_tokens, content or ()))
    if len(message) == 2:
        return total
    if message["role"] != "assistant":
        return total + text_tokens(message.get("name") or "")
    for call in message.get("tool_calls") or ():
        total += _PER_CALL + text_tokens(call_name(call) + call_text(call))
    if len(message) > 3 or "tool_calls" not in message:
        others = [message.get(key) for key in ("name", "refusal", "function_call")]
        blocks = list(native_blocks(message))
        total += _data_tokens([others, blocks or reasoning_of(message)])
        total += _MEDIA["input_audio"] if message.get("audio") else 0
    return total


def _part_tokens(part: Json) -> int:
    kind = part["type"]
    if kind == "text":
        return text_tokens(part["text"]) + 1
    if kind == "image_url" and media_body(part).get("detail") == "low":
        return _LOW_DETAIL_IMAGE
    if kind == "file" and (media_body(part).get("file_data") or "").startswith("data:text/"):
        return len(part[kind]["file_data"]) // 3  # Text is read in full, so its length counts.
    return _MEDIA.get(kind) or _data_tokens(part)


def _data_tokens(value: Any, opaque: bool = False) -> int:
    """Count the strings in data of unknown shape. Base64 counts as no more than one image."""
    if isinstance(value, str):
        is_blob = len(value) > 200 and (opaque or value.startswith("data:")) and " " not in value
        return min(len(value) // 4, _MEDIA["image_url"]) if is_blob else text_tokens(value)
    if isinstance(value, dict):
        return sum(1 + _data_tokens(item, key in OPAQUE_KEYS) for key, item in value.items())
    return sum(map(_data_tokens, value)) if isinstance(value, list) else 0


def fixed_tokens(tools: Iterable[Any] | None, overheads: Overheads) -> int:
    """Estimate all but the messages. Providers restate tools more briefly than JSON."""
    definitions = [
        one if isinstance(one, (Mapping, Tool)) else Tool(one) for one in offered_by(tools)
    ]
    if not definitions:
        return overheads.request
    size = len(encode(copy_json(definitions)))
    preamble = _TOOLS_PREAMBLE + overheads.request + overheads.tools
    return preamble + _PER_TOOL * len(definitions) + size // 4
