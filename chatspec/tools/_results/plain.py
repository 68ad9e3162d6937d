"""Values that need no walk: those that Pydantic can be trusted with, and those shown as text."""

from __future__ import annotations

import dataclasses
import marshal
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache, partial
from itertools import chain
from typing import Any
from uuid import UUID

from pydantic_core import to_jsonable_python

from chatspec.schema._class_docs import constructor_names

JSON_SCALARS = frozenset((str, int, float, bool, type(None)))
SAFE_SCALARS = frozenset((date, timedelta, Decimal, UUID, bytes))
ZONED_SCALARS = frozenset((datetime, time))  # These can fail, by their time zone.
SEQUENCES = (list, tuple, set, frozenset)
_SCALARS = JSON_SCALARS | SAFE_SCALARS | ZONED_SCALARS

dump = partial(to_jsonable_python, bytes_mode="base64")


def is_builtin_data(value: Any) -> bool:
    """Tell whether a value is built-in types throughout, far faster than a walk could."""
    try:
        marshal.dumps(value)
    except Exception:
        return False
    return True


def is_flat_data(value: object) -> bool:
    """Tell whether a value is a record of scalars, or a list of them."""
    records: list[Any] = value if type(value) is list else [value]
    kinds = set(map(type, records))
    if kinds == {dict}:
        keys = chain.from_iterable(records)
        if not _SCALARS.issuperset(map(type, keys)):
            return False
    elif all(map(_has_fields_in_dict, kinds)):
        records = list(map(vars, records))
    else:
        return False
    cells = chain.from_iterable(map(dict.values, records))
    return _SCALARS.issuperset(map(type, cells))


@lru_cache(maxsize=512)
def _has_fields_in_dict(kind: type) -> bool:
    """Tell a dataclass or a model whose `__dict__` is all that will be written of it."""
    if hasattr(kind, "__mapper__") or not kind.__dictoffset__:
        return False
    decorators = getattr(kind, "__pydantic_decorators__", None)
    if decorators:
        allows_extras = getattr(kind, "model_config", {}).get("extra") == "allow"
        return not (decorators.computed_fields or allows_extras)
    return dataclasses.is_dataclass(kind) and not hasattr(kind, "__slots__")


def is_missing(value: object) -> bool:
    """Know NaT by being unequal to itself, and NA by being the answer to any comparison."""
    with suppress(Exception):
        differs = value != value
        return differs is value or (differs is True and isinstance(value, (date, timedelta)))
    return False


def is_ordered_value(value: object) -> bool:
    """Tell a period, an interval or an id from a handle, which has no order."""
    kind = type(value)
    if any(getattr(kind, name) is getattr(object, name) for name in ("__str__", "__lt__")):
        return False
    return not any(hasattr(value, name) for name in constructor_names(kind))


def own_text(value: object) -> str:
    """Return an object's own text, unless that could quote another object."""
    slots = [name for base in type(value).__mro__ for name in vars(base).get("__slots__", ())]
    held = [getattr(value, name, None) for name in (*slots, "args")]
    held += getattr(value, "__dict__", {}).values()
    if callable(value) or not is_builtin_data(held):
        return placeholder(value)
    text = str(value)
    return placeholder(value) if text == object.__repr__(value) else text


def placeholder(value: object) -> str:
    """Return what stands for a value that cannot or may not be shown."""
    return f"<{type(value).__name__}>"
