"""Restate a JSON Schema in the subset that a provider takes."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal, NamedTuple

from chatspec._core.json_data import Json, copy_json
from chatspec.errors import SchemaError
from chatspec.schema._mend import JSON_TYPES, mend_type, require_wrapper, unknown_type
from chatspec.schema._walk import Place, Walker, refs_in, types_of


class Dialect(NamedTuple):
    """What a provider's schemas may say. `keywords` is in addition to the structural ones."""

    keywords: frozenset[str]
    recursion: Literal["allowed", "refused", "optional"]
    formats: frozenset[str] = frozenset()
    refused_patterns: str = ""
    closed: bool = True
    all_required: bool = False


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_STRUCTURE = _words(
    "type description properties required additionalProperties items anyOf $ref enum"
)
_SILENT = _words("title $schema $id $comment $anchor discriminator readOnly writeOnly")
_FORMATS = _words("date-time time date duration email hostname ipv4 ipv6 uuid")
_LOOKAROUND = r"\(\?<?[=!]"
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_NULL = {"type": "null"}
_OR_PLAIN = "or pass strict=False."

CHAT_STRICT = Dialect(
    _words("const pattern format minItems maxItems multipleOf")
    | _words("minimum maximum exclusiveMinimum exclusiveMaximum"),
    "allowed",
    _FORMATS,
    _LOOKAROUND,
    all_required=True,
)


def to_dialect(schema: Json, dialect: Dialect | None, label: str) -> Json:
    """Return a fresh schema in a dialect, or with None, just one that has an object at its root.

    Constraints that the dialect cannot state move to the description.
    """
    require_wrapper(schema, label)
    if dialect is None:
        is_plain = schema.get("type") == "object" and schema.keys().isdisjoint(_ROOT_REFUSED)
        result = schema if is_plain else _ObjectRoot(schema, label).run()
    else:
        walker = _StrictLimits if dialect.all_required else _Restater
        result = walker(schema, label, dialect).run()
        _limit_recursion(result, dialect, label)
    try:
        copy: Json = copy_json(result)
    except ValueError as error:
        raise SchemaError(f"{label}: {error}") from None
    return copy


_ROOT_REFUSED = ("$ref", "allOf", "anyOf", "oneOf", "enum", "not")


def _note(node: Json, facts: dict[str, Any]) -> None:
    """Say in words what the keywords cannot."""
    if facts:
        try:
            shown = (f"{key}: {json.dumps(facts[key], ensure_ascii=False)}" for key in facts)
            node["description"] = f"{node.get('description', '')} ({', '.join(shown)})".lstrip()
        except (TypeError, ValueError, RecursionError) as error:
            raise SchemaError(f"the schema is not JSON: {error}") from None


class _ObjectRoot(Walker):
    """Providers refuse combinators at the root, strict or not."""

    def enter(self, node: Json, place: Place) -> Json:
        if place.depth:
            return node
        node = self.merge_all_of(node)
        merged = dict(node.get("properties", {}))
        for branch in [*node.get("anyOf", ()), *node.get("oneOf", ())]:
            properties = self.merge_all_of({"allOf": [branch]}).get("properties", {})
            node["properties"] = merged
            for name, schema in properties.items():
                same = merged.get(name, schema) is schema or merged[name] is True
                merged[name] = schema if same else {"anyOf": [merged[name], schema]}
        _note(node, {key: node.pop(key) for key in _ROOT_REFUSED if key in node})
        if "object" not in (types_of(node) or ["object"]):
            raise SchemaError(f"the root must be an object; got {node['type']}.")
        return {"type": "object", "properties": {}, **node} | {"type": "object"}

    def merge_all_of(self, node: Json) -> Json:
        """Fold the members of an `allOf` into one node."""
        members = list(reversed(node.pop("allOf", ())))
        if not members:
            return node
        properties, required = dict(node.get("properties", {})), list(node.get("required", ()))
        clashes: dict[str, list[Any]] = {}
        while members:
            member = self.inline(self.open(members.pop()))
            members += reversed(member.pop("allOf", ()))
            for keyword, value in member.items():
                if keyword == "properties":
                    node[keyword] = properties
                    for name, new in value.items():
                        properties[name] = (
                            {"allOf": [properties[name], new]} if name in properties else new
                        )
                elif keyword == "required":
                    required += value
                elif node.setdefault(keyword, value) is not value and keyword not in _STRUCTURE:
                    clashes.setdefault(keyword, []).append(value)
        _note(node, {f"also {keyword}": values for keyword, values in clashes.items()})
        return node | {"required": list(dict.fromkeys(required))} if required else node


class _Restater(_ObjectRoot):
    def __init__(self, root: Json, label: str, dialect: Dialect) -> None:
        super().__init__(root, label)
        self._dialect = dialect

    def enter(self, node: Json, place: Place) -> Json:
        if not JSON_TYPES.issuperset(types_of(node)):
            if self._dialect.closed:  # Strict mode promises the schema as it is written.
                raise unknown_type(node["type"])
            mend_type(node)
        node = super().enter(node, place)
        members = node.get("allOf", ())
        if len(members) == 1 and "properties" not in node:  # Keeps a recursive $ref a reference.
            node = {**self.open(node.pop("allOf")[0]), **node}
        node = self.merge_all_of(node)
        if node.pop("nullable", None) is True and place.depth:
            return {"anyOf": [node, dict(_NULL)]}
        if node.get("required") and ("properties" in node or "object" in types_of(node)):
            # A name that is only required may have any value.
            known = node.get("properties", {})
            node["properties"] = known | {key: {} for key in node["required"] if key not in known}
        facts: Json = {}
        self._restate_union(node, facts)
        self._restate_choices(node, facts)
        self._restate_array(node, facts)
        for keyword in list(node):
            if keyword in _SILENT or (keyword == "default" and node[keyword] is None):
                del node[keyword]
            elif not self._can_say(keyword, node):
                facts[keyword] = node.pop(keyword)
        if self._dialect.closed:
            self._close(node, place)
        _note(node, facts)
        return node

    def _can_say(self, keyword: str, node: Json) -> bool:
        if "$ref" in node:
            return keyword in ("$ref", "description")
        if keyword not in self._dialect.keywords:
            return keyword in _STRUCTURE
        if keyword == "format":
            return node[keyword] in self._dialect.formats
        if keyword == "pattern":
            return not re.search(self._dialect.refused_patterns, node[keyword])
        if keyword == "minItems" and "maxItems" not in self._dialect.keywords:
            return node[keyword] in (0, 1)
        return True

    def _restate_union(self, node: Json, facts: Json) -> None:
        if "oneOf" in node and "anyOf" not in node:
            node["anyOf"] = node.pop("oneOf")
        if "anyOf" in node and ("type" in node or "properties" in node):
            typed = all(isinstance(one, dict) and _is_typed(one) for one in node["anyOf"])
            if typed and "properties" not in node:
                del node["type"]
            else:
                facts["anyOf"] = node.pop("anyOf")

    def _restate_choices(self, node: Json, facts: Json) -> None:
        values = [node["const"]] if "const" in node else node.get("enum")
        if not values:
            return
        if "type" in node and "const" not in node:
            fitting = [value for value in values if _is_of_type(value, types_of(node))]
            if not fitting:  # They contradict the type, so the model must make of them what it can.
                facts["enum"] = node.pop("enum")
                return
            values = node["enum"] = fitting
        kinds = list(dict.fromkeys(_JSON_TYPES.get(type(value)) for value in values))
        if "type" not in node and None not in kinds:
            node["type"] = kinds[0] if len(kinds) == 1 else kinds
        if None in kinds and self._dialect.closed:
            raise SchemaError(f"strict mode needs scalar choices. Use strings, {_OR_PLAIN}")
        if "const" not in self._dialect.keywords:
            node.pop("const", None)
            node.pop("enum", None)
            (node if {*kinds} <= {"string", "integer", "number"} else facts)["enum"] = values

    def _restate_array(self, node: Json, facts: Json) -> None:
        if isinstance(node.get("items"), list):  # A tuple, as draft 7 wrote it.
            node["prefixItems"] = node.pop("items")
        if "prefixItems" not in node or "prefixItems" in self._dialect.keywords:
            return
        positions = node.pop("prefixItems")
        members = [*positions, *([node["items"]] if node.get("items") else [])]
        distinct = list({repr(member): member for member in members}.values())
        if len(distinct) > 1:
            facts["prefixItems"] = positions
        node["items"] = distinct[0] if len(distinct) == 1 else {"anyOf": distinct}

    def _close(self, node: Json, place: Place) -> None:
        if "properties" in node:
            node.setdefault("type", "object")
        if not _is_typed(node):
            raise SchemaError(f"strict mode needs a type, and Any has none. Name one, {_OR_PLAIN}")
        if "object" in types_of(node):
            extra = node.get("additionalProperties")
            has_keys = node.get("properties") or ("properties" in node and not place.depth)
            if extra not in (None, False) or (extra is None and not has_keys):
                raise SchemaError(
                    "strict mode needs fixed keys, and this object takes any. "
                    f"Describe the keys with a TypedDict or a model, {_OR_PLAIN}"
                )
            node["additionalProperties"] = False
            node.setdefault("properties", {})
        if "array" in types_of(node) and not node.get("items"):
            if node.get("maxItems") != 0:
                raise SchemaError(f"strict mode needs the type of the items. Name it, {_OR_PLAIN}")
            node["items"] = dict(_NULL)

    def leave(self, node: Json, place: Place) -> Json:
        if "$ref" in node and len(node) > 1 and self._dialect.recursion != "refused":
            return {"anyOf": [{"$ref": node.pop("$ref")}], **node}
        if self._dialect.all_required and "properties" in node:
            required = set(node.get("required", ()))
            node["properties"] = {
                name: schema if name in required else _nullable(schema)
                for name, schema in node["properties"].items()
                if schema is not False
            }
            node["required"] = list(node["properties"])
        return node


def _is_of_type(value: Any, kinds: list[str]) -> bool:
    kind = _JSON_TYPES.get(type(value), "array" if isinstance(value, list) else "object")
    is_whole_number = kind == "integer" or (kind == "number" and value.is_integer())
    return kind in kinds or (is_whole_number and not {"integer", "number"}.isdisjoint(kinds))


def _is_typed(node: Json) -> bool:
    return not node.keys().isdisjoint(("type", "$ref", "anyOf", "enum", "const"))


def _nullable(schema: Json) -> Json:
    """Let null stand for a property that is left out."""
    outside = {"description": schema.pop("description")} if "description" in schema else {}
    members = schema["anyOf"] if schema.keys() == {"anyOf"} else [schema]
    if _NULL not in members:
        members = [*members, dict(_NULL)]
    return {"anyOf": members, **outside}


class _StrictLimits(_Restater):
    """Adds Chat's limits on the size of a strict schema."""

    _LIMITS = (
        ("properties", 5000),
        ("enum values", 1000),
        ("characters of names and values", 120_000),
    )

    def __init__(self, root: Json, label: str, dialect: Dialect) -> None:
        super().__init__(root, label, dialect)
        self._totals = (0, 0, 0)
        self._seen: set[str] = set()

    def leave(self, node: Json, place: Place) -> Json:
        names, values = node.get("properties", ()), node.get("enum", ())
        size = sum(len(value) for value in values if isinstance(value, str))
        if len(values) > 250 and size > 15_000:
            self._refuse(15_000, "characters in one enum of over 250 values")
        if "properties" in node and place.objects >= 10:
            self._refuse(10, "levels of objects")
        size += sum(map(len, names)) + len(str(node.get("const", "")))
        if "$ref" in node and node["$ref"] not in self._seen:
            self._seen.add(node["$ref"])
            size += len(node["$ref"].removeprefix("#/$defs/"))
        properties, choices, characters = self._totals
        self._totals = (properties + len(names), choices + len(values), characters + size)
        for total, (what, limit) in zip(self._totals, self._LIMITS, strict=True):
            if total > limit:
                self._refuse(limit, what)
        return super().leave(node, place)

    def _refuse(self, limit: int, what: str) -> None:
        raise SchemaError(f"strict mode allows {limit:,} {what}. Make it smaller, {_OR_PLAIN}")


def _limit_recursion(schema: Json, dialect: Dialect, label: str) -> None:
    if dialect.recursion == "allowed":
        return
    nodes = {"#": schema, **{f"#/$defs/{k}": node for k, node in schema.get("$defs", {}).items()}}
    edges = [(ref, target) for ref, node in nodes.items() for target in refs_in(node)]
    cyclic = _unsortable(edges) & _unsortable([(target, ref) for ref, target in edges])
    for ref in sorted(cyclic):
        node = nodes[ref]
        properties = node.get("properties", {})
        looping = [name for name in properties if not cyclic.isdisjoint(refs_in(properties[name]))]
        if dialect.recursion == "refused":
            raise SchemaError(
                f"{label}, parameter {(looping or [ref])[0]!r}: this provider's strict mode "
                f"takes no recursive type. Flatten it, {_OR_PLAIN}"
            )
        for name in looping:
            if name in node.get("required", ()):
                node["required"] = [other for other in node["required"] if other != name]
                if "$ref" in properties[name]:
                    properties[name] = {"anyOf": [properties[name]]}
                _note(properties[name], {"required": True})


def _unsortable(edges: list[tuple[str, str]]) -> set[str]:
    """Return the nodes that lead to a cycle."""
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for source, target in edges:
        sorter.add(source, target)
    left = {source for source, _ in edges}
    with suppress(CycleError):
        sorter.prepare()
    while ready := sorter.get_ready():
        left.difference_update(ready)
        sorter.done(*ready)
    return left
