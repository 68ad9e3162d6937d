"""Estimate tokens without a tokenizer, erring high."""

from __future__ import annotations

import string
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from chatspec._core.blocks import native_blocks
from chatspec._core.chat import ChatMessage, ChatPart
from chatspec._core.content import call_name, call_text, reasoning_of
from chatspec._core.json_data import copy_json, encode
from chatspec._core.media import media_body
from chatspec._core.native import OPAQUE_KEYS, REASONING_KEYS, REASONING_LIST_KEY
from chatspec._core.provider_data import data_of
from chatspec.tools import Tool
from chatspec.tools._toolbox import offered_by

_PER_MESSAGE = 8
_PER_CALL = 8
_PER_TOOL = 4
_TOOLS_PREAMBLE = 60
_MEDIA = {"image_url": 1600, "input_audio": 2000, "file": 3000}
_LOW_DETAIL_IMAGE = 100
_SIGNATURE_CHARS_IN_A_TOKEN = 4
_SHORTEST_BASE64 = 200
_KEYS_WITH_REASONING = frozenset(("provider_data", REASONING_LIST_KEY, *REASONING_KEYS))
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
    wide = len(data) - len(text)  # The extra bytes of other scripts.
    dense = len(data.translate(None, _CHEAP)) - wide  # The characters that are not in plain words.
    hundredths = len(text) * 26 + dense * 60 + wide * 35
    return hundredths // 100


def thread_tokens(messages: Sequence[ChatMessage], overheads: Overheads) -> int:
    """Estimate packed messages."""
    tokens = sum(map(_message_tokens, messages))
    if overheads.signatures_of is not None:
        for message in messages:
            tokens += _signature_tokens(message, overheads.signatures_of)
    return tokens


def _signature_tokens(message: ChatMessage, provider: str) -> int:
    characters = 0
    for slot in data_of(message, provider).get("layout", ()):
        for key, value in slot.get("extra", {}).items():
            if key in OPAQUE_KEYS and isinstance(value, str):
                characters += len(value)
    return characters // _SIGNATURE_CHARS_IN_A_TOKEN


def _message_tokens(message: ChatMessage) -> int:
    tokens = _PER_MESSAGE
    content = message.get("content")
    if isinstance(content, str):
        tokens += text_tokens(content)
    elif content:
        tokens += sum(map(_part_tokens, content))
    if "name" in message:
        tokens += text_tokens(message["name"] or "")
    if message["role"] != "assistant":
        return tokens
    for call in message.get("tool_calls") or ():
        tokens += _PER_CALL + text_tokens(call_name(call) + call_text(call))
    if "refusal" in message or "function_call" in message:
        tokens += _data_tokens(message.get("refusal")) + _data_tokens(message.get("function_call"))
    if message.get("audio"):
        tokens += _MEDIA["input_audio"]
    if not _KEYS_WITH_REASONING.isdisjoint(message):
        # A server may give the same reasoning in several places, and it is sent once.
        tokens += _data_tokens(list(native_blocks(message)) or reasoning_of(message))
    return tokens


def _part_tokens(part: ChatPart) -> int:
    kind = part["type"]
    if kind == "text":
        return text_tokens(part["text"]) + 1
    if kind not in _MEDIA:
        return _data_tokens(part)
    body = media_body(part)
    if kind == "image_url" and body.get("detail") == "low":
        return _LOW_DETAIL_IMAGE
    file_data = body.get("file_data") or ""
    if kind == "file" and file_data.startswith("data:text/"):
        return len(file_data) // 3  # Text is read in full, so its length counts.
    return _MEDIA[kind]


def _data_tokens(value: object, is_opaque: bool = False) -> int:
    """Count the strings in data of unknown shape. Base64 counts as no more than one image."""
    if isinstance(value, str):
        may_be_base64 = is_opaque or value.startswith("data:")
        if may_be_base64 and len(value) > _SHORTEST_BASE64 and " " not in value:
            return min(len(value) // 4, _MEDIA["image_url"])
        return text_tokens(value)
    if isinstance(value, dict):
        return sum(1 + _data_tokens(item, key in OPAQUE_KEYS) for key, item in value.items())
    if isinstance(value, list):
        return sum(map(_data_tokens, value))
    return 0


def fixed_tokens(tools: Iterable[object] | None, overheads: Overheads) -> int:
    """Estimate all but the messages. Providers restate tools more briefly than JSON."""
    if tools is None:
        return overheads.request
    definitions = [
        one if isinstance(one, (Mapping, Tool)) else Tool(one) for one in offered_by(tools)
    ]
    if not definitions:
        return overheads.request
    size = len(encode(copy_json(definitions)))
    preamble = _TOOLS_PREAMBLE + overheads.request + overheads.tools
    return preamble + _PER_TOOL * len(definitions) + size // 4
