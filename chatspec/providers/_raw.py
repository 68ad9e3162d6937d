"""Data from a provider or its SDK, which nobody has validated.

Readers index such data as if it were sound, inside `with at(...)`. That turns whatever goes wrong
into a `MessageError` with a path, so sound data pays for no checks. What a reader builds from it is
validated afterwards, as any message is.
"""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from keyword import iskeyword
from typing import Any

from pydantic_core import to_jsonable_python

from chatspec._core.json_data import Json, NoJSONForm, copy_json, describe, dump_sdk
from chatspec.errors import ChatSpecError, LocatedError, MessageError

_BAD_VALUES = (TypeError, AttributeError, IndexError, ValueError, OverflowError)
_NEVER_NULL = frozenset(("status", "created_by", "caller", "async_", "text", "citations"))
"""The keys that an SDK dumps as null, and that its API takes only with a value."""


class at:  # Reads as `with at("messages", 3):`.
    """Gives a place to any fault in the data that is read within."""

    def __init__(self, *steps: str | int) -> None:
        self._steps = steps

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            return
        if isinstance(error, LocatedError):
            error.under(*self._steps)
        elif isinstance(error, KeyError):
            raise MessageError(f"the key {error} is missing.", *self._steps) from error
        elif isinstance(error, _BAD_VALUES) and not isinstance(error, ChatSpecError):
            raise MessageError(f"a value has the wrong type ({error}).", *self._steps) from error


def plain(value: object) -> Json:
    """Return a dict or an SDK object as JSON data that the caller owns."""
    try:
        if hasattr(value, "model_dump"):
            data = dump_sdk(value, keep_nulls=True)
        else:
            data = copy_json(value)
    except NoJSONForm as error:
        if not isinstance(error.value, datetime):  # As an SDK's model_dump() leaves them.
            raise
        data = copy_json(to_jsonable_python(value))
    if not isinstance(data, dict):
        raise MessageError(f"expected an object; got {describe(data)}.")
    return data


def listed(holder: Json, key: str) -> list[Any]:
    """Return a list that must be there."""
    value = holder.get(key)
    if isinstance(value, list):
        return value
    reason = f"expected a list; got {describe(value)}."
    if holder.get("error"):
        reason += f" The server said: {holder['error']}"
    raise MessageError(reason, key)


def without_nulls(data: Mapping[str, object]) -> Json:
    """Return the keys that have a value."""
    return {key: value for key, value in data.items() if value is not None}


def other_keys(data: Mapping[str, object], *taken: str) -> Json:
    """Return the keys that have a value and are not `taken`."""
    return {key: value for key, value in data.items() if key not in taken and value is not None}


def only_keys(data: Mapping[str, object], *wanted: str) -> Json:
    """Return those of the `wanted` keys that have a value."""
    return {key: data[key] for key in wanted if data.get(key) is not None}


def undumped(block: Json) -> Json:
    """Undo what an SDK's `model_dump()` adds to a block, which its own API would refuse."""
    cleaned = {}
    for key, value in block.items():
        if value is None and key in _NEVER_NULL:
            continue
        if key.endswith("_") and iskeyword(key[:-1]):  # As `async_` and `from_` are.
            key = key[:-1]
        cleaned[key] = value
    tools = cleaned.get("tools")
    if isinstance(tools, list):
        cleaned["tools"] = [undumped(tool) if isinstance(tool, dict) else tool for tool in tools]
    return cleaned
