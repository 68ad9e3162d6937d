"""The one walker over JSON Schemas, and the small questions that everyone asks of a node.

A schema may be hand-written, so it may be malformed, circular or endless. A `Walker` checks each
keyword's type as it opens a node, and its subclasses may rely on that. The functions may not.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from chatspec._core.json_data import MAX_DEPTH, Json, describe
from chatspec.errors import SchemaError

MAX_NODES = 100_000
_LONGEST_PATH = 10

# The keywords that hold one schema, a list of them, and an object of them.
_ONE = {"items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"}
_MANY = {"anyOf", "oneOf", "allOf", "prefixItems"}
_NAMED = {"properties", "patternProperties", "dependentSchemas"}
_DEFINITIONS = {"$defs", "definitions"}
SUBSCHEMA_KEYWORDS = _ONE | _MANY | _NAMED
_EXPECTED_TYPES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys([*_MANY, "required", "enum"], list),
    **dict.fromkeys(_NAMED, dict),
    **dict.fromkeys(["$ref", "description", "format", "pattern"], str),
    "type": (str, list),
}
_PERCENT_ESCAPES = re.compile(r"(?:%[0-9A-Fa-f]{2})+")


class Place(NamedTuple):
    """Where a node is."""

    path: tuple[str, ...] = ()
    """The last property names that lead to it."""
    depth: int = 0
    """Its levels of JSON within its definition. Only the root has none."""
    objects: int = 0
    """The objects that hold it, within its definition."""

    @property
    def is_root(self) -> bool:
        return self.depth == 0


def at_parameter(error: SchemaError, label: str, path: Sequence[str]) -> SchemaError:
    """Return an error of the same class that says where it is."""
    where = f"{label}, parameter {'.'.join(path)!r}" if path else label
    return type(error)(f"{where}: {error}")


def resolve(root: Json, ref: str) -> Any:
    """Return the node that a local `$ref` points to."""
    node: Any = root
    try:
        if ref != "#" and not ref.startswith("#/"):
            raise LookupError
        for step in map(_unescaped, ref.split("/")[1:]):
            node = node[int(step)] if isinstance(node, list) else node[step]
    except (LookupError, TypeError, ValueError):
        raise SchemaError(f"$ref {ref!r} does not point into this schema.") from None
    return node


def _unescaped(step: str) -> str:
    """Undo the escapes of a URL, and then those of a JSON Pointer."""
    if "%" in step:
        step = _PERCENT_ESCAPES.sub(
            lambda run: bytes.fromhex(run[0].replace("%", "")).decode(), step
        )
    return step.replace("~1", "/").replace("~0", "~")


def children_of(node: Json) -> list[Json]:
    """Return the schemas directly under a node, its definitions included."""
    members: list[object] = []
    for keyword, value in node.items():
        if keyword in _NAMED or keyword in _DEFINITIONS:
            if isinstance(value, dict):
                members += value.values()
        elif keyword in SUBSCHEMA_KEYWORDS:
            members += value if isinstance(value, list) else [value]
    return [member for member in members if isinstance(member, dict)]


def refs_in(node: object) -> Iterator[str]:
    """Yield the references in a node that has been through a `Walker`, but not in its `$defs`."""
    if isinstance(node, dict):
        if "$ref" in node:
            yield node["$ref"]
        own = {keyword: value for keyword, value in node.items() if keyword != "$defs"}
        for child in children_of(own):
            yield from refs_in(child)


def types_of(node: Json) -> list[str]:
    """Return a node's `type` as a list."""
    declared = node.get("type", [])
    return declared if isinstance(declared, list) else [declared]


def may_be(node: Json, kind: str) -> bool:
    """Tell whether a node's `type` allows a kind of value. With no type, it allows any."""
    kinds = types_of(node)
    return not kinds or kind in kinds


def _require_strings(keyword: str, values: list[object]) -> None:
    if not all(isinstance(value, str) for value in values):
        raise SchemaError(f"{keyword} must hold strings.")


class Walker:
    """Rebuilds a schema, node by node. Subclasses override `enter` and `leave`.

    References are not expanded: each target is visited once and lands in the top-level `$defs`.
    Values that are not schemas, such as `enum` lists, are shared with the original.
    """

    def __init__(self, root: Json, label: str) -> None:
        self.root = root
        self._label = label
        self._names: dict[str, str] = {}  # Of the definitions, by their old reference.
        self._taken: set[str] = set()
        self._waiting: list[tuple[str, Place]] = []
        self._nodes_left = MAX_NODES
        self._place = Place()  # For errors.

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
            result = self._visit(root, Place()) or {}
            definitions = {  # `_waiting` grows as this goes.
                self._names[ref]: self._visit(resolve(self.root, ref), Place(place.path, depth=1))
                for ref, place in self._waiting
            }
        except SchemaError as error:
            raise at_parameter(error, self._label, self._place.path) from None
        return {**result, "$defs": definitions} if definitions else result

    def open(self, node: object) -> Json:
        """Return a shallow copy of a node without its definitions, having checked its keywords."""
        self._nodes_left -= 1
        if self._nodes_left < 0:
            raise SchemaError(f"the schema has over {MAX_NODES:,} nodes, or expands without end.")
        if node is True:
            return {}
        if not isinstance(node, dict):
            raise SchemaError(f"expected a schema object; got {describe(node)}.")
        opened = {}
        for keyword, value in node.items():
            if keyword in _EXPECTED_TYPES:
                if value is None:
                    continue
                if not isinstance(value, _EXPECTED_TYPES[keyword]):
                    raise SchemaError(f"{keyword} cannot be {describe(value)}.")
                if isinstance(value, list) and keyword in ("required", "type"):
                    _require_strings(keyword, value)
            elif keyword in _DEFINITIONS:
                continue
            opened[keyword] = value
        return opened

    def inline(self, node: Json) -> Json:
        """Replace a node's `$ref`, if it has one, with the target. The node's own keywords win."""
        followed: set[str] = set()
        while "$ref" in node:
            ref = node.pop("$ref")
            if ref in followed:
                raise SchemaError(f"$ref {ref!r} leads only to itself.")
            target = self.open(resolve(self.root, ref))
            own_text, targets_text = node.get("description"), target.get("description")
            node = {**target, **node}
            is_first_step = not followed
            if is_first_step and own_text and targets_text and own_text != targets_text:
                node["description"] = f"{own_text}\n{targets_text}"
            followed.add(ref)
        return node

    def _visit(self, original: object, place: Place) -> Json | Literal[False]:
        self._place = place
        if original is False:
            return False
        if place.depth > MAX_DEPTH:
            raise SchemaError(f"the schema is nested over {MAX_DEPTH} levels deep, or is circular.")
        node = self.enter(self.open(original), place)
        for keyword, value in node.items():
            if keyword in SUBSCHEMA_KEYWORDS:
                node[keyword] = self._visit_under(keyword, value, place)
            elif keyword == "$ref":
                node[keyword] = self._rename(value, place)
        self._place = place
        return self.leave(node, place)

    def _visit_under(self, keyword: str, value: Any, place: Place) -> object:
        path, depth, objects = place
        if keyword in _NAMED:
            path = path[1 - _LONGEST_PATH :]
            return {
                name: self._visit(child, Place((*path, name), depth + 2, objects + 1))
                for name, child in value.items()
            }
        if keyword in _MANY or (keyword == "items" and isinstance(value, list)):
            below = Place(path, depth + 2, objects)
            return [self._visit(child, below) for child in value]
        if isinstance(value, bool) and keyword != "items":
            return value
        return self._visit(value, Place(path, depth + 1, objects))

    def _rename(self, ref: str, place: Place) -> str:
        """Return where a reference's target will be, and have it visited."""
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
