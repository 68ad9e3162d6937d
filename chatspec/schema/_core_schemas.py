"""Read a *core schema*: the tree of dicts from which Pydantic builds a validator.

It is not a JSON Schema. Each node has a `type`, and these are the ones that we look into:

    Literal["a"]    {"type": "literal", "expected": ["a"]}
    A | B           {"type": "union", "choices": [A, B]}
    a model         {"type": "model", "cls": ..., "config": {...}, "custom_init": False, ...}
    its field       {"type": "model-field", "schema": ..., "validation_alias": ...}
    a validator     {"type": "function-after", "schema": ...}, or -before, -wrap or -plain
    a named type    {"type": "definition-ref", "schema_ref": "Cat:1"}

A named type is written out once, in the root's `definitions`, as the node whose `ref` is that name.
Each of our records (see `_annotations`) is one: a "function-after" that makes the instance, around
a "typed-dict" of its `fields`.
"""

from __future__ import annotations

from collections.abc import Iterator

from chatspec._core.json_data import Json

_NOT_SCHEMAS = ("metadata", "default", "expected", "members", "serialization")


def nodes_in(schema: object) -> Iterator[Json]:
    """Yield every dict in a core schema, without following references."""
    waiting = [schema]
    while waiting:
        node = waiting.pop()
        if type(node) is dict:
            yield node
            is_schema = type(node.get("type")) is str  # Or else it maps names to fields.
            for key, value in node.items():
                if not is_schema or key not in _NOT_SCHEMAS:
                    waiting.append(value)
        elif type(node) is list or type(node) is tuple:
            waiting += node


def members_of(node: Json) -> list[Json]:
    """Return a union's members without their labels, and none for any other node."""
    if node.get("type") != "union":
        return []
    return [one[0] if type(one) is tuple else one for one in node["choices"]]


def references_in(schema: object) -> set[str]:
    """Return the names of the definitions that a schema itself refers to."""
    return {one["schema_ref"] for one in nodes_in(schema) if one.get("type") == "definition-ref"}
