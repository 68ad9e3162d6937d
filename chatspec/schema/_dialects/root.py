"""Put one plain object at a schema's root. Providers refuse combinators there, strict or not."""

from __future__ import annotations

from chatspec._core.json_data import Json
from chatspec.errors import SchemaError
from chatspec.schema._dialects.rules import STRUCTURE, note
from chatspec.schema._walk import Place, Walker, may_be

_REFUSED_AT_ROOT = ("$ref", "allOf", "anyOf", "oneOf", "enum", "not")


def has_object_root(schema: Json) -> bool:
    """Tell a schema that needs no change."""
    return schema.get("type") == "object" and schema.keys().isdisjoint(_REFUSED_AT_ROOT)


class ObjectRoot(Walker):
    """Gives the root the properties of all its branches, and describes the branches in words."""

    def enter(self, node: Json, place: Place) -> Json:
        if not place.is_root:
            return node
        node = self.merge_all_of(node)
        branches = [*node.get("anyOf", ()), *node.get("oneOf", ())]
        if branches:
            node["properties"] = self._properties_of_any(node, branches)
        note(node, {key: node.pop(key) for key in _REFUSED_AT_ROOT if key in node})
        if not may_be(node, "object"):
            raise SchemaError(f"the root must be an object; got {node['type']}.")
        root = {"type": "object", "properties": {}, **node}
        root["type"] = "object"  # It may have been a list.
        return root

    def _properties_of_any(self, node: Json, branches: list[object]) -> Json:
        merged = dict(node.get("properties", {}))
        for branch in branches:
            properties = self.merge_all_of({"allOf": [branch]}).get("properties", {})
            for name, schema in properties.items():
                earlier = merged.get(name, schema)
                if earlier is schema or earlier is True:
                    merged[name] = schema
                else:
                    merged[name] = {"anyOf": [earlier, schema]}
        return merged

    def merge_all_of(self, node: Json) -> Json:
        """Fold the members of an `allOf` into one node. Of two values, the first wins."""
        members = node.pop("allOf", None)
        if not members:
            return node
        waiting = members[::-1]
        properties = dict(node.get("properties", {}))
        required = list(node.get("required", ()))
        clashes: dict[str, list[object]] = {}
        while waiting:
            member = self.inline(self.open(waiting.pop()))
            waiting += reversed(member.pop("allOf", ()))
            for keyword, value in member.items():
                if keyword == "properties":
                    node["properties"] = properties
                    _add_properties(properties, value)
                elif keyword == "required":
                    required += value
                elif keyword not in node:
                    node[keyword] = value
                elif node[keyword] is not value and keyword not in STRUCTURE:
                    clashes.setdefault(f"also {keyword}", []).append(value)
        note(node, clashes)
        if required:
            node["required"] = list(dict.fromkeys(required))
        return node


def _add_properties(properties: Json, more: Json) -> None:
    for name, schema in more.items():
        properties[name] = {"allOf": [properties[name], schema]} if name in properties else schema
