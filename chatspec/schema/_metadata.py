"""What surrounds a parameter's type: quotes, qualifiers, `Annotated`, `Field` and `Injected`."""

from __future__ import annotations

import dataclasses
import re
import typing
from typing import Annotated, Any, ForwardRef, TypeAlias, TypeVar, get_args, get_origin

import typing_extensions
from pydantic_core import PydanticUndefined

from chatspec.errors import SchemaError
from chatspec.schema._call_info import CallInfo
from chatspec.schema._scope import Scope
from chatspec.schema._signature import Parameter


class _InjectedMark:
    def __repr__(self) -> str:
        return "chatspec.Injected"

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return handler(source)

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        """Reached only in a Pydantic model's field, which must not be shown to the model either."""
        return {UNSUPPORTED: "An Injected field"}


_T = TypeVar("_T")
INJECTED = _InjectedMark()
UNSUPPORTED = "x-chatspec-unsupported"

Injected: TypeAlias = Annotated[_T, INJECTED]
"""Marks a parameter that receives `context`, or its `CallInfo`. The model cannot see or set it."""


def spellings(*names: str) -> tuple[Any, ...]:
    modules = (typing, typing_extensions)
    return tuple(getattr(m, name) for m in modules for name in names if hasattr(m, name))


SCALARS = (str, int, float, bool, type(None))
_REQUIRED, _NOT_REQUIRED = spellings("Required"), spellings("NotRequired")
_QUALIFIERS = spellings("Required", "NotRequired", "ReadOnly", "Final")
_FIELD_EXTRAS = ("examples", "json_schema_extra", "discriminator")


class InjectedFound(Exception):  # A signal, never seen by users.
    def __init__(self, hint: Any = None) -> None:
        named = hint if isinstance(hint, str) else getattr(hint, "__forward_arg__", "")
        is_named = re.search(r"\bCallInfo\b", named) is not None
        self.takes_call = is_named or hint is CallInfo or CallInfo in get_args(hint)


def evaluate(hint: Any, scope: Scope) -> Any:
    for _ in range(3):  # A quoted annotation is quoted twice under `from __future__`.
        if not isinstance(hint, (str, ForwardRef)):
            break
        text = hint if isinstance(hint, str) else hint.__forward_arg__
        try:
            hint = scope.evaluate(hint)
        except Exception as error:
            if "Injected[" in text:  # Its type may be imported for type checkers alone.
                raise InjectedFound(text) from None
            raise SchemaError(
                f"cannot resolve {text!r} ({error}). Import or define it at module level."
            ) from error
    return hint


def peel(parameter: Parameter) -> tuple[Any, list[Any]]:
    """Separate a parameter's type from the qualifiers and metadata around it."""
    hint, metadata = parameter.annotation, list[Any]()
    while hint not in SCALARS:
        hint = evaluate(hint, parameter.scope)
        origin = get_origin(hint)
        if origin is Annotated:
            hint, *metadata[:0] = get_args(hint)
            if any(item is INJECTED for item in metadata):
                raise InjectedFound(hint)
        elif origin in _QUALIFIERS:
            required = parameter.required or origin in _REQUIRED
            hint, parameter.required = get_args(hint)[0], required and origin not in _NOT_REQUIRED
        elif isinstance(hint, dataclasses.InitVar):
            hint = hint.type
        else:
            break
    return hint, metadata


def is_field(value: Any) -> bool:
    # By its attributes, so that a signature with no Field does not pay to import pydantic.fields.
    return hasattr(type(value), "is_required") and hasattr(value, "validation_alias")


def text_in(item: Any) -> str | None:
    return item if isinstance(item, str) else getattr(item, "documentation", None)


def as_field(item: Any) -> Any:
    from pydantic import Field

    return Field(description=text) if (text := text_in(item)) else item


def absorb(item: Any, parameter: Parameter) -> list[Any]:
    """Move what metadata says about the parameter onto it. Return what it says about the type."""
    if (text := text_in(item)) is not None:
        parameter.description = text
        return []
    if not is_field(item):
        return [item]
    parameter.description = item.description or parameter.description
    aliases = getattr(item.validation_alias, "choices", [item.validation_alias])
    parameter.key = next((alias for alias in aliases if isinstance(alias, str)), parameter.key)
    if item.default_factory and item.default_factory_takes_validated_data:
        raise SchemaError("a default_factory that reads other fields works only in a model.")
    if item.default_factory:
        parameter.required, parameter.fill = False, item.default_factory
    elif item.default is not PydanticUndefined:
        parameter.required, parameter.default = False, item.default
        parameter.fill = lambda: item.default
    extras = {name: value for name in _FIELD_EXTRAS if (value := getattr(item, name)) is not None}
    if not extras:
        return list(item.metadata)
    from pydantic import Field

    return [*item.metadata, Field(**extras)]
