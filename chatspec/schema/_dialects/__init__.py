"""Restate a JSON Schema in the subset that a provider takes.

The given schema is never changed. A constraint that the dialect cannot state moves to the
description, where the model still reads it. What cannot be said either way raises `SchemaError`.
"""

from __future__ import annotations

from chatspec._core.json_data import Json, copy_json
from chatspec.errors import SchemaError
from chatspec.schema._dialects.limits import SizeLimitedRestater, limit_recursion
from chatspec.schema._dialects.restate import Restater
from chatspec.schema._dialects.root import ObjectRoot, has_object_root
from chatspec.schema._dialects.rules import CHAT_STRICT, Dialect
from chatspec.schema._mend import require_wrapper

__all__ = ["CHAT_STRICT", "Dialect", "to_dialect"]


def to_dialect(schema: Json, dialect: Dialect | None, label: str) -> Json:
    """Return a fresh schema in a dialect, or with None, just one that has an object at its root."""
    require_wrapper(schema, label)
    if dialect is not None:
        restater = SizeLimitedRestater if dialect.limits_size else Restater
        schema = restater(schema, label, dialect).run()
        limit_recursion(schema, dialect, label)
    elif not has_object_root(schema):
        schema = ObjectRoot(schema, label).run()
    try:
        copy: Json = copy_json(schema)
    except ValueError as error:
        raise SchemaError(f"{label}: {error}") from None
    return copy
