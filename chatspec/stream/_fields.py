"""Reading a chunk or an event in place.

A stream has a chunk for each token, so none is copied or validated whole. Each value is checked
where it is used, and whatever is kept is a string or a copy.
"""

from __future__ import annotations

from typing import Any, TypeVar

from chatspec._core.json_data import Json, copy_json, describe
from chatspec.errors import MessageError

T = TypeVar("T")

MAX_INDEX = 65_535


def fields_of(value: Any) -> Json:
    """View a dict or an SDK object as a dict, far more cheaply than by dumping it. Read only."""
    if type(value) is dict:
        return value
    try:
        fields: Json = value.__dict__
        extra: Json | None = value.__pydantic_extra__
    except AttributeError:  # It is no Pydantic model.
        fields, extra = copy_json(value), None
        if not isinstance(fields, dict):
            raise MessageError(f"expected an object; got {describe(fields)}.") from None
    return fields | extra if extra else fields


def expect(value: object, kind: type[T], key: str) -> T:
    """Return the value of a key, having checked its type."""
    if not isinstance(value, kind):
        raise MessageError(f"expected {kind.__name__}; got {describe(value)}.", key)
    return value


def checked_index(index: object) -> int:
    """Return an index from a chunk, if it is one that a real reply could have."""
    if type(index) is not int or abs(index) > MAX_INDEX:
        raise MessageError(f"expected an integer up to {MAX_INDEX:,}.", "index")
    return index
