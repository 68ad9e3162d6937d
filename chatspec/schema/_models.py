"""Which Pydantic models cannot be left to read their own JSON."""

from __future__ import annotations

from enum import Enum
from typing import Annotated, Any

from pydantic import PydanticUserError, TypeAdapter

from chatspec._core.json_data import Json
from chatspec.schema._unions import most_rivals, nodes_in


def misreads_json(model: Any) -> bool:
    """Tell whether a model, or one in it, would skip, refuse or stall on what its schema allows."""
    if not getattr(model, "__pydantic_complete__", True):
        model.model_rebuild(raise_errors=False)
    schema = model.__pydantic_core_schema__
    if type(schema) is not dict:  # It cannot be completed, which Pydantic will report.
        return False
    return _misreads(schema)


def _misreads(schema: Json) -> bool:
    if any(map(_is_at_fault, nodes_in(schema))):
        return True
    # A slow model still gives right answers, which reading it field by field might not.
    return _branches_without_end(schema) and not any(map(_has_own_rules, nodes_in(schema)))


def must_be_left_to(model: Any, field: Any) -> bool:
    """Tell a field that only its model may validate, since twice would not be the same as once."""
    hint: Any = Annotated[(field.annotation, *field.metadata, None)]
    try:
        schema: Any = TypeAdapter(hint).core_schema
    except PydanticUserError:  # It holds a plain class, which only we can build.
        return False
    if type(schema) is not dict or schema["type"] == "literal" or _misreads(schema):
        return False
    return any(map(_has_own_rules, nodes_in([schema, model.__pydantic_core_schema__])))


def _has_own_rules(node: Json) -> bool:
    kind = node.get("type")
    if kind == "model":
        return not node.get("config", {}).keys() <= {"title"} and not _is_table(node)
    if kind == "model-field":
        return type(node.get("validation_alias")) is list
    return type(kind) is str and kind.startswith(("function-", "json"))


def _is_table(model: Json) -> bool:
    """Tell an ORM's table class, whose `__init__` validates nothing."""
    return bool(model.get("custom_init") and model["cls"].model_config.get("table"))


def _is_at_fault(node: Json) -> bool:
    kind = node.get("type")
    if kind == "literal":  # The schema shows the members' values, and only the members are taken.
        return any(isinstance(one, Enum) and one != one.value for one in node["expected"])
    if kind == "model-field":  # The schema cannot show a path.
        alias = node.get("validation_alias")
        if type(alias) is not list:
            return False
        paths = alias if type(alias[0]) is list else [alias]
        return all(len(path) > 1 for path in paths)
    return kind == "model" and _is_table(node)


def _branches_without_end(schema: Json) -> bool:
    """Tell whether a definition has a union of classes, by which it can reach itself."""
    reached = {one["ref"]: _references(one) for one in schema.get("definitions", ())}
    for own in schema.get("definitions", ()):
        for node in nodes_in(own):
            members = node["choices"] if node.get("type") == "union" else ()
            recursive = [
                one for one in members if own["ref"] in _closure(_references(one), reached)
            ]
            if most_rivals(recursive) > 1:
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
