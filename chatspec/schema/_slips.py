"""Read the slips in a model's JSON that can mean only one thing. Nothing is guessed."""

from __future__ import annotations

import json
from typing import Any

from chatspec._core.content import parse_object
from chatspec._core.json_data import Json, copy_json, encode
from chatspec.schema._nulls import branches_of, item_schema, property_schema
from chatspec.schema._walk import types_of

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
        mended = copy_json(_unquoted(value, [schema], schema))
    except (ValueError, RecursionError):
        return text
    # Text that needs nothing keeps its spelling, since a float would round a long decimal.
    return text if mended == parse_object(text) else encode(mended).decode()


def _read(text: str) -> Any:
    try:
        return copy_json(json.loads(text, strict=False))
    except (ValueError, RecursionError):
        return _UNREADABLE


def _unquoted(value: Any, schemas: list[Any], root: Json) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        branches = branches_of(schemas, root)
        may_be_text = any("string" in (types_of(branch) or ["string"]) for branch in branches)
        inner = _read(value) if branches and not may_be_text else _UNREADABLE
        value = value if inner is _UNREADABLE else inner
    if isinstance(value, dict):
        objects = _branches_for("object", schemas, root)
        return {
            key: _unquoted(item, [property_schema(one, key) for one in objects], root)
            for key, item in value.items()
        }
    if isinstance(value, list):
        arrays = _branches_for("array", schemas, root)
        return [
            _unquoted(item, [item_schema(one, index) for one in arrays], root)
            for index, item in enumerate(value)
        ]
    return value


def _branches_for(kind: str, schemas: list[Any], root: Json) -> list[Json]:
    return [one for one in branches_of(schemas, root) if kind in (types_of(one) or [kind])]
