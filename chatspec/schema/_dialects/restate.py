"""The rewriting of each node into a dialect's keywords."""

from __future__ import annotations

import re

from chatspec._core.json_data import Json
from chatspec.errors import SchemaError
from chatspec.schema._dialects.root import ObjectRoot
from chatspec.schema._dialects.rules import OR_PLAIN, STRUCTURE, Dialect, note, words
from chatspec.schema._mend import JSON_TYPES, mend_tuple, mend_type, unknown_type
from chatspec.schema._walk import Place, types_of

_NOT_WORTH_A_NOTE = words("title $schema $id $comment $anchor discriminator readOnly writeOnly")
_TYPING_KEYWORDS = words("type $ref anyOf enum const")
_SCALAR_TYPES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    type(None): "null",
}
_ENUM_TYPES = {"string", "integer", "number"}  # All that a dialect with no `const` can list.


class Restater(ObjectRoot):
    """Each step edits a node in place, and puts in `facts` what it had to take out."""

    def __init__(self, root: Json, label: str, dialect: Dialect) -> None:
        super().__init__(root, label)
        self._dialect = dialect

    def enter(self, node: Json, place: Place) -> Json:
        if not JSON_TYPES.issuperset(types_of(node)):
            if self._dialect.closed:  # Strict mode promises the schema as it is written.
                raise unknown_type(node["type"])
            mend_type(node)
        if place.is_root:
            node = super().enter(node, place)
        if "allOf" in node:
            node = self._without_all_of(node)
        if node.pop("nullable", None) is True and not place.is_root:
            return {"anyOf": [node, {"type": "null"}]}

        facts: dict[str, object] = {}
        if node.get("required"):
            _declare_required(node)
        if "anyOf" in node or "oneOf" in node:
            _restate_union(node, facts)
        if "enum" in node or "const" in node:
            self._restate_choices(node, facts)
        if "items" in node or "prefixItems" in node:
            self._restate_tuple(node, facts)
        self._take_unsayable(node, facts)
        if self._dialect.closed:
            _close(node, place)
        note(node, facts)
        return node

    def leave(self, node: Json, place: Place) -> Json:
        # A `$ref` must stand alone, except in the one dialect that also refuses recursion.
        has_words_beside_ref = "$ref" in node and "description" in node
        if has_words_beside_ref and self._dialect.recursion != "refused":
            return {"anyOf": [{"$ref": node.pop("$ref")}], **node}
        if self._dialect.all_required and "properties" in node:
            _require_all(node)
        return node

    def _without_all_of(self, node: Json) -> Json:
        if len(node["allOf"]) == 1 and "properties" not in node:
            (only,) = node.pop("allOf")
            node = {**self.open(only), **node}  # This keeps a recursive $ref a reference.
        return self.merge_all_of(node)

    def _take_unsayable(self, node: Json, facts: dict[str, object]) -> None:
        for keyword in list(node):
            if keyword in _NOT_WORTH_A_NOTE or (keyword == "default" and node[keyword] is None):
                del node[keyword]
            elif not self._can_say(keyword, node):
                facts[keyword] = node.pop(keyword)

    def _can_say(self, keyword: str, node: Json) -> bool:
        if "$ref" in node:
            return keyword in ("$ref", "description")
        if keyword not in self._dialect.keywords:
            return keyword in STRUCTURE
        if keyword == "format":
            return node["format"] in self._dialect.formats
        if keyword == "pattern":
            return not re.search(self._dialect.refused_patterns, node["pattern"])
        if keyword == "minItems" and "maxItems" not in self._dialect.keywords:
            return node["minItems"] in (0, 1)  # It can only say that a list is not empty.
        return True

    def _restate_choices(self, node: Json, facts: dict[str, object]) -> None:
        values = [node["const"]] if "const" in node else node["enum"]
        if not values:
            return
        if "type" in node and "const" not in node:
            values = [value for value in values if _is_of_type(value, types_of(node))]
            if not values:  # They contradict the type, so the model must make of them what it can.
                facts["enum"] = node.pop("enum")
                return
            node["enum"] = values
        kinds = list(dict.fromkeys(_SCALAR_TYPES.get(type(value)) for value in values))
        are_scalars = None not in kinds
        if not are_scalars and self._dialect.closed:
            raise SchemaError(f"strict mode needs scalar choices. Use strings, {OR_PLAIN}")
        if are_scalars and "type" not in node:
            node["type"] = kinds[0] if len(kinds) == 1 else kinds
        if "const" not in self._dialect.keywords:
            node.pop("const", None)
            node.pop("enum", None)
            if _ENUM_TYPES.issuperset(kinds):
                node["enum"] = values
            else:
                facts["enum"] = values

    def _restate_tuple(self, node: Json, facts: dict[str, object]) -> None:
        """Without `prefixItems`, every item may be what any position is."""
        mend_tuple(node)
        if "prefixItems" not in node or "prefixItems" in self._dialect.keywords:
            return
        positions = node.pop("prefixItems")
        members = [*positions, node["items"]] if node.get("items") else positions
        distinct = list({repr(member): member for member in members}.values())
        if len(distinct) > 1:
            facts["prefixItems"] = positions
        node["items"] = distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _declare_required(node: Json) -> None:
    """A name that is only required may have any value."""
    if "properties" in node or "object" in types_of(node):
        known = node.get("properties", {})
        node["properties"] = known | {key: {} for key in node["required"] if key not in known}


def _restate_union(node: Json, facts: dict[str, object]) -> None:
    """No dialect takes `oneOf`, or a union beside a type."""
    if "anyOf" not in node:
        node["anyOf"] = node.pop("oneOf")
    if "properties" in node:
        facts["anyOf"] = node.pop("anyOf")
    elif "type" in node:
        if all(map(_is_typed, node["anyOf"])):
            del node["type"]
        else:
            facts["anyOf"] = node.pop("anyOf")


def _close(node: Json, place: Place) -> None:
    """Refuse a node that leaves a type or a key open."""
    if "properties" in node:
        node.setdefault("type", "object")
    if not _is_typed(node):
        raise SchemaError(f"strict mode needs a type, and Any has none. Name one, {OR_PLAIN}")
    kinds = types_of(node)
    if "object" in kinds:
        if _takes_any_key(node, place):
            raise SchemaError(
                "strict mode needs fixed keys, and this object takes any. "
                f"Describe the keys with a TypedDict or a model, {OR_PLAIN}"
            )
        node["additionalProperties"] = False
        node.setdefault("properties", {})
    if "array" in kinds and not node.get("items"):
        if node.get("maxItems") != 0:
            raise SchemaError(f"strict mode needs the type of the items. Name it, {OR_PLAIN}")
        node["items"] = {"type": "null"}


def _takes_any_key(node: Json, place: Place) -> bool:
    """An object that names its keys is taken to mean only those. The root may name none."""
    others = node.get("additionalProperties")
    if others is not None:
        return others is not False
    is_empty_root = "properties" in node and place.is_root
    return not node.get("properties") and not is_empty_root


def _require_all(node: Json) -> None:
    required = set(node.get("required", ()))
    node["properties"] = {
        name: schema if name in required else _nullable(schema)
        for name, schema in node["properties"].items()
        if schema is not False
    }
    node["required"] = list(node["properties"])


def _nullable(schema: Json) -> Json:
    """Let null stand for a property that is left out."""
    outside = {"description": schema.pop("description")} if "description" in schema else {}
    members = schema["anyOf"] if schema.keys() == {"anyOf"} else [schema]
    if {"type": "null"} not in members:
        members = [*members, {"type": "null"}]
    return {"anyOf": members, **outside}


def _is_of_type(value: object, kinds: list[str]) -> bool:
    kind = _SCALAR_TYPES.get(type(value), "array" if isinstance(value, list) else "object")
    is_whole_number = type(value) is int or (type(value) is float and value.is_integer())
    return kind in kinds or (is_whole_number and ("integer" in kinds or "number" in kinds))


def _is_typed(node: object) -> bool:
    return isinstance(node, dict) and not _TYPING_KEYWORDS.isdisjoint(node)
