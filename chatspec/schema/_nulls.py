"""Read null as "left out", which is the only way that strict mode can ask for a default."""

from __future__ import annotations

from typing import Any

from chatspec._core.json_data import Json
from chatspec.errors import MessageError, SchemaError
from chatspec.schema._walk import resolve, types_of


def drop_nulls(value: Any, root: Json, *, refuse_unknown: bool = False) -> None:
    """Delete, at any depth, each optional key that is null where its schema does not allow null."""
    _drop(value, [root], root, refuse_unknown)


def defaulted_keys(node: Json, root: Json) -> list[str]:
    """Return the keys of one object that `drop_nulls` would delete."""
    properties = node.get("properties", {})
    optional = (key for key in properties if _is_optional(node, key))
    return [key for key in optional if not _allows_null([properties[key]], root)]


def _drop(value: Any, schemas: list[Any], root: Json, refuse_unknown: bool) -> None:
    # Every branch of a union that could match is followed at once, so nothing is visited twice.
    branches = branches_of(schemas, root)
    if isinstance(value, list):
        arrays = [branch for branch in branches if "array" in (types_of(branch) or ["array"])]
        children = [
            (index, [item_schema(array, index) for array in arrays])
            for index, item in enumerate(value)
            if isinstance(item, (dict, list))
        ]
    else:
        objects = [branch for branch in branches if "object" in (types_of(branch) or ["object"])]
        if len(objects) > 1:
            objects = [branch for branch in objects if _fits(value, branch, root)] or objects
        children = []
        for key, item in list(value.items()):
            options = [property_schema(branch, key) for branch in objects]
            if refuse_unknown and options and all(option is False for option in options):
                raise MessageError("unknown argument", key)
            if isinstance(item, (dict, list)):
                children.append((key, options))
            elif item is None:
                optional = any(_is_optional(branch, key) for branch in objects)
                if optional and not _allows_null(options, root):
                    del value[key]
    for step, options in children:
        try:
            _drop(value[step], options, root, refuse_unknown)
        except MessageError as error:
            raise error.under(step) from None


def branches_of(schemas: list[Any], root: Json) -> list[Json]:
    found: list[Json] = []
    seen, waiting = set(), list(schemas)
    while waiting:
        node = waiting.pop()
        node = {} if node is True else node
        if not isinstance(node, dict) or (node and id(node) in seen):
            continue
        seen.add(id(node))
        members = node.get("anyOf") or node.get("oneOf") or node.get("allOf")
        if isinstance(node.get("$ref"), str):
            try:
                waiting.append(resolve(root, node["$ref"]))
            except SchemaError:  # A hand-written schema may point elsewhere: assume anything.
                found.append({})
        elif isinstance(members, list) and "properties" not in node:
            waiting += members
        else:
            found.append(node)
    return found


def _typed(node: Json, keyword: str, kind: type) -> Any:
    """A hand-written schema is sent as it is, so a malformed keyword is only passed over here."""
    value = node.get(keyword)
    return value if isinstance(value, kind) else kind()


def required_keys(node: Json) -> list[str]:
    """Return the keys that an object must have."""
    return [key for key in _typed(node, "required", list) if isinstance(key, str)]


def item_schema(array: Json, index: int) -> Any:
    positions = _typed(array, "prefixItems", list)
    return positions[index] if index < len(positions) else array.get("items", True)


def property_schema(branch: Json, key: str) -> Any:
    patterns = _typed(branch, "patternProperties", dict)
    other = (
        {"anyOf": [*patterns.values()]} if patterns else branch.get("additionalProperties", True)
    )
    return _typed(branch, "properties", dict).get(key, other)


def _is_optional(branch: Json, key: str) -> bool:
    return key in _typed(branch, "properties", dict) and key not in required_keys(branch)


def _admits(branch: Json, value: Any) -> bool:
    return bool(
        branch.get("const", value) == value and value in (_typed(branch, "enum", list) or [value])
    )


def _allows_null(schemas: list[Any], root: Json) -> bool:
    return any(
        branch.get("nullable")
        or ("null" in (types_of(branch) or ["null"]) and _admits(branch, None))
        for branch in branches_of(schemas, root)
    )


def _fits(value: Json, branch: Json, root: Json) -> bool:
    """Tell, by its keys and tags alone, whether an object could belong to a branch."""
    for key, item in value.items():
        options = [property_schema(branch, key)]
        if item is None:
            if not (_is_optional(branch, key) or _allows_null(options, root)):
                return False
        elif not any(_admits(option, item) for option in branches_of(options, root)):
            return False
    return all(key in value for key in required_keys(branch))
