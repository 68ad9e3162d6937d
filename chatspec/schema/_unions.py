"""Keep the validation of nested unions from taking time that doubles with each level.

Pydantic tries each member of a union in full. Given these records, it validates `left` once as an
`Add` and once as a `Mul`, and so a value n levels down 2**n times:

    class Add:  op: Literal["+"];  left: Add | Mul | int
    class Mul:  op: Literal["*"];  left: Add | Mul | int

Such a union is a *fork*, and the members that are tried on one value are *rivals*. A *tag* is a key
such as `op`, whose `Literal`s tell them apart. There are two steps:

1. Once, `tag_unions` makes each fork that has a tag go straight to the member that it names.
2. For each value, `is_too_branchy` counts the tries that remain where there is no tag to go by.

`_core_schemas` shows the nodes that are read here.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from pydantic_core import core_schema

from chatspec._core.json_data import Json
from chatspec.schema._core_schemas import members_of, nodes_in, references_in

MOST_TRIES = 5000  # Of any one value: twelve levels of two members that share a key.
_UNTAGGED = "(no tag)"
_NEVER_OBJECTS = ("str", "int", "float", "bool", "none", "literal", "enum", "list")


class Fork(NamedTuple):
    """A union that may multiply the work: each member is tried on an object that lacks `tag`."""

    tag: str | None
    """The key that tells the members apart, if there is one."""
    tries: dict[str, int]
    """For each key whose value may be a record, how many times that value is validated."""


class _Field(NamedTuple):
    """What matters here about a field of a record."""

    holds_class: bool
    """Its type has a named type in it, at any depth, so the branching may go on below."""
    tags: list[object]
    """Its values, if it is a `Literal`."""
    rivals: int
    """How many times a union of containers in it may try one value."""


class _Member(NamedTuple):
    """One member of a union. Only a record has `fields`, by their keys."""

    schema: Json
    fields: dict[str, _Field]


def most_rivals(members: list[Json]) -> int:
    """Return how many of a union's members one value may be tried as. A list is never an object."""
    lists = sum(one["type"] == "list" for one in members)
    return max(lists, len(members) - lists)


def tag_unions(root: object, definitions: Sequence[Any]) -> list[Fork]:
    """Change the unions in our own core schemas in place. Return those that may still branch."""
    fields_by_ref = {one["ref"]: _fields_of(one["schema"]) for one in definitions}
    unions = [node for node in nodes_in([root, definitions]) if node.get("type") == "union"]
    forks = []
    for union in unions:
        members = [
            _Member(one, fields_by_ref.get(one.get("schema_ref"), {})) for one in members_of(union)
        ]
        tries: Counter[str] = Counter()
        for member in members:
            tries.update(key for key, field in member.fields.items() if field.holds_class)
        if max(tries.values(), default=0) > 1:
            tag = _find_tag(members)
            if tag is not None:
                _choose_by(tag, union, members)
            forks.append(Fork(tag, tries))
    # A union of containers branches at the key that holds it.
    for fields in fields_by_ref.values():
        if any(field.rivals > 1 for field in fields.values()):
            forks.append(Fork(None, {key: field.rivals for key, field in fields.items()}))
    return forks


def _fields_of(schema: Json) -> dict[str, _Field]:
    if schema["type"] != "typed-dict":  # It is a recursive alias, and not a record.
        return {}
    fields = {}
    for field in schema["fields"].values():
        inner = field["schema"]
        if inner.get("type") == "function-after":  # As around a `Literal` of enum members.
            inner = inner["schema"]
        tags = list(inner["expected"]) if inner.get("type") == "literal" else []
        json_key = field["validation_alias"]
        holds_class = bool(references_in(field))
        fields[json_key] = _Field(holds_class, tags, _rival_containers(field))
    return fields


def _rival_containers(field: object) -> int:
    """Count the members of a union like `list[A] | list[B]`, between which no tag can choose."""
    most = 1
    for node in nodes_in(field):
        containers = [one for one in members_of(node) if one["type"] in ("list", "dict")]
        most = max(most, most_rivals([one for one in containers if references_in(one)]))
    return most


def _find_tag(members: list[_Member]) -> str | None:
    """Return the key that tells a union's classes apart, if there is one."""
    if any(not one.fields and one.schema["type"] not in _NEVER_OBJECTS for one in members):
        return None  # Another member may take an object too.
    for key in dict.fromkeys(key for one in members for key in one.fields):
        # A class without the key refuses any object that has it.
        tags_by_class = [one.fields[key].tags for one in members if key in one.fields]
        tags = [_spelt(tag) for own in tags_by_class for tag in own]
        are_distinct = len(set(tags)) == len(tags)
        if len(tags_by_class) > 1 and all(tags_by_class) and are_distinct:
            return key
    return None


def _choose_by(key: str, union: Json, members: list[_Member]) -> None:
    """Make a tagged union of a union, in place. A value with no tag is tried as before."""

    def tag_of(value: object) -> str:
        if isinstance(value, dict) and key in value:
            return _spelt(value[key])
        return _UNTAGGED

    choices: dict[Hashable, Any] = {}
    for member in members:
        if key in member.fields:
            choices |= dict.fromkeys(map(_spelt, member.fields[key].tags), member.schema)
    message = f"{key} must be one of: {', '.join(map(str, choices))}"
    choices[_UNTAGGED] = dict(union)
    tagged = core_schema.tagged_union_schema(
        choices, tag_of, custom_error_type="unknown_tag", custom_error_message=message
    )
    union.clear()
    union.update(tagged)


def _spelt(tag: object) -> str:
    """Return the text by which a tag is looked up. JSON does not tell 1.0 from 1."""
    return str(int(tag) if type(tag) is float and tag.is_integer() else tag)


def is_too_branchy(value: object, forks: list[Fork], tries: int = 1) -> bool:
    """Tell whether some part of a value would be validated over `MOST_TRIES` times."""
    if tries > MOST_TRIES:
        return True
    if isinstance(value, list):
        return any(is_too_branchy(item, forks, tries) for item in value)
    if not isinstance(value, dict):
        return False
    # The forks that try every member here: they have no tag, or the value lacks it. A value whose
    # tag is `_UNTAGGED` itself counts too, since `_choose_by` cannot tell it from a missing one.
    untagged = [fork for fork in forks if value.get(fork.tag, _UNTAGGED) == _UNTAGGED]
    for key, item in value.items():
        branches = max((fork.tries.get(key, 1) for fork in untagged), default=1)
        if isinstance(item, (dict, list)) and is_too_branchy(item, forks, tries * branches):
            return True
    return False
