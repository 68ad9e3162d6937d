"""Rewrite annotations into ones that Pydantic understands.

Pydantic has no schema for plain classes, or for `typing.TypedDict` before 3.12, and reads a
NamedTuple as an array. Each such class becomes a `Definition`: an object of its constructor's
arguments. We call these classes *records*. Dataclasses and opened models (see `_models`) are
records too. Every other type is left for Pydantic to describe and validate.
"""

from __future__ import annotations

import dataclasses
import inspect
import operator
import sys
import types
import typing
from collections.abc import Callable, Collection, Generator, Hashable, Iterable, Iterator
from copy import deepcopy
from enum import Enum
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ForwardRef, TypeVar, get_args, get_origin

from pydantic_core import CoreSchema, core_schema
from typing_extensions import is_typeddict

from chatspec.errors import SchemaError
from chatspec.schema._injected import InjectedFound
from chatspec.schema._metadata import (
    SCALARS,
    absorb,
    as_field,
    evaluate,
    is_field,
    peel,
    spellings,
    split_annotated,
)
from chatspec.schema._models import misreads_json, model_signature
from chatspec.schema._scope import Scope, text_of
from chatspec.schema._signature import (
    NO_DEFAULT,
    POSITIONAL_ONLY,
    ArgumentsByClass,
    Parameter,
    Signature,
    own_annotations,
    read_signature,
)
from chatspec.schema._walk import at_parameter

if TYPE_CHECKING:
    from pydantic import GetCoreSchemaHandler

UNIONS = (typing.Union, types.UnionType)
_UNPACK = spellings("Unpack")
_ALIAS_TYPES = spellings("TypeAliasType")
_LITERAL = spellings("Literal")
_LITERAL_STRING = spellings("LiteralString")
_SELF = spellings("Self")
# Pydantic would make one-shot iterators of the first three, and does not know the last.
_READ_AS_LIST = (Iterable, Iterator, Generator, Collection)


class Definition:
    """A named type, which may be recursive: a class's `Signature`, or an alias's annotation.

    `annotation` refers to it, and can be used before `body` is known.
    """

    def __init__(self, name: str) -> None:
        self.ref = f"{name}:{id(self)}"
        self.body: object = None
        self.annotation: object = Annotated[Any, self]

    def __get_pydantic_core_schema__(self, source: object, handler: object) -> CoreSchema:
        return core_schema.definition_reference_schema(self.ref)


class _Then:
    """Metadata that passes a validated value through a function."""

    def __init__(self, convert: Callable[..., object]) -> None:
        self._convert = convert

    def __get_pydantic_core_schema__(
        self, source: object, handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._convert, handler(source))


def _subscript(form: Any, arguments: tuple[object, ...]) -> object:
    """Write `form[arguments]`, which type checkers allow only with arguments that they can see."""
    return form[arguments]


def _literal(hint: object) -> object:
    """Pydantic shows the values of a Literal's enum members, but takes only the members."""
    if not any(isinstance(one, Enum) for one in get_args(hint)):
        return hint
    members = {getattr(one, "value", one): one for one in get_args(hint)}
    return Annotated[_subscript(typing.Literal, tuple(members)), _Then(members.__getitem__)]


def _scalar_base(cls: object) -> type | None:
    """Return `str` for a class such as `Slug(str)`, which Pydantic does not know."""
    if not isinstance(cls, type) or issubclass(cls, Enum):
        return None
    if hasattr(cls, "__get_pydantic_core_schema__"):
        return None
    return next((base for base in (str, int, float) if issubclass(cls, base)), None)


class Rewriter:
    """Prepares the annotations of one conversion, and gathers the definitions that they need."""

    def __init__(self, *, open_models: bool = False) -> None:
        """`open_models` has us read every Pydantic model, and not only those that need it."""
        self.definitions: list[Definition] = []
        self._open_models = open_models
        self._opened: dict[type, bool] = {}
        self._records: dict[Hashable, Definition] = {}  # By class, and the ids of type arguments.
        self._kept_alive: list[object] = []  # Those arguments, so that no id is used again.
        # An alias gets a `Definition` only once it is met inside itself.
        self._aliases_in_progress: dict[Hashable, Definition | None] = {}

    def is_record(self, cls: object) -> bool:
        """Tell whether we, and not Pydantic, read a class's fields."""
        if not isinstance(cls, type) or issubclass(cls, Enum):
            return False
        if hasattr(cls, "__pydantic_fields__"):
            # A RootModel has True here, and a Pydantic dataclass has no such attribute.
            is_plain_model = getattr(cls, "__pydantic_root_model__", None) is False
            return is_plain_model and self._opens(cls)
        if hasattr(cls, "__get_pydantic_core_schema__"):
            return False
        has_config = hasattr(cls, "__pydantic_config__")
        if dataclasses.is_dataclass(cls):
            return not has_config
        if is_typeddict(cls):
            is_refused_by_pydantic = typing.is_typeddict(cls) and sys.version_info < (3, 12)
            return not has_config or is_refused_by_pydantic
        if issubclass(cls, tuple) and hasattr(cls, "_fields"):
            return True
        init = getattr(cls, "__init__", None)
        return inspect.isfunction(init) and bool(own_annotations(init).keys() - {"return"})

    def _opens(self, model: type) -> bool:
        if model not in self._opened:
            self._opened[model] = self._open_models or misreads_json(model)
        return self._opened[model]

    def signature(self, target: Callable[..., object], arguments: tuple[object, ...]) -> Signature:
        """Return a callable's signature, with every annotation ready for Pydantic."""
        if isinstance(target, type) and hasattr(target, "model_fields") and self._opens(target):
            signature = self.finish(model_signature(target))
            for parameter in signature.parameters:
                parameter.fill = None  # The model fills in defaults, and knows that it did.
            return signature
        return self.finish(read_signature(target, lambda cls: self._type_arguments(cls, arguments)))

    def finish(self, signature: Signature) -> Signature:
        """Prepare each parameter in place."""
        written, signature.parameters = signature.parameters, []
        for parameter in written:
            try:
                if parameter.kind is inspect.Parameter.VAR_KEYWORD:
                    signature.parameters += self._unpacked(parameter, signature.texts)
                else:
                    self._prepare_parameter(parameter)
                    signature.parameters.append(parameter)
            except SchemaError as error:
                raise at_parameter(error, signature.name, [parameter.name]) from error.__cause__
        signature.special = [
            one
            for one in signature.parameters
            if one.injected or one.fill or one.kind is POSITIONAL_ONLY
        ]
        return signature

    def _prepare_parameter(self, parameter: Parameter) -> None:
        try:
            hint, metadata = peel(parameter)
            hint = self.prepare(hint, parameter.scope)
        except InjectedFound as found:
            parameter.injected, parameter.takes_call = True, found.takes_call
            return
        if is_field(parameter.default):
            metadata.append(parameter.default)
            parameter.default, parameter.required = NO_DEFAULT, True
        constraints = [kept for item in metadata for kept in absorb(item, parameter)]
        if type(parameter.default).__hash__ is None:  # Python's own sign of a mutable value.
            parameter.fill = partial(deepcopy, parameter.default)
        parameter.annotation = Annotated[(hint, *constraints)] if constraints else hint

    def _unpacked(self, parameter: Parameter, texts: dict[str, str]) -> list[Parameter]:
        """`**kwargs` is hidden from the model, unless `Unpack` says which keys it takes."""
        hint = parameter.annotation
        if isinstance(hint, str) and "Unpack[" in hint:
            hint = evaluate(hint, parameter.scope)
        if get_origin(hint) not in _UNPACK:
            return []
        typed_dict: Any = evaluate(get_args(hint)[0], parameter.scope)
        keys = self.signature(get_origin(typed_dict) or typed_dict, get_args(typed_dict)).parameters
        for key in keys:
            key.description = key.description or texts.get(key.name, "")
        return keys

    def prepare(self, hint: object, scope: Scope) -> object:
        """Return an annotation with its references resolved and its plain classes defined."""
        if hint in SCALARS:
            return hint
        if isinstance(hint, (str, ForwardRef)):
            return self._deferred(hint, scope)
        if isinstance(hint, TypeVar):
            return self._variable(hint, scope)
        if hint in _SELF and scope.owner:
            return self.prepare(scope.owner, scope)
        if hint in _LITERAL_STRING:
            return str
        if hasattr(hint, "__supertype__"):  # A `NewType`.
            return self.prepare(hint.__supertype__, scope)
        origin = get_origin(hint) or hint
        if origin is Annotated:
            inner, metadata = split_annotated(hint)
            return Annotated[(self.prepare(inner, scope), *map(as_field, metadata))]
        if origin in _LITERAL:
            return _literal(hint)
        if origin in (type, Callable):  # Their arguments are not the types of any data.
            return hint
        return self._applied(hint, origin, scope)

    def _deferred(self, hint: str | ForwardRef, scope: Scope) -> object:
        value = evaluate(hint, scope)
        if isinstance(value, type) and not get_origin(value):
            return self.prepare(value, scope)
        text = text_of(hint)  # It may name an old-style alias that holds itself.
        return self._alias(text, text if text.isidentifier() else "Value", value, scope)

    def _variable(self, variable: TypeVar, scope: Scope) -> object:
        if variable in scope.type_arguments:
            return scope.type_arguments[variable]
        allowed = variable.__constraints__ or (variable.__bound__ or Any,)
        return self.prepare(_subscript(typing.Union, allowed), scope)

    def _applied(self, hint: object, origin: Any, scope: Scope) -> object:
        """Prepare a class, alias or union, with any type arguments that it has."""
        written = get_args(hint)
        arguments = tuple([self.prepare(argument, scope) for argument in written])
        if type(origin) in _ALIAS_TYPES and not origin.__module__.startswith("pydantic"):
            inner = Scope(origin, None, dict(zip(origin.__type_params__, arguments, strict=False)))
            return self._alias((origin, repr(arguments)), origin.__name__, origin.__value__, inner)
        if self.is_record(origin):
            return self._record(origin, arguments)
        scalar = _scalar_base(origin)
        if scalar:
            return Annotated[scalar, _Then(origin)]
        if origin in _READ_AS_LIST:
            return types.GenericAlias(list, arguments[:1] or Any)
        if all(map(operator.is_, arguments, written)):
            return hint
        return _subscript(typing.Union if origin in UNIONS else origin, arguments)

    def _record(self, cls: type, arguments: tuple[object, ...]) -> object:
        key = (cls, *map(id, arguments))
        if key not in self._records:
            definition = Definition(cls.__name__)
            self._records[key] = definition  # First, since its fields may lead to it.
            self._kept_alive.append(arguments)
            self.definitions.append(definition)
            definition.body = signature = self.signature(cls, arguments)
            if any(parameter.injected for parameter in signature.parameters):
                raise SchemaError(f"{cls.__name__} uses Injected, which only a tool itself may.")
        return self._records[key].annotation

    def _alias(self, key: Hashable, name: str, value: object, scope: Scope) -> object:
        """Inline an alias, unless it turns out to refer to itself."""
        in_progress = self._aliases_in_progress
        if key in in_progress:
            recursive = in_progress[key] = in_progress[key] or Definition(name)
            return recursive.annotation
        in_progress[key] = None
        try:
            body = self.prepare(value, scope)
        finally:
            definition = in_progress.pop(key)
        if definition is None:
            return body
        definition.body = body
        self.definitions.append(definition)
        return definition.annotation

    def _type_arguments(self, cls: type, arguments: tuple[object, ...]) -> ArgumentsByClass:
        """Follow a generic class's type arguments up through its bases."""
        own = dict(zip(getattr(cls, "__parameters__", ()), arguments, strict=False))
        by_class = {cls: own}
        for base in vars(cls).get("__orig_bases__", cls.__bases__):
            parent = get_origin(base) or base
            if hasattr(parent, "__orig_bases__"):
                given = tuple(self.prepare(one, Scope(cls, None, own)) for one in get_args(base))
                by_class |= self._type_arguments(parent, given)
        return by_class
