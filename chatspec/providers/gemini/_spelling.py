"""Gemini data in the one spelling that we read: the REST API's."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from chatspec._core.json_data import MAX_DEPTH, Json, copy_json
from chatspec.providers._raw import plain
from chatspec.schema._walk import Place, Walker, children_of

_USERS_OWN = {"args", "response", "partMetadata", "labels", "default", "example"}
_SDK_ONLY = {"parsed", "sdkHttpResponse", "automaticFunctionCallingHistory"}


def in_rest_spelling(value: Any) -> Json:
    """Return a copy with camelCase keys, base64 for bytes, and no nulls."""
    return plain(_respell(value, MAX_DEPTH, False))


@lru_cache(maxsize=1024)
def _camel(key: str) -> str:
    first, *others = key.split("_")
    return first + "".join(word.capitalize() for word in others) if first else key


def _respell(value: Any, room: int, keys_are_names: bool) -> Any:
    if type(value) is str:
        return value
    if hasattr(value, "model_dump"):
        value = value.model_dump(exclude_none=True, exclude={"parsed"}, warnings=False)
    if isinstance(value, (Mapping, list, tuple)) and not room:
        return copy_json([], 0)
    if isinstance(value, (list, tuple)):
        return [_respell(item, room - 1, False) for item in value]
    if not isinstance(value, Mapping):
        return base64.b64encode(value).decode() if isinstance(value, bytes) else value
    spelt = {}
    for key, item in value.items():
        if keys_are_names or not isinstance(key, str):
            spelt[key] = _respell(item, room - 1, False)
        elif item is not None and (key := _camel(key)) not in _SDK_ONLY:
            as_is = key in _USERS_OWN or key.endswith("JsonSchema")
            spelt[key] = item if as_is else _respell(item, room - 1, key in ("properties", "defs"))
    return spelt


class _FromOpenAPI(Walker):
    def enter(self, node: Json, place: Place) -> Json:
        node.pop("propertyOrdering", None)
        if isinstance(node.get("type"), str):
            kind = node["type"].lower()
            node["type"] = [kind, "null"] if node.pop("nullable", None) else kind
        for key in ("minItems", "maxItems", "minLength", "maxLength"):
            if isinstance(node.get(key), str):  # The API writes 64-bit integers as strings.
                node[key] = int(node[key])
        return node


def to_json_schema(openapi: Json) -> Json:
    """Convert the OpenAPI subset of `parameters` and `responseSchema`."""
    return _FromOpenAPI(_with_json_refs(openapi), "a Gemini schema").run()


def _with_json_refs(openapi: Json) -> Json:
    """Gemini spells `$ref` and `$defs` without their dollar signs."""
    root: Json = copy_json(openapi)
    if isinstance(root.get("defs"), dict):
        root["$defs"] = root.pop("defs")
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if isinstance(node.get("ref"), str):
            node["$ref"] = node.pop("ref").replace("#/defs/", "#/$defs/")
        waiting += children_of(node)
    return root
