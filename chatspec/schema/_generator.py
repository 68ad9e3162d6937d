"""Pydantic's JSON Schema, with descriptions added, classes closed and noise removed."""

from __future__ import annotations

import dataclasses
import re
from enum import Enum
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from chatspec._core.json_data import Json, copy_json
from chatspec.errors import SchemaError
from chatspec.schema._class_docs import class_doc
from chatspec.schema._docstrings import tidy_text
from chatspec.schema._metadata import UNSUPPORTED, text_in
from chatspec.schema._signature import Signature
from chatspec.schema._walk import Place, Walker, resolve

FIXED_MODULES = {"builtins", "collections.abc", "datetime", "decimal", "pathlib", "typing", "uuid"}
_BOUNDS = {"ge": "earliest", "gt": "after", "le": "latest", "lt": "before"}
WAY_OUT = "Use a type with a JSON form, give the class a typed __init__, or mark it Injected."


def object_schema(signature: Signature, properties: Json) -> Json:
    """Make one object of the schemas of a signature's parameters."""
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
        elif (default := _json_default(parameter.default)) is not None:
            schema["default"] = default
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def _json_default(value: Any) -> Any:
    """Return a default as JSON, or None for a sentinel, a secret or an instance of a class."""
    if isinstance(value, (list, set, frozenset)) or type(value) is tuple:
        items = [_json_default(item) for item in value]
        is_whole = sum(item is None for item in items) == sum(item is None for item in value)
        ordered = sorted(items, key=repr) if isinstance(value, (set, frozenset)) else items
        return ordered if is_whole else None
    kind = type(value)
    is_choice = isinstance(value, Enum) and kind.__name__[0] != "_"
    if not is_choice and kind.__module__.partition(".")[0] not in FIXED_MODULES:
        return None
    try:
        if kind.__module__ != "builtins" or is_choice:
            return copy_json(to_jsonable_python(value))
        return copy_json(value) if kind in (str, int, float, bool, dict) else None
    except ValueError:
        return None


class Generator(GenerateJsonSchema):
    """Adds descriptions from docstrings, and closes each class against unknown keys."""

    def generate(self, schema: Any, mode: Any = "validation") -> Json:
        """Skip Pydantic's passes that rename and prune definitions: the walker does both."""
        self._tagged: list[tuple[Json, str]] = []
        self._names: dict[str, Any] = {}
        result = {**self.generate_inner(schema), "$defs": self.definitions}
        # Pydantic picks a branch by its tag, even where the tag has a default.
        for member, tag in self._tagged:
            member = resolve(result, member["$ref"]) if "$ref" in member else member
            self._tagged += [(inner, tag) for inner in member.get("oneOf", ())]
            if tag in member.get("properties", ()) and tag not in member.get("required", ()):
                member["required"] = [*member.get("required", ()), tag]
        return result

    def get_defs_ref(self, core_mode_ref: Any) -> Any:
        """Name a definition after its class, with no module path for the model to read."""
        ref = core_mode_ref[0]
        if ref not in self._names:
            words = [word.rpartition(".")[2] for word in re.split(r"[\[\],]|:\d+", ref)]
            name = re.sub(r"[^A-Za-z0-9]+", "_", "_".join(words)).strip("_") or "Value"
            is_taken = name in self._names.values()
            self._names[ref] = f"{name}-{len(self._names)}" if is_taken else name
        return self._names[ref]

    def tagged_union_schema(self, schema: Any) -> Json:
        result = super().tagged_union_schema(schema)
        if "discriminator" in result:
            self._tagged.append((result, result["discriminator"]["propertyName"]))
        return result

    def _with_bounds(self, schema: Any) -> Json:
        """JSON Schema has no keywords for these constraints, so Pydantic leaves them out."""
        result: Json = getattr(GenerateJsonSchema, f"{schema['type']}_schema")(self, schema)
        keys = ("max_digits", "decimal_places") if schema["type"] == "decimal" else _BOUNDS
        facts = ", ".join(
            f"{_BOUNDS.get(key, key)}: {schema[key]}" for key in keys if key in schema
        )
        return {**result, "description": f"({facts})"} if facts else result

    date_schema = datetime_schema = time_schema = decimal_schema = _with_bounds

    def sort(self, value: Any, parent_key: str | None = None) -> Any:
        return value

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        return _json_default(dft)

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Json:
        return {UNSUPPORTED: getattr(schema.get("cls"), "__name__", schema["type"])}

    def typed_dict_schema(self, schema: Any) -> Json:
        result = super().typed_dict_schema(schema)
        signature = schema.get("metadata", {}).get("chatspec_signature")
        if signature is None:
            return _describe(result, schema.get("cls"))
        result = object_schema(signature, result["properties"])
        return {**result, "description": signature.description}

    def model_schema(self, schema: Any) -> Json:
        return _describe(super().model_schema(schema), schema["cls"])

    def dataclass_schema(self, schema: Any) -> Json:
        result = super().dataclass_schema(schema)
        for field in dataclasses.fields(schema["cls"]):
            if not field.init and result["properties"].pop(field.name, None) is not None:
                result["required"] = [
                    key for key in result.get("required", ()) if key != field.name
                ]
        return _describe(result, schema["cls"])


def _describe(schema: Json, cls: type | None) -> Json:
    if cls is None or "properties" not in schema:
        return schema
    doc = class_doc(cls)
    declared = getattr(cls, "__pydantic_fields__", None) or getattr(cls, "__dataclass_fields__", {})
    texts = dict(doc.fields)
    for name, field in declared.items():
        metadata = (
            getattr(field.type, "__metadata__", ()) if hasattr(field, "type") else field.metadata
        )
        key = alias if isinstance(alias := getattr(field, "validation_alias", None), str) else name
        texts[key] = next(filter(None, map(text_in, metadata)), doc.fields.get(name, ""))
    for key, field in schema["properties"].items():
        field.setdefault("description", texts.get(key, ""))
    given = schema.get("description", "")
    from_docstring = not given or given.split() == (cls.__doc__ or "").split()
    description = doc.description if from_docstring else given
    return {"type": "object", **schema, "description": description} | {
        "additionalProperties": schema.get("additionalProperties", False)
    }


class Tidy(Walker):
    """Removes titles and null defaults, and reports a type that has no JSON form."""

    def enter(self, node: Json, place: Place) -> Json:
        if UNSUPPORTED in node:
            raise SchemaError(f"{node[UNSUPPORTED]} cannot be read from JSON. {WAY_OUT}")
        node.pop("title", None)
        if node.get("default", True) is None:
            del node["default"]
        if description := tidy_text(node.pop("description", "")):
            node["description"] = description
        node.pop("discriminator", None)
        return node


class InlineEnums(Tidy):
    """Makes a schema that needs no definitions, and so can be composed with others."""

    def enter(self, node: Json, place: Place) -> Json:
        if "$ref" in node:
            node = self.inline(node)
            if "enum" not in node:
                raise SchemaError("only a schema without definitions can be composed.")
        return super().enter(node, place)
