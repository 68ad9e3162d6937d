"""Pydantic's JSON Schema, with descriptions added, classes closed and noise removed."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from typing import Any, ClassVar

from pydantic.json_schema import CoreModeRef, DefsRef, GenerateJsonSchema, JsonSchemaMode
from pydantic_core import core_schema, to_jsonable_python

from chatspec._core.json_data import Json, copy_json
from chatspec.errors import SchemaError
from chatspec.schema._class_docs import class_doc
from chatspec.schema._docstrings import tidy_text
from chatspec.schema._injected import UNSUPPORTED
from chatspec.schema._metadata import text_in
from chatspec.schema._signature import Signature
from chatspec.schema._walk import Place, Walker, resolve

FIXED_MODULES = {"builtins", "collections.abc", "datetime", "decimal", "pathlib", "typing", "uuid"}
SIGNATURE_KEY = "chatspec_signature"
"""Where the metadata of a plain class's core schema holds its `Signature`."""

_TIME_BOUNDS = {"ge": "earliest", "gt": "after", "le": "latest", "lt": "before"}
_DECIMAL_BOUNDS = {"max_digits": "max_digits", "decimal_places": "decimal_places"}


class UnreadableType(SchemaError):
    """No value of a type can be made from JSON."""


def unreadable(name: object) -> UnreadableType:
    """Return the error for a type, with the way out."""
    return UnreadableType(
        f"{name} cannot be read from JSON. "
        "Use a type with a JSON form, give the class a typed __init__, or mark it Injected."
    )


def object_schema(signature: Signature, properties: Json) -> Json:
    """Make one object of the schemas of a signature's parameters, which this edits."""
    required = []
    for parameter in signature.parameters:
        schema = properties.get(parameter.key)
        if schema is None or parameter.injected:
            properties.pop(parameter.key, None)
            continue
        if parameter.description:
            texts = dict.fromkeys([tidy_text(parameter.description), schema.get("description")])
            schema["description"] = "\n".join(filter(None, texts))
        if parameter.required:
            required.append(parameter.key)
            continue
        default = _json_default(parameter.default)
        if default is not None:
            schema["default"] = default
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def _json_default(value: object) -> object:
    """Return a default as JSON, or None for a sentinel, a secret or an instance of a class."""
    if isinstance(value, (set, frozenset)):
        items = _json_items(value)
        return items and sorted(items, key=repr)
    if isinstance(value, list) or type(value) is tuple:
        return _json_items(value)
    kind = type(value)
    is_public_choice = isinstance(value, Enum) and not kind.__name__.startswith("_")
    package = kind.__module__.partition(".")[0]
    try:
        if kind in (str, int, float, bool, dict):
            return copy_json(value)
        if is_public_choice or (package in FIXED_MODULES and package != "builtins"):
            return copy_json(to_jsonable_python(value))
    except ValueError:
        pass
    return None


def _json_items(values: Iterable[object]) -> list[object] | None:
    """A list with a gap in it would be another default."""
    items = []
    for value in values:
        item = _json_default(value)
        if item is None and value is not None:
            return None
        items.append(item)
    return items


class Generator(GenerateJsonSchema):
    """Adds descriptions from docstrings, and closes each class against unknown keys."""

    _method_names: ClassVar[dict[Any, str]] = {}

    def build_schema_type_to_method(self) -> dict[Any, Callable[..., Json]]:
        """Pydantic lists its kinds of schema anew for each generator, which is a sixth of a run."""
        if not Generator._method_names:
            kinds = super().build_schema_type_to_method()
            Generator._method_names = {kind: f"{kind.replace('-', '_')}_schema" for kind in kinds}
        return {kind: getattr(self, name) for kind, name in Generator._method_names.items()}

    def generate(self, schema: core_schema.CoreSchema, mode: JsonSchemaMode = "validation") -> Json:
        """Skip Pydantic's passes that rename and prune definitions: the walker does both."""
        self._tagged: list[tuple[Json, str]] = []
        self._names: dict[str, DefsRef] = {}
        result = {**self.generate_inner(schema), "$defs": self.definitions}
        for union, tag in self._tagged:
            _require_tag(union, tag, result)
        return result

    def get_defs_ref(self, core_mode_ref: CoreModeRef) -> DefsRef:
        """Name a definition after its class, with no module path for the model to read."""
        ref, _ = core_mode_ref  # Such as `shop.Page[shop.Item:4411]:4420`.
        if ref not in self._names:
            words = [word.rpartition(".")[2] for word in re.split(r"[\[\],]|:\d+", ref)]
            name = re.sub(r"[^A-Za-z0-9]+", "_", "_".join(words)).strip("_") or "Value"
            if name in self._names.values():
                name = f"{name}-{len(self._names)}"
            self._names[ref] = DefsRef(name)
        return self._names[ref]

    def sort(self, value: Json, parent_key: str | None = None) -> Json:
        return value

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def encode_default(self, dft: object) -> object:
        return _json_default(dft)

    def handle_invalid_for_json_schema(self, schema: Mapping[str, object], error_info: str) -> Json:
        """Leave a mark for `Tidy`, which knows the parameter."""
        return {UNSUPPORTED: getattr(schema.get("cls"), "__name__", schema["type"])}

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> Json:
        result = super().tagged_union_schema(schema)
        if "discriminator" in result:
            self._tagged.append((result, result["discriminator"]["propertyName"]))
        return result

    def _with_bounds(self, schema: Mapping[str, object]) -> Json:
        """JSON Schema has no keywords for these constraints, so Pydantic leaves them out."""
        result: Json = getattr(super(), f"{schema['type']}_schema")(schema)
        bounds = _DECIMAL_BOUNDS if schema["type"] == "decimal" else _TIME_BOUNDS
        facts = [f"{word}: {schema[key]}" for key, word in bounds.items() if key in schema]
        return {**result, "description": f"({', '.join(facts)})"} if facts else result

    date_schema = datetime_schema = time_schema = decimal_schema = _with_bounds

    def typed_dict_schema(self, schema: core_schema.TypedDictSchema) -> Json:
        result = super().typed_dict_schema(schema)
        signature = schema.get("metadata", {}).get(SIGNATURE_KEY)
        if signature is None:
            return _described(result, schema.get("cls"))
        result = object_schema(signature, result["properties"])
        return {**result, "description": signature.description}

    def model_schema(self, schema: core_schema.ModelSchema) -> Json:
        return _described(super().model_schema(schema), schema["cls"])

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> Json:
        result = super().dataclass_schema(schema)
        for field in dataclasses.fields(schema["cls"]):
            if not field.init and field.name in result["properties"]:
                del result["properties"][field.name]
                required = result.get("required", ())
                result["required"] = [key for key in required if key != field.name]
        return _described(result, schema["cls"])


def _require_tag(union: Json, tag: str, root: Json) -> None:
    """Pydantic picks a member by its tag, so it must be sent even where it has a default."""
    waiting = [union]
    while waiting:
        member = waiting.pop()
        if "$ref" in member:
            member = resolve(root, member["$ref"])
        waiting += member.get("oneOf", ())
        required = member.get("required", ())
        if tag in member.get("properties", ()) and tag not in required:
            member["required"] = [*required, tag]


def _described(schema: Json, cls: type | None) -> Json:
    """Return the schema of a class that Pydantic reads, closed and with its docstring's texts."""
    if cls is None or "properties" not in schema:
        return schema
    doc = class_doc(cls)
    texts = _field_texts(cls, doc.fields)
    for key, field in schema["properties"].items():
        field.setdefault("description", texts.get(key, ""))
    description = schema.get("description", "")
    is_raw_docstring = description.split() == (cls.__doc__ or "").split()
    if not description or is_raw_docstring:
        description = doc.description
    described = {"type": "object", **schema, "description": description}
    described.setdefault("additionalProperties", False)
    return described


def _field_texts(cls: type, documented: dict[str, str]) -> dict[str, str]:
    """Return each field's text by its name in JSON. One in `Annotated` beats the docstring's."""
    texts = dict(documented)
    fields: dict[str, Any] = getattr(cls, "__pydantic_fields__", None) or getattr(
        cls, "__dataclass_fields__", {}
    )
    for name, field in fields.items():
        if isinstance(field, dataclasses.Field):
            key, metadata = name, getattr(field.type, "__metadata__", ())
        else:
            alias = field.validation_alias
            key, metadata = alias if isinstance(alias, str) else name, field.metadata
        annotated = next(filter(None, map(text_in, metadata)), None)
        texts[key] = annotated or documented.get(name, "")
    return texts


class Tidy(Walker):
    """Removes titles and null defaults, and reports a type that has no JSON form."""

    def enter(self, node: Json, place: Place) -> Json:
        if UNSUPPORTED in node:
            raise unreadable(node[UNSUPPORTED])
        node.pop("title", None)
        node.pop("discriminator", None)
        if "default" in node and node["default"] is None:
            del node["default"]
        description = tidy_text(node.pop("description", ""))
        if description:
            node["description"] = description
        return node
