"""The Pydantic models that cannot be left to read their own JSON, and how we read them instead.

A model *misreads* JSON if it, or a model in it, has one of these:

    kind: Literal[Color.RED]                    Its schema asks for "red", which it refuses.
    x: int = Field(validation_alias=AliasPath("a", 0))   Its schema cannot show where `x` is read.
    class Hero(SQLModel, table=True)            It validates nothing.
    left: Add | Mul, in both of those           Its time doubles with each level: see `_unions`.

Such a model is *opened*: we validate its fields like a function's arguments, and then hand them to
`model_validate`, which validates them again. Its *own rules* (validators, config and choices of
aliases) and its factories must still run exactly once, so they are left out of our pass.

We learn all this from the model's core schema, whose nodes `_core_schemas` shows.
"""

from __future__ import annotations

from copy import copy
from enum import Enum
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import PydanticUserError, TypeAdapter

from chatspec._core.json_data import Json
from chatspec.schema._class_docs import class_doc
from chatspec.schema._core_schemas import members_of, nodes_in, references_in
from chatspec.schema._scope import Scope
from chatspec.schema._signature import Parameter, Signature
from chatspec.schema._unions import most_rivals

if TYPE_CHECKING:
    from pydantic import BaseModel
    from pydantic.fields import FieldInfo


def misreads_json(model: type[BaseModel]) -> bool:
    """Tell whether a model, or one in it, would skip, refuse or stall on what its schema allows."""
    if not getattr(model, "__pydantic_complete__", True):
        model.model_rebuild(raise_errors=False)
    schema: object = model.__pydantic_core_schema__
    if type(schema) is not dict:  # It cannot be completed, which Pydantic will report.
        return False
    return _misreads(schema)


def model_signature(model: type[BaseModel]) -> Signature:
    """Open a model: read it like any other class."""
    has_aliases = any(info.validation_alias for info in model.model_fields.values())

    def build(**values: object) -> BaseModel:
        if has_aliases:  # Only then, since a subclass's own `model_validate` may not take these.
            return model.model_validate(values, by_name=True, by_alias=False)
        return model.model_validate(values)

    doc, scope = class_doc(model), Scope(model)
    signature = Signature(build, model.__name__, doc.description, builds_instance=True)
    for name, info in model.model_fields.items():
        parameter = Parameter(name, name, _opened_hint(model, info), scope, info.is_required())
        parameter.description = doc.fields.get(name, "")
        signature.parameters.append(parameter)
    return signature


def _opened_hint(model: type[BaseModel], info: FieldInfo) -> object:
    """Return a field's annotation without the validators and factory that its model will run."""
    import pydantic

    field = copy(info)  # For its description, alias and default.
    field.metadata, field.default_factory = [], None
    metadata = [item for item in info.metadata if not hasattr(item, "func")]  # As validators have.
    if _must_be_left_to(model, info):
        skip_validation: Any = pydantic.SkipValidation
        metadata.append(skip_validation())
    return Annotated[(info.annotation, field, *metadata)]


def _must_be_left_to(model: type[BaseModel], field: FieldInfo) -> bool:
    """Tell a field that only its model may validate, since twice would not be the same as once."""
    # The None means nothing: `Annotated` refuses a type with no metadata.
    hint: Any = Annotated[(field.annotation, *field.metadata, None)]
    try:
        schema: object = TypeAdapter(hint).core_schema
    except PydanticUserError:  # It holds a plain class, which only we can build.
        return False
    if type(schema) is not dict or _misreads(schema):  # The model could not read it either.
        return False
    if schema["type"] == "literal":  # It may be the tag by which we choose a union's member.
        return False
    return _has_own_rules(schema) or _has_own_rules(model.__pydantic_core_schema__)


def _misreads(schema: Json) -> bool:
    if any(map(_belies_its_schema, nodes_in(schema))):
        return True
    # A slow model still gives right answers, which reading it field by field might not.
    return _branches_without_end(schema) and not _has_own_rules(schema)


def _has_own_rules(schema: object) -> bool:
    return any(map(_is_own_rule, nodes_in(schema)))


def _is_own_rule(node: Json) -> bool:
    """Tell a config, a choice of aliases or a validator."""
    kind = node.get("type")
    if kind == "model":
        has_config = any(key != "title" for key in node.get("config", ()))
        return has_config and not _is_table(node)
    if kind == "model-field":  # A plain alias is a string.
        return type(node.get("validation_alias")) is list
    # A "json" node parses a field's text, which can be done only once.
    return type(kind) is str and kind.startswith(("function-", "json"))


def _is_table(model: Json) -> bool:
    """Tell an ORM's table class, whose `__init__` validates nothing."""
    return bool(model.get("custom_init") and model["cls"].model_config.get("table"))


def _belies_its_schema(node: Json) -> bool:
    """Tell a node that does not take the JSON that its schema asks for, or checks none of it."""
    kind = node.get("type")
    if kind == "literal":  # The schema shows the members' values, and only the members are taken.
        return any(isinstance(one, Enum) and one != one.value for one in node["expected"])
    if kind == "model-field":  # The schema cannot show a path.
        alias = node.get("validation_alias")
        if type(alias) is not list:
            return False
        is_choice_of_paths = type(alias[0]) is list  # As in [["a", 0], ["b"]], and not ["a", 0].
        paths = alias if is_choice_of_paths else [alias]
        return all(len(path) > 1 for path in paths)
    return kind == "model" and _is_table(node)


def _branches_without_end(schema: Json) -> bool:
    """Tell whether a definition has a union of classes, by which it can reach itself."""
    definitions = schema.get("definitions", ())
    references = {one["ref"]: references_in(one) for one in definitions}
    for own in definitions:
        for node in nodes_in(own):
            recursive = [one for one in members_of(node) if own["ref"] in _reach(one, references)]
            if most_rivals(recursive) > 1:
                return True
    return False


def _reach(schema: object, references: dict[str, set[str]]) -> set[str]:
    """Return the definitions that a schema leads to, at any distance."""
    found = references_in(schema)
    waiting = list(found)
    while waiting:
        new = references.get(waiting.pop(), set()) - found
        found |= new
        waiting += new
    return found
