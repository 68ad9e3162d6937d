"""Rewrite annotations into ones that Pydantic understands.

Pydantic has no schema for plain classes, or for `typing.TypedDict` before 3.12, and reads a
NamedTuple as an array. Each such class becomes a `Definition`: an object of its constructor's
arguments. Every other type is left for Pydantic to describe and validate.
"""

from __future__ import annotations

import collections.abc
import dataclasses
import inspect
import sys
import types
import typing
from copy import deepcopy
from enum import Enum
from functools import partial
from typing import Annotated, Any, ForwardRef, TypeVar, get_args, get_origin

from pydantic_core import core_schema
from typing_extensions import is_typeddict

from chatspec.errors import SchemaError
from chatspec.schema._metadata import (
    INJECTED,
    SCALARS,
    InjectedFound,
    absorb,
    as_field,
    evaluate,
    is_field,
    peel,
    spellings,
)
from chatspec.schema._models import misreads_json
from chatspec.schema._scope import Scope
from chatspec.schema._signature import (
    Parameter,
    Signature,
    TypeArguments,
    model_signature,
    own_annotations,
    read_signature,
)

_UNPACK, _ALIASES = spellings("Unpack"), spellings("TypeAliasType")
_LITERAL, _SELF, _LITERAL_STRING = map(spellings, ("Literal", "Self", "LiteralString"))
_UNION: Any = typing.Union
UNIONS = (typing.Union, types.UnionType)
_ONE_SHOT = tuple(getattr(collections.abc, n) for n in ("Iterable", "Iterator", "Generator"))
_AS_LIST = (*_ONE_SHOT, collections.abc.Collection)


class Definition:
    """A named type, which may be recursive: a class's `Signature`, or an alias's annotation."""

    def __init__(self, name: str) -> None:
        self.ref = f"{name}:{id(self)}"
        self.body: Any = None
        self.annotation: Any = Annotated[Any, self]

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.definition_reference_schema(self.ref)


class _Then:
    """Metadata that passes a validated value through a function."""

    def __init__(self, convert: Any) -> None:
        self._convert = convert

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_after_validator_function(self._convert, handler(source))


def _by_value(literal: Any) -> Any:
    """Pydantic shows the values of a Literal's enum members, but takes only the members."""
    members = {getattr(one, "value", one): one for one in get_args(literal)}
    spelling: Any = typing.Literal
    return Annotated[spelling[tuple(members)], _Then(members.__getitem__)]


def _scalar_base(cls: Any) -> type | None:
    """Return `str` for a class such as `Slug(str)`, which Pydantic does not know."""
    if (
        not isinstance(cls, type)
        or issubclass(cls, Enum)
        or hasattr(cls, "__get_pydantic_core_schema__")
    ):
        return None
    return next((base for base in (str, int, float) if issubclass(cls, base)), None)


class Rewriter:
    """Prepares the annotations of one conversion, and gathers the definitions that they need."""

    def __init__(self, *, open_models: bool = False) -> None:
        self.definitions: list[Definition] = []
        self._open_models = open_models
        self._opened: dict[type, bool] = {}
        self._classes: dict[Any, tuple[Definition, Any]] = {}
        self._open_aliases: dict[Any, Definition | None] = {}

    def is_record(self, cls: Any) -> bool:
        """Tell whether we, and not Pydantic, read a class's fields."""
        if not isinstance(cls, type) or issubclass(cls, Enum):
            return False
        if hasattr(cls, "__pydantic_fields__"):
            return not getattr(cls, "__pydantic_root_model__", True) and self._opens(cls)
        if hasattr(cls, "__get_pydantic_core_schema__"):
            return False
        if dataclasses.is_dataclass(cls):
            return not hasattr(cls, "__pydantic_config__")
        if is_typeddict(cls) and hasattr(cls, "__pydantic_config__"):
            return typing.is_typeddict(cls) and sys.version_info < (3, 12)
        if is_typeddict(cls) or (issubclass(cls, tuple) and hasattr(cls, "_fields")):
            return True
        init = cls.__init__
        return inspect.isfunction(init) and bool(own_annotations(init).keys() - {"return"})

    def _opens(self, model: type) -> bool:
        if model not in self._opened:
            self._opened[model] = self._open_models or misreads_json(model)
        return self._opened[model]

    def signature(self, target: Any, arguments: tuple[Any, ...] = ()) -> Signature:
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
                signature.parameters += self._prepare_parameter(parameter)
            except SchemaError as error:
                raise SchemaError(f"{signature.name}, parameter {parameter.name!r}: {error}") from (
                    error.__cause__
                )
        signature.special = [
            parameter
            for parameter in signature.parameters
            if parameter.injected
            or parameter.fill
            or parameter.kind is inspect.Parameter.POSITIONAL_ONLY
        ]
        return signature

    def _prepare_parameter(self, parameter: Parameter) -> list[Parameter]:
        if parameter.kind is inspect.Parameter.VAR_KEYWORD:
            return self._unpacked(parameter)
        try:
            hint, metadata = peel(parameter)
            hint = self.prepare(hint, parameter.scope)
        except InjectedFound as found:
            parameter.injected, parameter.takes_call = True, found.takes_call
            return [parameter]
        if is_field(parameter.default):
            metadata.append(parameter.default)
            parameter.default, parameter.required = inspect.Parameter.empty, True
        constraints = [kept for item in metadata for kept in absorb(item, parameter)]
        if type(parameter.default).__hash__ is None:  # Python's own sign of a mutable value.
            parameter.fill = partial(deepcopy, parameter.default)
        parameter.annotation = Annotated[(hint, *constraints)] if constraints else hint
        return [parameter]

    def _unpacked(self, parameter: Parameter) -> list[Parameter]:
        """`**kwargs` is hidden from the model, unless `Unpack` says which keys it takes."""
        hint = parameter.annotation
        if isinstance(hint, str) and "Unpack[" in hint:
            hint = evaluate(hint, parameter.scope)
        if get_origin(hint) not in _UNPACK:
            return []
        keys = evaluate(get_args(hint)[0], parameter.scope)
        return self.signature(get_origin(keys) or keys, get_args(keys)).parameters

    def prepare(self, hint: Any, scope: Scope) -> Any:
        """Return an annotation with its references resolved and its plain classes defined."""
        if hint in SCALARS:
            return hint
        if isinstance(hint, (str, ForwardRef)):
            value = evaluate(hint, scope)
            if isinstance(value, type) and not get_origin(value):
                return self.prepare(value, scope)
            name = hint if isinstance(hint, str) else hint.__forward_arg__
            return self._alias(name, name if name.isidentifier() else "Value", value, scope)
        if isinstance(hint, TypeVar):
            if hint in scope.type_arguments:
                return scope.type_arguments[hint]
            return self.prepare(_UNION[hint.__constraints__ or hint.__bound__ or Any], scope)
        if hint in _SELF and scope.owner:
            return self.prepare(scope.owner, scope)
        if hint in _LITERAL_STRING:
            return str
        if hasattr(hint, "__supertype__"):
            return self.prepare(hint.__supertype__, scope)

        origin, written = get_origin(hint) or hint, get_args(hint)
        if origin is Annotated:
            if any(item is INJECTED for item in written[1:]):
                raise InjectedFound(written[0])
            return Annotated[(self.prepare(written[0], scope), *map(as_field, written[1:]))]
        if origin in _LITERAL:
            return _by_value(hint) if any(isinstance(one, Enum) for one in written) else hint
        if origin in (type, collections.abc.Callable):
            return hint
        arguments = tuple([self.prepare(argument, scope) for argument in written])
        if isinstance(origin, _ALIASES) and not origin.__module__.startswith("pydantic"):
            inner = Scope(origin, None, dict(zip(origin.__type_params__, arguments, strict=False)))
            return self._alias((origin, repr(arguments)), origin.__name__, origin.__value__, inner)
        if self.is_record(origin):
            return self._record(origin, arguments)
        if scalar := _scalar_base(origin):
            return Annotated[scalar, _Then(origin)]
        if origin in _AS_LIST:
            return types.GenericAlias(list, arguments[:1] or Any)
        if all(new is old for new, old in zip(arguments, written, strict=True)):
            return hint
        return (_UNION if origin in UNIONS else origin)[arguments]

    def _record(self, cls: type, arguments: tuple[Any, ...]) -> Any:
        key = (cls, *map(id, arguments))
        if key not in self._classes:
            definition = Definition(cls.__name__)
            self._classes[key] = definition, arguments
            self.definitions.append(definition)
            definition.body = self.signature(cls, arguments)
            if any(parameter.injected for parameter in definition.body.parameters):
                raise SchemaError(f"{cls.__name__} uses Injected, which only a tool itself may.")
        return self._classes[key][0].annotation

    def _alias(self, key: Any, name: str, value: Any, scope: Scope) -> Any:
        """Inline an alias, unless it turns out to refer to itself."""
        if key in self._open_aliases:
            found = self._open_aliases[key] = self._open_aliases[key] or Definition(name)
            return found.annotation
        self._open_aliases[key] = None
        try:
            body = self.prepare(value, scope)
        finally:
            definition = self._open_aliases.pop(key)
        if definition is None:
            return body
        definition.body = body
        self.definitions.append(definition)
        return definition.annotation

    def _type_arguments(self, cls: Any, arguments: tuple[Any, ...]) -> TypeArguments:
        own = dict(zip(getattr(cls, "__parameters__", ()), arguments, strict=False))
        bound = {cls: own}
        for base in vars(cls).get("__orig_bases__", cls.__bases__):
            if hasattr(parent := get_origin(base) or base, "__orig_bases__"):
                given = tuple(self.prepare(one, Scope(cls, None, own)) for one in get_args(base))
                bound |= self._type_arguments(parent, given)
        return bound
