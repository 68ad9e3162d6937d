"""Tool definitions as plain data, and their names."""

from __future__ import annotations

import re
import zlib
from collections.abc import Mapping
from typing import Literal

from chatspec._core.json_data import Json, copy_json, describe
from chatspec._core.provider_data import check_provider_data
from chatspec.errors import MessageError, SchemaError

_LEGAL = re.compile(r"[A-Za-z0-9_-]{1,64}")
_PORTABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_PORTABLE_PROPERTY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_SCHEMA_KEYS = ("input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")


def read_definition(given: Mapping[str, object]) -> Json:
    """Return a copy of a definition in Chat's wrapped form. Other kinds of tool pass unchanged."""
    if not isinstance(given, Mapping):
        raise SchemaError(f"expected a tool definition; got {describe(given)}.")
    try:
        definition: Json = copy_json(given)
        check_provider_data(definition.get("provider_data"))
    except MessageError as error:
        raise SchemaError(f"the tool definition is not JSON: {error}") from None
    kind = _kind_of(definition)
    if kind is None:
        return definition
    if kind not in definition:
        definition = {kind: _as_body(definition)}
    _check_body(definition[kind])
    definition.pop("type", None)
    return {"type": kind, **definition}


def _kind_of(definition: Json) -> Literal["function", "custom"] | None:
    if definition.keys().isdisjoint(("type", "name", "function")):
        return None
    kind = definition.get("type") or "function"
    if kind == "custom":  # To Anthropic, a custom tool is a function.
        has_schema = not definition.keys().isdisjoint(_SCHEMA_KEYS)
        return "function" if has_schema else "custom"
    return "function" if kind == "function" else None


def _as_body(flat: Json) -> Json:
    """Give a flat definition, from any API, the keys of the object inside Chat's."""
    flat.pop("type", None)
    for key in _SCHEMA_KEYS:
        if key in flat:
            flat["parameters"] = flat.pop(key)
    return flat


def _check_body(body: object) -> None:
    if not isinstance(body, dict) or not isinstance(body.get("name"), str) or not body["name"]:
        raise SchemaError("a tool definition needs a name.")
    for key, expected in (("parameters", dict), ("description", str), ("format", dict)):
        if body.get(key) and not isinstance(body[key], expected):
            raise SchemaError(f"{body['name']}: {key} must be a {expected.__name__}.")


def is_providers_own(given: object) -> bool:
    """Tell the definition of a tool that is neither a function nor a custom tool."""
    is_sdk_object = hasattr(given, "model_dump") and not callable(given)
    if is_sdk_object:
        given = copy_json(given)
    if not isinstance(given, Mapping) or not given:
        return False
    return read_definition(given).get("type") not in ("function", "custom")


def name_from_python(own_name: str) -> str:
    """Make a legal name: `Page[int]` becomes `Page_int`, and `<lambda>` becomes `lambda`."""
    return legal_name("_".join(re.findall(r"[^\[\]<>, |]+", own_name)))


def checked_name(given: object) -> str:
    """Return a name that the user gave, or raise `SchemaError`."""
    if not isinstance(given, str) or not _LEGAL.fullmatch(given):
        raise SchemaError(f"the name {given!r} must be 1 to 64 letters, digits, _ or -.")
    return given


def legal_name(name: str) -> str:
    """Like `portable_name`, for providers that allow any first character."""
    return name if _LEGAL.fullmatch(name) else portable_name(name)


def portable_name(name: str) -> str:
    """Return a name that every provider takes. A checksum keeps changed names distinct."""
    if _PORTABLE.fullmatch(name):
        return name
    stem = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if not re.match("[A-Za-z_]", stem):
        stem = f"_{stem}"
    return f"{stem[:55]}_{zlib.crc32(name.encode('utf-8', 'replace')):08x}"


def portable_property(name: str) -> str:
    """Return a parameter name that every provider takes."""
    return name if _PORTABLE_PROPERTY.fullmatch(name) else portable_name(name)


def with_portable_properties(schema: Json, pattern: str) -> Json:
    """Rename the parameters that a provider would refuse. A `Tool` knows them by both names."""
    properties = schema.get("properties")
    if not isinstance(properties, dict):
        return schema
    refused = [name for name in properties if not re.fullmatch(pattern, name)]
    if not refused:
        return schema
    names = {name: portable_property(name) for name in refused}
    renamed = dict(schema)
    renamed["properties"] = {names.get(name, name): one for name, one in properties.items()}
    if isinstance(schema.get("required"), list):
        renamed["required"] = [names.get(str(name), name) for name in schema["required"]]
    return renamed
