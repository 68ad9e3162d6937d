"""Ask Pydantic for the validator and the JSON Schema of prepared annotations."""

from __future__ import annotations

from typing import Any

import pydantic_core
from pydantic import GetCoreSchemaHandler, TypeAdapter
from pydantic_core import core_schema

from chatspec._core.json_data import Json
from chatspec.errors import SchemaError
from chatspec.schema._annotations import Definition
from chatspec.schema._generator import SIGNATURE_KEY, Generator, Tidy, object_schema, unreadable
from chatspec.schema._memo import remembered_schema
from chatspec.schema._signature import Parameter, Signature
from chatspec.schema._unions import Fork, tag_unions
from chatspec.schema._walk import at_parameter


class _Arguments:
    """Stands as a type for a signature's arguments, and for the definitions that they use."""

    def __init__(
        self, signature: Signature, definitions: list[Definition], validates: bool
    ) -> None:
        self._signature = signature
        self._definitions = definitions
        self._validates = validates
        self.config: core_schema.CoreConfig = {"allow_inf_nan": False}
        self.forks: list[Fork] = []

    def __get_pydantic_core_schema__(
        self, source: object, handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        defined = [self._defined(definition, handler) for definition in self._definitions]
        root = self._object(self._signature, handler)
        if not defined:
            return root
        if self._validates:
            self.forks = tag_unions(root, defined)
        return core_schema.definitions_schema(root, defined)

    def _defined(
        self, definition: Definition, handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        body, then = definition.body, core_schema.no_info_after_validator_function
        if not isinstance(body, Signature):
            return then(lambda value: value, handler.generate_schema(body), ref=definition.ref)
        fields = self._object(body, handler)
        fields["metadata"] = {SIGNATURE_KEY: body}
        return then(body.invoke, fields, ref=definition.ref)

    def _object(
        self, signature: Signature, handler: GetCoreSchemaHandler
    ) -> core_schema.TypedDictSchema:
        fields = {}
        for parameter in signature.parameters:
            if parameter.injected:
                continue
            try:
                schema = handler.generate_schema(parameter.annotation)
            except Exception as error:
                explained = _explained(error, parameter)
                raise at_parameter(explained, signature.name, [parameter.name]) from error
            fields[parameter.name] = core_schema.typed_dict_field(
                schema, required=parameter.required, validation_alias=parameter.key
            )
        return core_schema.typed_dict_schema(fields, extra_behavior="forbid", config=self.config)


def _explained(error: Exception, parameter: Parameter) -> SchemaError:
    if getattr(error, "code", None) == "schema-for-unknown-type":
        return unreadable(getattr(parameter.annotation, "__name__", parameter.annotation))
    return SchemaError(str(error).partition("\n")[0])


def arguments_adapter(
    signature: Signature, definitions: list[Definition], *, validates: bool
) -> tuple[TypeAdapter[object], list[Fork]]:
    """Return the adapter of a signature's arguments, and its unions that may branch.

    One that `validates` has its unions tagged, which a JSON Schema must not show.
    """
    arguments: Any = _Arguments(signature, definitions, validates)
    try:
        adapter = TypeAdapter(arguments)
    except pydantic_core.SchemaError as error:
        # The default engine runs in linear time, and so has no look-around or backreferences.
        arguments.config["regex_engine"] = "python-re"
        try:
            adapter = TypeAdapter(arguments)
        except pydantic_core.SchemaError:
            raise error from None
    return adapter, arguments.forks


def type_schema(adapter: TypeAdapter[object], label: str) -> Json:
    """Return the tidy schema of an adapter's type."""
    return Tidy(adapter.json_schema(schema_generator=Generator), label).run()


def signature_schema(signature: Signature, definitions: list[Definition]) -> Json:
    """Return the schema of a signature's arguments. Pydantic is asked only what the memo lacks."""
    properties: Json = {}
    unknown = []
    for parameter in signature.parameters:
        if parameter.injected:
            continue
        if parameter.key in properties:
            raise SchemaError(f"{signature.name}: two parameters are named {parameter.key!r}.")
        properties[parameter.key] = remembered_schema(parameter.annotation)
        if properties[parameter.key] is None:
            unknown.append(parameter)
    if not unknown:
        return object_schema(signature, properties)

    rest = Signature(signature.target, signature.name, parameters=unknown)
    adapter, _ = arguments_adapter(rest, definitions, validates=False)
    generated = type_schema(adapter, signature.name)
    schema = object_schema(signature, properties | generated["properties"])
    if "$defs" in generated:
        schema["$defs"] = generated["$defs"]
    return schema
