"""Read the slips in a model's JSON that can mean only one thing. Nothing is guessed."""

from __future__ import annotations

import json

from chatspec._core.content import parse_object
from chatspec._core.json_data import Json, copy_json, encode
from chatspec.schema._expected import Expected

_UNREADABLE = object()


def read_object(text: str) -> Json | None:
    """Like `parse_object`, but text may be blank, `null`, encoded twice, or break a line."""
    whole = parse_object(text)
    if whole is not None:
        return whole
    value = _read(text) if text.strip() else None
    if isinstance(value, str):
        value = _read(value)
    if value is None:
        return {}
    return value if isinstance(value, dict) else None


def without_slips(text: str, schema: Json) -> str:
    """Return text with those slips undone, and with no JSON in a string where none may be."""
    value = read_object(text)
    if value is None:
        return text
    try:
        mended = copy_json(_unquoted(value, Expected([schema], schema)))
    except (ValueError, RecursionError):
        return text
    # Text that needs nothing keeps its spelling, since a float would round a long decimal.
    return text if mended == parse_object(text) else encode(mended).decode()


def _read(text: str) -> object:
    try:
        return copy_json(json.loads(text, strict=False))
    except (ValueError, RecursionError):
        return _UNREADABLE


def _unquoted(value: object, expected: Expected) -> object:
    """Read the objects and lists that were sent as strings, where no string may be."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        may_be_text = not expected.branches or expected.narrowed_to("string").branches
        inner = _UNREADABLE if may_be_text else _read(value)
        if inner is not _UNREADABLE:
            value = inner
    if isinstance(value, dict):
        objects = expected.narrowed_to("object")
        return {key: _unquoted(item, objects.at_key(key)) for key, item in value.items()}
    if isinstance(value, list):
        arrays = expected.narrowed_to("array")
        return [_unquoted(item, arrays.at_index(index)) for index, item in enumerate(value)]
    return value
