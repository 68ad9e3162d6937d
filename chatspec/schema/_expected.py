"""What a schema expects at one place in a value, for those who walk the two side by side.

Every branch of a union that could match is followed at once, so no value is visited twice. A
hand-written schema is sent as it is, so a malformed keyword is only passed over here.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

from chatspec._core.json_data import Json
from chatspec.errors import SchemaError
from chatspec.schema._walk import may_be, resolve

Container = TypeVar("Container", list[object], Json)


class Expected:
    """The schemas that a value may have, as `branches` with no reference or union at their top."""

    __slots__ = ("branches", "root")

    def __init__(self, schemas: Iterable[object], root: Json) -> None:
        self.root = root
        self.branches: list[Json] = []
        seen = set()
        waiting = list(schemas)
        while waiting:
            node = waiting.pop()
            if node is True:
                self.branches.append({})
            if not isinstance(node, dict) or id(node) in seen:
                continue
            seen.add(id(node))
            members = node.get("anyOf") or node.get("oneOf") or node.get("allOf")
            if isinstance(node.get("$ref"), str):
                waiting.append(_target_of(node["$ref"], root))
            elif isinstance(members, list) and "properties" not in node:
                waiting += members
            else:
                self.branches.append(node)

    def narrowed_to(self, kind: str) -> Expected:
        """Keep the branches that allow a JSON type."""
        kept = [branch for branch in self.branches if may_be(branch, kind)]
        return self if len(kept) == len(self.branches) else Expected(kept, self.root)

    def at_index(self, index: int) -> Expected:
        """Step into a list."""
        return Expected([_item_schema(branch, index) for branch in self.branches], self.root)

    def at_key(self, key: str) -> Expected:
        """Step into an object."""
        return Expected([_property_schema(branch, key) for branch in self.branches], self.root)

    def forbids_key(self, key: str) -> bool:
        """Tell a key that every branch rules out."""
        schemas = [_property_schema(branch, key) for branch in self.branches]
        return bool(schemas) and all(schema is False for schema in schemas)

    def allows_null(self) -> bool:
        """Tell whether null is a value here."""
        return any(map(_allows_null, self.branches))


def required_keys(node: Json) -> list[str]:
    """Return the keys that an object must have."""
    return [key for key in _keyword(node, "required", list) if isinstance(key, str)]


def is_optional(node: Json, key: str) -> bool:
    """Tell a key that an object names and does not require."""
    return key in _keyword(node, "properties", dict) and key not in _keyword(node, "required", list)


def allows_value(node: Json, value: object) -> bool:
    """Tell whether a value is among a node's choices, if it has any."""
    if "const" in node and node["const"] != value:
        return False
    choices = _keyword(node, "enum", list)
    return not choices or value in choices


def _allows_null(node: Json) -> bool:
    return bool(node.get("nullable")) or (may_be(node, "null") and allows_value(node, None))


def _target_of(ref: str, root: Json) -> object:
    try:
        return resolve(root, ref)
    except SchemaError:  # A hand-written schema may point elsewhere: assume anything.
        return True


def _item_schema(array: Json, index: int) -> object:
    positions = _keyword(array, "prefixItems", list)
    return positions[index] if index < len(positions) else array.get("items", True)


def _property_schema(node: Json, key: str) -> object:
    properties = _keyword(node, "properties", dict)
    if key in properties:
        return properties[key]
    patterns = _keyword(node, "patternProperties", dict)
    if patterns:  # Which one matches is not asked, since a pattern can be slow.
        return {"anyOf": list(patterns.values())}
    return node.get("additionalProperties", True)


def _keyword(node: Json, keyword: str, kind: type[Container]) -> Container:
    value = node.get(keyword)
    return value if isinstance(value, kind) else kind()
