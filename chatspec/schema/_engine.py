"""Ask Pydantic for the validator and the JSON Schema of prepared annotations."""

from __future__ import annotations

import dataclasses
from enum import Enum
from typing import Annotated, Any, get_args, get_origin

import pydantic_core
from pydantic import TypeAdapter
from pydantic_core import core_schema

from chatspec._core.json_data import Json, copy_json
from chatspec.errors import SchemaError
from chatspec.schema._annotations import UNIONS, Definition
from chatspec.schema._generator import (
    FIXED_MODULES,
    WAY_OUT,
    Generator,
    InlineEnums,
    Tidy,
    object_schema,
)
from chatspec.schema._signature import Parameter, Signature
from chatspec.schema._unions import Fork, tag_unions

_MEMO_SIZE = 1024
_memo: dict[Any, Json] = {}


class _Arguments:
    """Stands as a type for a signature's arguments, and for the definitions that they use."""

    def __init__(
        self, signature: Signature, definitions: list[Definition], forks: list[Fork] | None
    ) -> None:
        self._forks = forks
        self._signature = signature
        self._definitions = definitions
        self.config: core_schema.CoreConfig = {"allow_inf_nan": False}

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> core_schema.CoreSchema:
        defined: list[Any] = []
        for definition in self._definitions:
            build: Any
            if isinstance(body := definition.body, Signature):
                build, inner = (
                    body.invoke,
                    _fields_schema(body, handler, self.config, describe=True),
                )
            else:
                build, inner = _unchanged, handler.generate_schema(body)
            defined.append(
                core_schema.no_info_after_validator_function(build, inner, ref=definition.ref)
            )
        root = _fields_schema(self._signature, handler, self.config, describe=False)
        if self._forks is not None and defined:
            self._forks[:] = tag_unions(root, defined)
        return core_schema.definitions_schema(root, defined) if defined else root


def _unchanged(value: Any, /) -> Any:
    return value


def _fields_schema(
    signature: Signature, handler: Any, config: Any, *, describe: bool
) -> core_schema.CoreSchema:
    fields = {}
    for parameter in signature.parameters:
        if not parameter.injected:
            try:
                schema = handler.generate_schema(parameter.annotation)
            except Exception as error:
                where = f"{signature.name}, parameter {parameter.name!r}"
                raise SchemaError(f"{where}: {_explain(error, parameter.annotation)}") from error
            fields[parameter.name] = core_schema.typed_dict_field(
                schema, required=parameter.required, validation_alias=parameter.key
            )
    metadata = {"chatspec_signature": signature} if describe else None
    return core_schema.typed_dict_schema(
        fields, extra_behavior="forbid", metadata=metadata, config=config
    )


def _explain(error: Exception, annotation: Any) -> str:
    if getattr(error, "code", None) == "schema-for-unknown-type":
        return f"{getattr(annotation, '__name__', annotation)} cannot be read from JSON. {WAY_OUT}"
    return str(error).partition("\n")[0]


def adapter_for(
    source: Any, definitions: list[Definition], forks: list[Fork] | None = None
) -> TypeAdapter[Any]:
    """Return the adapter for a signature's arguments, or for a type that Pydantic knows.

    One that is to validate needs `forks`, which is filled with its unions that may branch.
    """
    if not isinstance(source, Signature):
        return TypeAdapter(source)
    arguments: Any = _Arguments(source, definitions, forks)
    try:
        return TypeAdapter(arguments)
    except pydantic_core.SchemaError as error:
        if "look-around" not in str(error) and "backreferences" not in str(error):
            raise
    arguments.config["regex_engine"] = "python-re"  # The default one runs in linear time.
    return TypeAdapter(arguments)


def type_schema(adapter: TypeAdapter[Any], label: str) -> Json:
    """Return the tidy schema of an adapter's type."""
    return Tidy(adapter.json_schema(schema_generator=Generator), label).run()


def signature_schema(signature: Signature, definitions: list[Definition]) -> Json:
    """Return the schema of a signature's arguments, composed from a memo where that is exact."""
    properties: Json = {}
    unknown = []
    for parameter in signature.parameters:
        if not parameter.injected:
            if parameter.key in properties:
                raise SchemaError(f"{signature.name}: two parameters are named {parameter.key!r}.")
            properties[parameter.key] = _remembered(parameter, signature.name)
            if properties[parameter.key] is None:
                unknown.append(parameter)
    if not unknown:
        return object_schema(signature, properties)
    rest = Signature(signature.target, signature.name, parameters=unknown)
    generated = type_schema(adapter_for(rest, definitions), signature.name)
    schema = object_schema(signature, {**properties, **generated["properties"]})
    return {**schema, "$defs": generated["$defs"]} if "$defs" in generated else schema


def _remembered(parameter: Parameter, label: str) -> Json | None:
    key = _memo_key(parameter.annotation)
    if key is None:
        return None
    schema = _memo.get(key)
    if schema is None:
        try:
            raw = TypeAdapter(parameter.annotation).json_schema(schema_generator=Generator)
            schema = InlineEnums(raw, label).run()
        except Exception:
            return None  # The general path reports it, with the parameter's name.
        if len(_memo) >= _MEMO_SIZE:
            _memo.clear()
        _memo[key] = schema
    copy: Json = copy_json(schema)
    return copy


def _memo_key(hint: Any) -> Any:
    """Key an annotation exactly, or return None. `==` ignores order in Literal and Union."""
    origin = get_origin(hint)
    if origin is None:
        if isinstance(hint, type):
            fixed = hint.__module__ in FIXED_MODULES and not hasattr(hint, "__pydantic_fields__")
            return hint if fixed or issubclass(hint, Enum) else None
        if hint is None or hint is Ellipsis or type(hint) in (str, int, float, bool):
            return type(hint), repr(hint)
        if type(hint).__module__ == "annotated_types" and dataclasses.is_dataclass(hint):
            values = (getattr(hint, field.name) for field in dataclasses.fields(hint))
            return _composite_key(type(hint), values)
        return hint if hint is Any else None
    if origin is Annotated or origin in UNIONS or origin.__module__ in FIXED_MODULES:
        return _composite_key(origin, get_args(hint))
    return None


def _composite_key(head: Any, members: Any) -> Any:
    key = (head, *map(_memo_key, members))
    return None if None in key else key
