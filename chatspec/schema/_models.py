"""Which Pydantic models cannot be left to read their own JSON."""

from __future__ import annotations

from enum import Enum
from typing import Any

from chatspec.messages import Json
from chatspec.schema._unions import nodes_in

_HOLDERS = ("list", "dict")  # Of these, a value's own kind picks one.


def misreads_json(model: Any) -> bool:
    """Tell whether a model, or one in it, would skip, refuse or stall on what its schema allows."""
    if not getattr(model, "__pydantic_complete__", True):
        model.model_rebuild(raise_errors=False)
    schema = model.__pydantic_core_schema__
    if type(schema) is not dict:  # It cannot be completed, which Pydantic will report.
        return False
    return any(map(_is_at_fault, nodes_in(schema))) or _branches_without_end(schema)


def _is_at_fault(node: Json) -> bool:
    kind = node.get("type")
    if kind == "literal":  # The schema shows the members' values, and only the members are taken.
        return any(isinstance(one, Enum) for one in node["expected"])
    if kind == "model-field":  # The schema cannot show a path.
        alias = node.get("validation_alias")
        if type(alias) is not list:
            return False
        paths = alias if type(alias[0]) is list else [alias]
        return all(len(path) > 1 for path in paths)
    if kind == "model":  # An ORM's table class, whose `__init__` validates nothing.
        return bool(node.get("custom_init") and node["cls"].model_config.get("table"))
    return False


def _branches_without_end(schema: Json) -> bool:
    """Tell whether a definition has a union of classes, by which it can reach itself."""
    reached = {one["ref"]: _references(one) for one in schema.get("definitions", ())}
    for own in schema.get("definitions", ()):
        for node in nodes_in(own):
            members = node["choices"] if node.get("type") == "union" else ()
            recursive = [
                one for one in members if own["ref"] in _closure(_references(one), reached)
            ]
            classes = [
                one for one in recursive if type(one) is tuple or one["type"] not in _HOLDERS
            ]
            if len(classes) > 1:
                return True
    return False


def _references(schema: Any) -> set[str]:
    return {one["schema_ref"] for one in nodes_in(schema) if one.get("type") == "definition-ref"}


def _closure(start: set[str], reached: dict[str, set[str]]) -> set[str]:
    found, waiting = set(start), list(start)
    while waiting:
        new = reached.get(waiting.pop(), set()) - found
        found |= new
        waiting += new
    return found
