"""A dialect's limits on a schema as a whole: its size, and its recursion."""

from __future__ import annotations

from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import NoReturn

from chatspec._core.json_data import Json
from chatspec.errors import SchemaError
from chatspec.schema._dialects.restate import Restater
from chatspec.schema._dialects.rules import OR_PLAIN, Dialect, note
from chatspec.schema._walk import Place, refs_in

_MOST_PROPERTIES = 5000
_MOST_CHOICES = 1000
_MOST_CHARACTERS = 120_000
_MOST_LEVELS = 10
_LONG_ENUM = 250
_MOST_CHARACTERS_IN_LONG_ENUM = 15_000


class SizeLimitedRestater(Restater):
    """Counts as it goes, so that the error names the parameter at which a limit was passed."""

    def __init__(self, root: Json, label: str, dialect: Dialect) -> None:
        super().__init__(root, label, dialect)
        self._properties = self._choices = self._characters = 0
        self._counted_refs: set[str] = set()

    def leave(self, node: Json, place: Place) -> Json:
        if "enum" in node:
            self._count_choices(node["enum"])
        if "properties" in node:
            if place.objects >= _MOST_LEVELS:
                _refuse(_MOST_LEVELS, "levels of objects")
            self._properties += len(node["properties"])
            self._characters += sum(map(len, node["properties"]))
        if "const" in node:
            self._characters += len(str(node["const"]))
        if "$ref" in node and node["$ref"] not in self._counted_refs:
            self._counted_refs.add(node["$ref"])
            self._characters += len(node["$ref"].removeprefix("#/$defs/"))

        if self._properties > _MOST_PROPERTIES:
            _refuse(_MOST_PROPERTIES, "properties")
        if self._choices > _MOST_CHOICES:
            _refuse(_MOST_CHOICES, "enum values")
        if self._characters > _MOST_CHARACTERS:
            _refuse(_MOST_CHARACTERS, "characters of names and values")
        return super().leave(node, place)

    def _count_choices(self, values: list[object]) -> None:
        characters = sum(len(value) for value in values if isinstance(value, str))
        if len(values) > _LONG_ENUM and characters > _MOST_CHARACTERS_IN_LONG_ENUM:
            what = f"characters in one enum of over {_LONG_ENUM} values"
            _refuse(_MOST_CHARACTERS_IN_LONG_ENUM, what)
        self._choices += len(values)
        self._characters += characters


def _refuse(limit: int, what: str) -> NoReturn:
    raise SchemaError(f"strict mode allows {limit:,} {what}. Make it smaller, {OR_PLAIN}")


def limit_recursion(schema: Json, dialect: Dialect, label: str) -> None:
    """Refuse a restated schema's recursion, or make it optional in place, as the dialect asks."""
    if dialect.recursion == "allowed":
        return
    nodes = {"#": schema}
    for name, node in schema.get("$defs", {}).items():
        nodes[f"#/$defs/{name}"] = node
    edges = [(ref, target) for ref, node in nodes.items() for target in refs_in(node)]
    reversed_edges = [(target, ref) for ref, target in edges]
    # What both leads to a cycle and is reached from one is in a cycle, or between two.
    cyclic = _leading_to_a_cycle(edges) & _leading_to_a_cycle(reversed_edges)
    for ref in sorted(cyclic):
        properties = nodes[ref].get("properties", {})
        looping = [name for name in properties if not cyclic.isdisjoint(refs_in(properties[name]))]
        if dialect.recursion == "refused":
            culprit = looping[0] if looping else ref
            raise SchemaError(
                f"{label}, parameter {culprit!r}: this provider's strict mode "
                f"takes no recursive type. Flatten it, {OR_PLAIN}"
            )
        for name in looping:
            _require_in_words(nodes[ref], name)


def _require_in_words(node: Json, name: str) -> None:
    """Make a required property optional, and say in its description that it is not."""
    if name not in node.get("required", ()):
        return
    node["required"] = [other for other in node["required"] if other != name]
    properties = node["properties"]
    if "$ref" in properties[name]:  # Nothing may stand beside a reference.
        properties[name] = {"anyOf": [properties[name]]}
    note(properties[name], {"required": True})


def _leading_to_a_cycle(edges: list[tuple[str, str]]) -> set[str]:
    """Return the nodes that a topological sort never reaches."""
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
