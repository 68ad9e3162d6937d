"""A call's JSON arguments, as its function will really get them."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum
from typing import Any

_MISSING = object()


def coerced(given: Any, validated: Any) -> Any:
    """Validation reads `"true"` as True. Whoever judges a call must see True as well."""
    if isinstance(given, dict):
        return {key: coerced(value, _member(validated, key)) for key, value in given.items()}
    if isinstance(given, list):
        if isinstance(validated, (list, tuple)) and len(validated) == len(given):
            return list(map(coerced, given, validated))
        return given
    if isinstance(validated, Enum):
        validated = validated.value
    is_changed = type(validated) in (bool, int, float) and type(validated) is not type(given)
    is_only_widened = type(given) is int and type(validated) is float
    return validated if is_changed and given is not None and not is_only_widened else given


def _member(holder: Any, key: str) -> Any:
    if isinstance(holder, Mapping):
        return holder.get(key, _MISSING)
    return getattr(holder, key, _MISSING)
