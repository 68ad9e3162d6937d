"""The pieces of a Chat request that every reader builds: parts, tools, choices and formats."""

from __future__ import annotations

from typing_extensions import Required

from chatspec._core.chat import ChatMessage, ChatPart, MediaBody
from chatspec._core.json_data import Json
from chatspec._core.media import AUDIO_FORMATS, data_url
from chatspec._core.packing import pack
from chatspec._core.provider_data import Tagged, attach
from chatspec.providers._raw import only_keys, other_keys

_BARE_TEXT_KEYS = frozenset(("type", "text"))
_FUNCTION_KEYS = ("name", "description", "strict")


class ChatOption(Tagged, total=False):
    """A tool, a tool choice or a response format. The key that its `type` names holds its body."""

    type: Required[str]
    function: Json
    custom: Json
    allowed_tools: Json
    json_schema: Json


def text_part(text: str) -> ChatPart:
    """Return the Chat part for some text."""
    return {"type": "text", "text": text}


def image_link(url: str) -> ChatPart:
    """Return the Chat part for an image at a URL."""
    return {"type": "image_url", "image_url": {"url": url}}


def file_link(url: str) -> ChatPart:
    """Return the Chat part for a document at a URL."""
    return {"type": "file", "file": {"file_data": url}}


def inline_part(media_type: str, data: str, filename: str | None = None) -> ChatPart:
    """Return the Chat part for base64 data of any type."""
    if media_type.startswith("image/"):
        return image_link(data_url(media_type, data))
    if media_type in AUDIO_FORMATS:
        audio: MediaBody = {"data": data, "format": AUDIO_FORMATS[media_type]}
        return {"type": "input_audio", "input_audio": audio}
    file: MediaBody = {"file_data": data_url(media_type, data)}
    if filename is not None:
        file["filename"] = filename
    return {"type": "file", "file": file}


def native_part(provider: str, block: Json) -> ChatPart:
    """Wrap a part that only one provider understands."""
    return {"type": "native", "provider_data": {"provider": provider, "block": block}}


def simplest(parts: list[ChatPart]) -> str | list[ChatPart]:
    """Write content that is one bare text, or nothing, as a string."""
    if not parts:
        return ""
    first = parts[0]
    if len(parts) == 1 and first["type"] == "text" and first.keys() == _BARE_TEXT_KEYS:
        return first["text"]
    return parts


def tool_message(call_id: str, content: str | list[ChatPart]) -> ChatMessage:
    """Return the Chat message for a call's result."""
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def native(provider: str, block: Json) -> ChatOption:
    """Wrap a tool or choice that only one provider understands."""
    return {"type": "native", "provider_data": {"provider": provider, "block": block}}


def function_tool(provider: str, tool: Json, schema: Json | None, *taken: str) -> ChatOption:
    """Return a native function tool in Chat's form. `taken` are keys that need no storing."""
    function = only_keys(tool, *_FUNCTION_KEYS)
    if schema is not None:
        function["parameters"] = schema
    read: ChatOption = {"type": "function", "function": function}
    extra = other_keys(tool, *_FUNCTION_KEYS, *taken)
    return attach(read, provider, {"extra": extra, "own": True})


def named_choice(name: str, kind: str = "function") -> ChatOption:
    """Return the Chat choice that forces one tool."""
    if kind == "custom":
        return {"type": "custom", "custom": {"name": name}}
    return {"type": "function", "function": {"name": name}}


def limited_choice(mode: str, tools: list[ChatOption]) -> ChatOption:
    """Return the Chat choice that allows only some tools, each given as a named choice."""
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": tools}}


def schema_format(provider: str, body: Json) -> ChatOption:
    """Return a native output schema as Chat's `response_format`."""
    read: ChatOption = {"type": "json_schema", "json_schema": {"name": "response", **body}}
    return attach(read, provider, {"own": True})


def keywords(messages: list[ChatMessage], **options: object) -> Json:
    """Return the result of `from_request`: validated messages, and the options that were set."""
    given = {key: value for key, value in options.items() if value is not None and value != []}
    return {"messages": pack(messages), **given}
