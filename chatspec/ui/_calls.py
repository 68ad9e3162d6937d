"""What a page is shown of calls and results. It knows a call by its key, since ids repeat."""

from __future__ import annotations

from typing import Any

from chatspec._core.content import call_text, parse_object
from chatspec._core.json_data import Json

TOOL_FAILED = "The tool did not succeed."
"""The error's own text is for the model. It may have come from an exception."""


def input_of(call: Json) -> Any:
    """Return a call's arguments as data, or as text if they are not an object."""
    return output_of(call_text(call) or "{}")


def output_of(text: str) -> Any:
    """Return the object or list that a tool's text stands for, or else the text."""
    if text.startswith("["):
        wrapped = parse_object(f'{{"items":{text}}}')
        return wrapped["items"] if wrapped is not None and len(wrapped) == 1 else text
    parsed = parse_object(text)
    return text if parsed is None else parsed
