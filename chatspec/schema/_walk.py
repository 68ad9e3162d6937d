"""The one walker over JSON Schemas."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from chatspec._core.json_data import MAX_DEPTH, Json, describe
from chatspec.errors import SchemaError

MAX_NODES = 100_000

_ONE = {"items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"}
_MANY = {"anyOf", "oneOf", "allOf", "prefixItems"}
_NAMED = {"properties", "patternProperties", "dependentSchemas"}
SUBSCHEMA_KEYWORDS = _ONE | _MANY | _NAMED
_KINDS: dict[str, Any] = {
    **dict.fromkeys([*_MANY, "required", "enum"], list),
    **dict.fromkeys(_NAMED, dict),
    **dict.fromkeys(["$ref", "description", "format", "pattern"], str),
    "type": (str, list),
}
_ESCAPE = re.compile(r"(?:%[0-9A-Fa-f]{2})+")


class Place(NamedTuple):
    """Where a node is: the property names that lead to it, and its depth in its definition."""

    path: tuple[str, ...] = ()
    depth: int = 0
    objects: int = 0


def resolve(root: Json, ref: str) -> Any:
    """Return the node that a local `$ref` points to."""
    node: Any = root
    try:
        if ref != "#" and not ref.startswith("#/"):
            raise LookupError
        for step in ref.split("/")[1:]:
            step = _ESCAPE.sub(lambda run: bytes.fromhex(run[0].replace("%", "")).decode(), step)
            step = step.replace("~1", "/").replace("~0", "~")
            node = node[int(step)] if isinstance(node, list) else node[step]
    except (LookupError, TypeError, ValueError):
        raise SchemaError(f"$ref {ref!r} does not point into this schema.") from None
    return node


def children_of(node: Json) -> Iterator[Json]:
    """Yield the schemas directly under a node, its definitions included."""
    for keyword, value in node.items():
        if keyword in _NAMED or keyword in ("$defs", "definitions"):
            members = list(value.values()) if isinstance(value, dict) else []
        elif keyword in _ONE or keyword in _MANY:
            members = value if isinstance(value, list) else [value]
        else:
            continue
        yield from (member for member in members if isinstance(member, dict))


def refs_in(node: Any) -> Iterator[str]:
    """Yield the references under a node that has been through a `Walker`."""
    if isinstance(node, dict):
        for keyword, value in node.items():
            if keyword == "$ref":
                yield value
            elif keyword in _ONE or keyword in _MANY or keyword in _NAMED:
                children = value.values() if keyword in _NAMED else value
                for child in children if isinstance(value, list) or keyword in _NAMED else [value]:
                    yield from refs_in(child)


def types_of(node: Json) -> list[Any]:
    """Return a node's `type` as a list."""
    declared = node.get("type", [])
    return declared if isinstance(declared, list) else [declared]


class Walker:
    """Rebuilds a schema, node by node. Subclasses override `enter` and `leave`.

    References are not expanded: each target is visited once and lands in the top-level `$defs`.
    Values that are not schemas, such as `enum` lists, are shared with the original.
    """

    def __init__(self, root: Json, label: str) -> None:
        self.root = root
        self._label = label
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()
        self._waiting: list[tuple[str, Place]] = []
        self._room = MAX_NODES
        self._place = Place()

    def enter(self, node: Json, place: Place) -> Json:
        """Edit a fresh shallow copy of a node, before its children are visited."""
        return node

    def leave(self, node: Json, place: Place) -> Json:
        """Edit a node, after its children are visited."""
        return node

    def run(self) -> Json:
        """Return the new schema, or raise a `SchemaError` that names the parameter at fault."""
        try:
            root = self.inline(self.open(self.root))  # Providers want the object itself there.
            result: Json = self._visit(root, Place())
            definitions = {
                self._names[ref]: self._visit(resolve(self.root, ref), Place(place.path, 1))
                for ref, place in self._waiting
            }
        except SchemaError as error:
            where = f", parameter {'.'.join(self._place.path)!r}" if self._place.path else ""
            raise SchemaError(f"{self._label}{where}: {error}") from None
        return {**result, "$defs": definitions} if definitions else result

    def open(self, node: Any) -> Json:
        """Return a shallow copy of a node, having checked its keywords' types."""
        self._room -= 1
        if self._room < 0:
            raise SchemaError(f"the schema has over {MAX_NODES:,} nodes, or expands without end.")
        if node is True:
            return {}
        if not isinstance(node, dict):
            raise SchemaError(f"expected a schema object; got {describe(node)}.")
        opened = {}
        for keyword, value in node.items():
            if keyword in _KINDS and not isinstance(value, _KINDS[keyword]):
                if value is None:
                    continue
                raise SchemaError(f"{keyword} cannot be {describe(value)}.")
            if keyword in ("required", "type") and not all(isinstance(one, str) for one in value):
                raise SchemaError(f"{keyword} must hold strings.")
            if keyword != "$defs" and keyword != "definitions":
                opened[keyword] = value
        return opened

    def inline(self, node: Json) -> Json:
        """Replace a node's `$ref`, if it has one, with the target. The node's own keywords win."""
        followed = set()
        while (ref := node.pop("$ref", None)) is not None:
            if ref in followed:
                raise SchemaError(f"$ref {ref!r} leads only to itself.")
            followed.add(ref)
            target = self.open(resolve(self.root, ref))
            texts = dict.fromkeys(
                filter(None, (node.get("description"), target.get("description")))
            )
            node = {**target, **node}
            if len(texts) > 1 and len(followed) == 1:
                node["description"] = "\n".join(texts)
        return node

    def _visit(self, original: Any, place: Place) -> Any:
        self._place = place
        if original is False:
            return False
        if place.depth > MAX_DEPTH:
            raise SchemaError(f"the schema is nested over {MAX_DEPTH} levels deep, or is circular.")
        node = self.enter(self.open(original), place)
        for keyword, value in node.items():
            if keyword == "$ref":
                node[keyword] = self._rename(value, place)
            elif keyword in _NAMED:
                node[keyword] = {
                    name: self._visit(
                        child, Place((*place.path[-9:], name), place.depth + 2, place.objects + 1)
                    )
                    for name, child in value.items()
                }
            elif keyword in _MANY or (keyword == "items" and isinstance(value, list)):
                below = Place(place.path, place.depth + 2, place.objects)
                node[keyword] = [self._visit(child, below) for child in value]
            elif keyword in _ONE and (keyword == "items" or not isinstance(value, bool)):
                node[keyword] = self._visit(
                    value, Place(place.path, place.depth + 1, place.objects)
                )
        self._place = place
        return self.leave(node, place)

    def _rename(self, ref: str, place: Place) -> str:
        if ref == "#":
            return ref
        if ref not in self._names:
            name = re.sub(r"[^A-Za-z0-9_.-]", "_", ref.rpartition("/")[2]) or "_"
            while name in self._taken:
                name += f"_{len(self._taken)}"
            self._names[ref] = name
            self._taken.add(name)
            self._waiting.append((ref, place))
        return f"#/$defs/{self._names[ref]}"
