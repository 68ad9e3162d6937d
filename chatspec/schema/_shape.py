"""A Python object seen from JSON: its schema, and the way back from text to values.

A Pydantic class describes and validates itself. Anything else is read as a `Signature`, whose
annotations are rewritten for Pydantic and then validated as one object of arguments.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple, get_args, get_origin

from pydantic import TypeAdapter
from pydantic_core import ValidationError

from chatspec._core.json_data import Json, describe
from chatspec.errors import SchemaError, ToolCallError
from chatspec.schema._annotations import Definition, Rewriter
from chatspec.schema._engine import arguments_adapter, signature_schema, type_schema
from chatspec.schema._generator import UnreadableType
from chatspec.schema._injected import CallInfo
from chatspec.schema._scope import Scope
from chatspec.schema._signature import Parameter, Signature
from chatspec.schema._validator import Validator, is_open, summarise

WRAPPER_KEY = "value"


class _Reading(NamedTuple):
    signature: Signature
    schema: Json
    definitions: list[Definition]
    own_adapter: TypeAdapter[object] | None = None
    """That of a Pydantic class, which needs no signature to be built."""
    is_wrapped: bool = False


class Shape:
    """The arguments of a callable, or the fields of a class, as one JSON object.

    With `as_value`, the subject is the type of an answer, and one that is no object is wrapped.
    """

    checks_types = True

    def __init__(self, subject: object, *, as_value: bool = False) -> None:
        try:
            reading = _read(subject, as_value)
        except SchemaError:
            raise
        except RecursionError:
            reason = "the type is nested too deeply, or without end."
            raise SchemaError(f"{_label(subject)}: {reason}") from None
        except Exception as error:  # Pydantic has many errors for a type that it cannot describe.
            raise SchemaError(f"{_label(subject)}: {' '.join(str(error).split())[:400]}") from error
        self.signature = reading.signature
        self.schema = reading.schema
        self.is_wrapped = reading.is_wrapped
        self._definitions = reading.definitions
        self._own_adapter = reading.own_adapter

    @cached_property
    def parse(self) -> Callable[[str], object]:
        """Validates text for `build`. It is made on first use: many tools are never called."""
        if self._own_adapter is not None:
            return Validator(self._own_adapter, self.schema, [], is_model=True).parse
        adapter, forks = arguments_adapter(self.signature, self._definitions, validates=True)
        return Validator(adapter, self.schema, forks, is_model=False).parse

    def by_json_key(self, values: object) -> object:
        """Return what `parse` returned, with each parameter under its name in JSON."""
        if not isinstance(values, dict):
            return values
        keys = {one.name: one.key for one in self.signature.parameters}
        return {keys.get(name, name): value for name, value in values.items()}

    def build(self, values: Any, context: object = None, call: CallInfo | None = None) -> object:
        """Call the function, or make the instance, from what `parse` returned."""
        if self._own_adapter is not None:
            return values
        signature = self.signature
        try:
            if signature.special:  # `invoke` asks this too, but most calls are spared its frame.
                return signature.invoke(values, context, call)
            return signature.target(**values)
        except (ValueError, AssertionError) as error:
            if not signature.builds_instance:
                raise
            # A constructor's checks are validation, so the model may read of them.
            reason = summarise(error) if isinstance(error, ValidationError) else error
            raise ToolCallError(f"Invalid {signature.name}: {reason}") from error


def _label(subject: object) -> str:
    return getattr(subject, "__name__", None) or repr(subject)


def _read(subject: object, as_value: bool) -> _Reading:
    try:
        return _read_with(Rewriter(), subject, as_value)
    except UnreadableType:
        # A model may hold plain classes, which Pydantic checks but cannot build.
        return _read_with(Rewriter(open_models=True), subject, as_value)


def _read_with(rewriter: Rewriter, subject: Any, as_value: bool) -> _Reading:
    origin = get_origin(subject) or subject
    is_record = rewriter.is_record(origin)
    if not is_record and _is_pydantic_class(origin):
        adapter = TypeAdapter(subject)
        schema = type_schema(adapter, origin.__name__)
        signature = Signature(subject, origin.__name__, schema.pop("description", ""))
        needs_wrapper = schema.get("type") != "object" or (as_value and is_open(schema))
        if not needs_wrapper:
            return _Reading(signature, schema, [], adapter)
        if not as_value:
            raise SchemaError(f"{origin.__name__} is not an object. Take it as a parameter.")

    is_wrapped = as_value and not is_record
    if is_wrapped:
        signature = rewriter.finish(_wrapper(subject, origin))
    elif callable(origin) and not _is_bare_type(origin):
        arguments = tuple(rewriter.prepare(one, Scope(origin)) for one in get_args(subject))
        signature = rewriter.signature(origin, arguments)
    else:
        raise SchemaError(f"expected a function, class or definition; got {describe(subject)}.")
    schema = signature_schema(signature, rewriter.definitions)
    return _Reading(signature, schema, rewriter.definitions, is_wrapped=is_wrapped)


def _wrapper(subject: object, origin: type) -> Signature:
    """Return the signature of a function that takes the answer and returns it."""
    has_own_name = isinstance(subject, type) and origin.__module__ != "builtins"
    name = origin.__name__ if has_own_name else "response"
    value = Parameter(WRAPPER_KEY, WRAPPER_KEY, subject, Scope(origin), required=True)
    return Signature(lambda value: value, name, parameters=[value])


def _is_pydantic_class(cls: object) -> bool:
    if not isinstance(cls, type):
        return False
    return hasattr(cls, "__pydantic_fields__") or hasattr(cls, "__pydantic_config__")


def _is_bare_type(origin: object) -> bool:
    """Tell an enum, a union or `list[int]`, which can be called but has no fields."""
    if not isinstance(origin, type):
        return type(origin).__module__.startswith("typing")
    if issubclass(origin, Enum):
        return True
    if origin.__module__ not in ("builtins", "types", "typing"):
        return False
    # A class that is made at run time may claim such a module too.
    return getattr(sys.modules.get(origin.__module__), origin.__name__, None) is origin
