"""What surrounds a parameter's type: quotes, qualifiers, `Annotated` and `Field`."""

from __future__ import annotations

import dataclasses
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, ForwardRef, TypeGuard, cast, get_args, get_origin

import typing_extensions
from pydantic_core import PydanticUndefined

from chatspec.errors import SchemaError
from chatspec.schema._injected import INJECTED, InjectedFound
from chatspec.schema._scope import Scope, text_of
from chatspec.schema._signature import Parameter

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo


def spellings(*names: str) -> tuple[object, ...]:
    """Return these names' objects from both `typing` and `typing_extensions`, which may differ."""
    modules = (typing, typing_extensions)
    return tuple(getattr(one, name) for one in modules for name in names if hasattr(one, name))


SCALARS = (str, int, float, bool, type(None))
_REQUIRED, _NOT_REQUIRED = spellings("Required"), spellings("NotRequired")
_QUALIFIERS = spellings("Required", "NotRequired", "ReadOnly", "Final")
_FIELD_EXTRAS = ("examples", "json_schema_extra", "discriminator")


def evaluate(hint: object, scope: Scope) -> object:
    """Return what a deferred annotation stands for, and any other as it is."""
    for _ in range(3):  # A quoted annotation is quoted twice under `from __future__`.
        if not isinstance(hint, (str, ForwardRef)):
            break
        text = text_of(hint)
        try:
            hint = scope.evaluate(hint)
        except Exception as error:
            if "Injected[" in text:  # Its type may be imported for type checkers alone.
                raise InjectedFound(text) from None
            raise SchemaError(
                f"cannot resolve {text!r} ({error}). Import or define it at module level."
            ) from error
    return hint


def split_annotated(hint: object) -> tuple[object, list[object]]:
    """Return the type and the metadata of an `Annotated`, or raise `InjectedFound`."""
    inner, *metadata = get_args(hint)
    if any(item is INJECTED for item in metadata):
        raise InjectedFound(inner)
    return inner, metadata


def peel(parameter: Parameter) -> tuple[object, list[object]]:
    """Return a parameter's bare type and its metadata. A qualifier may change `required`."""
    hint = parameter.annotation
    metadata: list[object] = []
    while hint not in SCALARS:
        hint = evaluate(hint, parameter.scope)
        origin = get_origin(hint)
        if origin is Annotated:
            hint, inner_metadata = split_annotated(hint)
            metadata = inner_metadata + metadata
        elif origin in _QUALIFIERS:
            hint = get_args(hint)[0]
            if origin in _REQUIRED or origin in _NOT_REQUIRED:
                parameter.required = origin in _REQUIRED
        elif isinstance(hint, dataclasses.InitVar):
            hint = hint.type
        else:
            break
    return hint, metadata


def is_field(value: object) -> TypeGuard[FieldInfo]:
    """Know a `Field` by its attributes, so that a signature with none does not pay to import it."""
    return hasattr(type(value), "is_required") and hasattr(value, "validation_alias")


def text_in(item: object) -> str | None:
    """Return the text of a string or a `Doc` in `Annotated`."""
    return item if isinstance(item, str) else getattr(item, "documentation", None)


def as_field(item: object) -> object:
    """Turn text in a nested `Annotated` into metadata that Pydantic reads."""
    from pydantic import Field

    text = text_in(item)
    return Field(description=text) if text else item


def absorb(item: object, parameter: Parameter) -> list[object]:
    """Move what metadata says about the parameter onto it. Return what it says about the type."""
    text = text_in(item)
    if text is not None:
        parameter.description = text
        return []
    if not is_field(item):
        return [item]
    parameter.description = item.description or parameter.description
    aliases = getattr(item.validation_alias, "choices", [item.validation_alias])
    parameter.key = next((alias for alias in aliases if isinstance(alias, str)), parameter.key)
    _absorb_default(item, parameter)
    extras = {
        name: getattr(item, name) for name in _FIELD_EXTRAS if getattr(item, name) is not None
    }
    if not extras:
        return list(item.metadata)
    from pydantic import Field

    return [*item.metadata, Field(**extras)]


def _absorb_default(field: FieldInfo, parameter: Parameter) -> None:
    if field.default_factory:
        if field.default_factory_takes_validated_data:
            raise SchemaError("a default_factory that reads other fields works only in a model.")
        parameter.required = False
        parameter.fill = cast("Callable[[], object]", field.default_factory)
    elif field.default is not PydanticUndefined:
        parameter.required = False
        parameter.default = field.default
        parameter.fill = lambda: field.default
