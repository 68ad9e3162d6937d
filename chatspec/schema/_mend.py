"""Restate what providers refuse in a plain schema, where the meaning is clear."""

from __future__ import annotations

from chatspec._core.json_data import Json
from chatspec.errors import SchemaError
from chatspec.schema._walk import SUBSCHEMA_KEYWORDS, at_parameter, children_of, types_of

JSON_TYPES = frozenset(("object", "array", "string", "number", "integer", "boolean", "null"))
_PYTHON_NAMES = {
    "dict": "object",
    "list": "array",
    "tuple": "array",
    "str": "string",
    "float": "number",
    "int": "integer",
    "bool": "boolean",
}
_PARENT_KEYWORDS = SUBSCHEMA_KEYWORDS | {"$defs", "definitions"}
_ROOT_KEYWORDS = ("properties", "$ref", "allOf", "anyOf", "oneOf", "additionalProperties")


def mend(schema: Json, label: str) -> None:
    """Mend a tool's parameters in place, or raise `SchemaError`. What was valid stays valid."""
    require_wrapper(schema, label)
    if schema.get("properties") is None:
        schema["properties"] = {}
    waiting = [schema]
    while waiting:
        node = waiting.pop()
        kind = node.get("type")
        is_one_known_type = type(kind) is str and kind in JSON_TYPES
        if kind is not None and not is_one_known_type:
            try:
                mend_type(node)
            except SchemaError as error:
                raise at_parameter(error, label, _path_to(node, schema) or ()) from None
        if "array" in types_of(node):
            mend_tuple(node)
            if node.get("items") is None:
                node["items"] = {}  # This allows anything, as leaving it out does.
        if not _PARENT_KEYWORDS.isdisjoint(node):
            waiting += children_of(node)


def _path_to(wanted: Json, node: Json) -> list[str] | None:
    """Return the property names that lead from a node to one under it."""
    if node is wanted:
        return []
    properties = node.get("properties")
    named = properties.items() if isinstance(properties, dict) else ()
    for child in children_of(node):
        path = _path_to(wanted, child)
        if path is not None:
            return [name for name, one in named if one is child] + path
    return None


def require_wrapper(schema: Json, label: str) -> None:
    """Refuse parameters that are listed at the root, where a provider would see none of them."""
    if not schema.keys().isdisjoint(_ROOT_KEYWORDS):
        return
    for name, value in schema.items():
        is_schema = isinstance(value, dict) and isinstance(value.get("type"), str)
        if is_schema and not name.startswith(("$", "x-")) and name not in SUBSCHEMA_KEYWORDS:
            raise SchemaError(f'{label}, parameter {name!r}: it must be under "properties".')


def unknown_type(kind: object) -> SchemaError:
    """Return the error for a `type` that JSON Schema does not have."""
    known = ", ".join(sorted(JSON_TYPES))
    return SchemaError(f"{str(kind)[:40]!r} is not a JSON Schema type. Use one of {known}.")


def mend_type(node: Json) -> None:
    """Read a type that is in capitals, or has Python's name."""
    names = [str(kind).lower() for kind in types_of(node)]
    kinds = [_PYTHON_NAMES.get(name, name) for name in names]
    if kinds == ["any"]:
        del node["type"]
        return
    for kind in kinds:
        if kind not in JSON_TYPES:
            raise unknown_type(kind)
    node["type"] = kinds if isinstance(node["type"], list) else kinds[0]


def mend_tuple(node: Json) -> None:
    """Restate a tuple as draft 7 wrote it, with a list in `items`."""
    if not isinstance(node.get("items"), list):
        return
    node["prefixItems"] = node.pop("items")
    others = node.pop("additionalItems", None)
    if others is False:
        node["maxItems"] = len(node["prefixItems"])
    elif isinstance(others, dict):
        node["items"] = others
