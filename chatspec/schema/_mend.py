"""Restate what providers refuse in a plain schema, where the meaning is clear."""

from __future__ import annotations

from chatspec.messages import Json
from chatspec.schema._walk import children_of, types_of


def mend(schema: Json) -> None:
    """Mend a tool's parameters in place. Every value that was valid stays valid."""
    if schema.get("properties") is None:
        schema["properties"] = {}
    waiting = [schema]
    while waiting:
        node = waiting.pop()
        if "array" in types_of(node):
            _mend_array(node)
        waiting += children_of(node)


def _mend_array(node: Json) -> None:
    if isinstance(node.get("items"), list):  # A tuple, as draft 7 wrote it.
        node["prefixItems"] = node.pop("items")
        others = node.pop("additionalItems", None)
        if others is False:
            node["maxItems"] = len(node["prefixItems"])
        elif isinstance(others, dict):
            node["items"] = others
    if node.get("items") is None:
        node["items"] = {}  # This allows anything, as leaving it out does.
