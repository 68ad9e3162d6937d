"""Pydantic's schemas for simple annotations, remembered: asking it is most of a conversion's cost.

An annotation is simple if it is made of the standard library's types, enums and constraints. Its
schema then needs no definitions, and is the same wherever it is used.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from enum import Enum
from typing import Annotated, Any, get_args, get_origin

from pydantic import TypeAdapter

from chatspec._core.json_data import Json, copy_of
from chatspec.errors import SchemaError
from chatspec.schema._annotations import UNIONS
from chatspec.schema._generator import FIXED_MODULES, Generator, Tidy
from chatspec.schema._walk import Place

_MOST_ENTRIES = 1024
_memo: dict[object, Json] = {}


def remembered_schema(annotation: Any) -> Json | None:
    """Return a fresh schema of a simple annotation, or None for any other."""
    key = _key_of(annotation)
    if key is None:
        return None
    schema = _memo.get(key)
    if schema is None:
        try:
            raw = TypeAdapter(annotation).json_schema(schema_generator=Generator)
            schema = _InlineEnums(raw, "").run()
        except Exception:
            return None  # The general path reports it, with the parameter's name.
        if len(_memo) >= _MOST_ENTRIES:
            _memo.clear()
        _memo[key] = schema
    return copy_of(schema)


class _InlineEnums(Tidy):
    """Makes a schema that needs no definitions, and so can be composed with others."""

    def enter(self, node: Json, place: Place) -> Json:
        if "$ref" in node:
            node = self.inline(node)
            if "enum" not in node:
                raise SchemaError("only a schema without definitions can be composed.")
        return super().enter(node, place)


def _key_of(hint: object) -> object:
    """Key a simple annotation, or return None. Its own `==` ignores order in Literal and Union."""
    origin = get_origin(hint)
    if origin is not None:
        is_simple = origin is Annotated or origin in UNIONS or origin.__module__ in FIXED_MODULES
        return _composite_key(origin, get_args(hint)) if is_simple else None
    if isinstance(hint, type):
        is_fixed = hint.__module__ in FIXED_MODULES and not hasattr(hint, "__pydantic_fields__")
        return hint if is_fixed or issubclass(hint, Enum) else None
    if hint is None or hint is Ellipsis or type(hint) in (str, int, float, bool):
        return type(hint), repr(hint)
    if type(hint).__module__ == "annotated_types" and dataclasses.is_dataclass(hint):
        values = (getattr(hint, field.name) for field in dataclasses.fields(hint))
        return _composite_key(type(hint), values)
    return hint if hint is Any else None


def _composite_key(head: object, members: Iterable[object]) -> object:
    key = (head, *map(_key_of, members))
    return None if None in key else key
