"""Gemini's other spellings, turned into the ones that we read.

The SDK has snake_case keys and bytes where the REST API has camelCase and base64. A schema may be
in a subset of OpenAPI, where we use JSON Schema.
"""

from __future__ import annotations

import base64
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from chatspec._core.json_data import MAX_DEPTH, Json, copy_of
from chatspec.providers._raw import plain
from chatspec.schema._walk import Place, Walker, children_of

_USERS_OWN = {"args", "response", "partMetadata", "labels", "default", "example"}
"""What is under these keys is the user's data, and keeps its spelling."""
_KEYED_BY_NAME = ("properties", "defs")
_SDK_ONLY = {"parsed", "sdkHttpResponse", "automaticFunctionCallingHistory"}


class SchemaKeys(NamedTuple):
    """The two keys under which one schema may be given."""

    openapi: str
    json_schema: str


TOOL_SCHEMA = SchemaKeys("parameters", "parametersJsonSchema")
FORMAT_SCHEMA = SchemaKeys("responseSchema", "responseJsonSchema")


def in_rest_spelling(value: object) -> Json:
    """Return a copy with camelCase keys, base64 for bytes, and no nulls."""
    return plain(_respell(value, MAX_DEPTH))


@lru_cache(maxsize=1024)
def _camel(key: str) -> str:
    if key.startswith("_"):
        return key
    first, *others = key.split("_")
    return first + "".join(word.capitalize() for word in others)


def _respell(value: object, room: int, keys_are_names: bool = False) -> object:
    """`room` is how many more levels it may nest. `plain` refuses what is left below that."""
    if type(value) is str:
        return value
    if hasattr(value, "model_dump"):
        value = value.model_dump(exclude_none=True, exclude={"parsed"}, warnings=False)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if not room or not isinstance(value, (dict, list, tuple, Mapping)):
        return value
    if isinstance(value, (list, tuple)):
        return [_respell(item, room - 1) for item in value]
    if keys_are_names:
        return {name: _respell(item, room - 1) for name, item in value.items()}
    return _respell_fields(value, room)


def _respell_fields(fields: Mapping[object, object], room: int) -> dict[object, object]:
    spelt: dict[object, object] = {}
    for key, item in fields.items():
        if not isinstance(key, str):  # Left for `plain` to refuse, with its path.
            spelt[key] = item
            continue
        key = _camel(key)
        if item is None or key in _SDK_ONLY:
            continue
        if key in _USERS_OWN or key.endswith("JsonSchema"):
            spelt[key] = item
        else:
            spelt[key] = _respell(item, room - 1, key in _KEYED_BY_NAME)
    return spelt


class _FromOpenAPI(Walker):
    def enter(self, node: Json, place: Place) -> Json:
        node.pop("propertyOrdering", None)
        if isinstance(node.get("type"), str):
            kind = node["type"].lower()
            is_nullable = node.pop("nullable", None)
            node["type"] = [kind, "null"] if is_nullable else kind
        for key in ("minItems", "maxItems", "minLength", "maxLength"):
            if isinstance(node.get(key), str):  # The API writes 64-bit integers as strings.
                node[key] = int(node[key])
        return node


def to_json_schema(openapi: Json) -> Json:
    """Convert the OpenAPI subset of `parameters` and `responseSchema`."""
    return _FromOpenAPI(_with_json_refs(openapi), "a Gemini schema").run()


def _with_json_refs(openapi: Json) -> Json:
    """Gemini spells `$ref` and `$defs` without their dollar signs."""
    root = copy_of(openapi)
    if isinstance(root.get("defs"), dict):
        root["$defs"] = root.pop("defs")
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if isinstance(node.get("ref"), str):
            node["$ref"] = node.pop("ref").replace("#/defs/", "#/$defs/")
        waiting += children_of(node)
    return root
