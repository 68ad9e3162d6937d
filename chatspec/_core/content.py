"""Read the text, reasoning and calls of a validated message."""

from __future__ import annotations

from chatspec._core.json_data import MAX_DEPTH, Json, copy_json, decode
from chatspec._core.native import REASONING_KEYS, REASONING_LIST_KEY, reasoning_in
from chatspec._core.provider_data import native_blocks
from chatspec._core.shape import CALL_TEXT_KEY
from chatspec.errors import MessageError

SYSTEM_ROLES = ("system", "developer")


def opens_turn(message: Json) -> bool:
    """Tell whether a message is from the user and has something in it."""
    return message["role"] == "user" and message.get("content") != []


def parts_of(message: Json) -> list[Json]:
    """Return the content as a list of parts, whichever way it is written."""
    content = message.get("content")
    return [{"type": "text", "text": content}] if type(content) is str else content or []


def text_of(message: Json) -> str:
    """Return the message's text parts, joined."""
    content = message.get("content")
    if type(content) is str:
        return content
    return "".join([part["text"] for part in content or () if part["type"] == "text"])


def refusal_of(message: Json) -> str:
    """Return the message's refusal, or an empty string."""
    refusals = (part["refusal"] for part in parts_of(message) if part["type"] == "refusal")
    return message.get("refusal") or "".join(refusals)


def reasoning_of(message: Json) -> str:
    """Return the readable reasoning, from whichever place the provider put it."""
    for key in REASONING_KEYS:
        if isinstance(text := message.get(key), str) and text:
            return text
    details = message.get(REASONING_LIST_KEY)
    blocks = [
        *parts_of(message),
        *native_blocks(message),
        *(details if type(details) is list else ()),
    ]
    return "\n\n".join(filter(None, map(reasoning_in, blocks)))


def call_name(call: Json) -> str:
    """Return the name of the tool that a function or custom call is for."""
    name: str = call[call["type"]]["name"]
    return name


def call_text(call: Json) -> str:
    """Return a call's raw arguments, or a custom call's input."""
    text: str = call[call["type"]][CALL_TEXT_KEY[call["type"]]]
    return text


def parse_object(text: str) -> Json | None:
    """Return the JSON object that is all of `text`, or None if it is anything else."""
    try:
        value = decode(text)
        if type(value) is not dict or text[0] == "\ufeff":
            return None
        for item in value.values():
            if type(item) is not str:
                copy_json(item, MAX_DEPTH - 1)  # Refuses NaN and deep nesting.
    except MessageError:
        return None
    return value
