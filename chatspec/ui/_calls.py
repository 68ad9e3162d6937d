"""What a page is shown of a call's arguments and of its result."""

from __future__ import annotations

from chatspec._core.chat import ChatCall
from chatspec._core.content import call_text, parse_object
from chatspec._core.json_data import decode_at
from chatspec.errors import MessageError

TOOL_FAILED = "The tool did not succeed."
"""The error's own text is for the model. It may have come from an exception."""


def input_of(call: ChatCall) -> object:
    """Return a call's arguments as data, or as text if they are no JSON object or list."""
    return output_of(call_text(call) or "{}")


def output_of(text: str) -> object:
    """Return the object or list that a tool's text stands for, or else the text."""
    if text.startswith("["):
        return _list_or_text(text)
    parsed = parse_object(text)
    return text if parsed is None else parsed


def _list_or_text(text: str) -> object:
    try:
        return decode_at(text)
    except MessageError:
        return text
