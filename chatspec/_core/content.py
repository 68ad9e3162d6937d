"""The text, reasoning and calls of a validated message."""

from __future__ import annotations

from chatspec._core.blocks import native_blocks
from chatspec._core.chat import ChatCall, ChatMessage, ChatPart
from chatspec._core.json_data import MAX_DEPTH, Json, copy_json, decode
from chatspec._core.native import REASONING_KEYS, REASONING_LIST_KEY, reasoning_in
from chatspec._core.provider_data import data_of
from chatspec.errors import MessageError

SYSTEM_ROLES = ("system", "developer")
SAID_BESIDE_CONTENT = ("refusal", "audio", "function_call", "images")
"""The keys by which a reply with no content or calls may still say something."""


def opens_turn(message: ChatMessage) -> bool:
    """Tell whether a message is from the user and has something in it."""
    return message["role"] == "user" and message.get("content") != []


def parts_of(message: ChatMessage) -> list[ChatPart]:
    """Return the content as a list of parts, whichever way it is written."""
    content = message.get("content")
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return content or []


def calls_of(message: ChatMessage) -> list[ChatCall]:
    """Return the message's calls, if it has any."""
    return message.get("tool_calls") or []


def text_of(message: ChatMessage) -> str:
    """Return the message's text parts, joined."""
    content = message.get("content")
    if isinstance(content, str):
        return content
    return "".join([part["text"] for part in content or () if part["type"] == "text"])


def refusal_of(message: ChatMessage) -> str:
    """Return the message's refusal, or an empty string."""
    refusals = (part["refusal"] for part in parts_of(message) if part["type"] == "refusal")
    return message.get("refusal") or "".join(refusals)


def reasoning_of(message: ChatMessage) -> str:
    """Return the readable reasoning, from whichever place the provider put it."""
    for key in REASONING_KEYS:
        text = message.get(key)
        if text and isinstance(text, str):
            return text
    blocks: list[object] = [*parts_of(message), *native_blocks(message)]
    details = message.get(REASONING_LIST_KEY)
    if isinstance(details, list):
        blocks += details
    return "\n\n".join(filter(None, map(reasoning_in, blocks)))


def call_name(call: ChatCall) -> str:
    """Return the name of the tool that a function or custom call is for."""
    return call[call["type"]]["name"]


def call_text(call: ChatCall) -> str:
    """Return a call's raw arguments, or a custom call's input."""
    if call["type"] == "custom":
        return call["custom"]["input"]
    return call["function"]["arguments"]


def result_for(
    call: ChatCall, content: str | list[ChatPart], *, is_error: bool = False
) -> ChatMessage:
    """Return the tool message for a call. A provider's own kind of call must hear of a failure."""
    result: ChatMessage = {"role": "tool", "tool_call_id": call["id"], "content": content}
    if is_error and "item_type" in data_of(call):
        result["provider_data"] = {"is_error": True}
    return result


def parse_object(text: str) -> Json | None:
    """Return the JSON object that is all of `text`, or None if it is anything else."""
    try:
        value = decode(text)
        if type(value) is not dict or text[0] == "\ufeff":  # `decode` takes a BOM; servers do not.
            return None
        for item in value.values():
            if type(item) is not str:
                copy_json(item, MAX_DEPTH - 1)  # Refuses NaN and deep nesting.
    except MessageError:
        return None
    return value
