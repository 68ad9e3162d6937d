"""Keep the validation of nested unions from taking time that doubles with each level.

Pydantic tries each member in full. So where members are classes that hold more classes, we pick the
member by its `Literal` tag. With no tag, we count the tries first, and refuse too many.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic_core import core_schema

from chatspec._core.json_data import Json

MOST_TRIES = 5000  # Of any one value: twelve levels of two members that share a key.
_UNTAGGED = "(no tag)"
_SCALARS = ("str", "int", "float", "bool", "none", "literal", "enum")
_NOT_SCHEMAS = ("metadata", "default", "expected", "members", "serialization")


def nodes_in(schema: Any) -> Iterator[Json]:
    """Yield every dict in a core schema, without following references."""
    waiting = [schema]
    while waiting:
        node = waiting.pop()
        if type(node) is dict:
            yield node
            is_schema = type(node.get("type")) is str  # Or else it maps names to fields.
            waiting += [node[key] for key in node if not is_schema or key not in _NOT_SCHEMAS]
        elif type(node) in (list, tuple):
            waiting += node


class Fork(NamedTuple):
    """A union's members are all tried on an object that lacks its `tag`."""

    tag: str | None
    tries: dict[str, int]
    """For each key that holds more classes, how many members have it."""


def tag_unions(root: Any, definitions: list[Any]) -> list[Fork]:
    """Change the unions in our own core schemas in place. Return those that may still branch."""
    records = {one["ref"]: _fields_of(one["schema"]) for one in definitions}
    forks = []
    for union in [node for node in nodes_in([root, definitions]) if node.get("type") == "union"]:
        choices = [one[0] if type(one) is tuple else one for one in union["choices"]]
        members = {at: records.get(one.get("schema_ref")) for at, one in enumerate(choices)}
        classes = {at: fields for at, fields in members.items() if fields}
        tries = Counter(key for one in classes.values() for key in one if _holds_class(one[key]))
        if max(tries.values(), default=0) > 1:
            forks.append(Fork(_tag(union, choices, classes), tries))
    for fields in records.values():
        rivals = {key: _rival_holders(field) for key, field in fields.items()}
        if max(rivals.values(), default=1) > 1:
            forks.append(Fork(None, rivals))
    return forks


def most_rivals(members: list[Any]) -> int:
    """Return how many of a union's members one value may be tried as. A list is never an object."""
    kinds = Counter((one[0] if type(one) is tuple else one)["type"] == "list" for one in members)
    return max(kinds.values(), default=0)


def _rival_holders(field: Json) -> int:
    """No tag can choose between the members of `list[A] | list[B]`."""
    most = 1
    for node in nodes_in(field):
        members = node["choices"] if node.get("type") == "union" else ()
        holders = [one for one in members if type(one) is dict and one["type"] in ("list", "dict")]
        most = max(most, most_rivals(list(filter(_holds_class, holders))))
    return most


def _fields_of(schema: Json) -> Json:
    if schema["type"] != "typed-dict":
        return {}
    return {field["validation_alias"]: field for field in schema["fields"].values()}


def _holds_class(field: Json) -> bool:
    return any(node.get("type") == "definition-ref" for node in nodes_in(field))


def _values_of(field: Json) -> list[Any]:
    schema = field["schema"]
    schema = schema["schema"] if schema.get("type") == "function-after" else schema
    return list(schema["expected"]) if schema.get("type") == "literal" else []


def _tag(union: Json, choices: list[Any], classes: dict[int, Json]) -> str | None:
    """Have a union choose by the key that tells its classes apart, if there is one."""
    others = [choice for at, choice in enumerate(choices) if at not in classes]
    if any(choice["type"] not in (*_SCALARS, "list") for choice in others):
        return None  # Another member may take an object too.
    for key in dict.fromkeys(key for fields in classes.values() for key in fields):
        # A class without the key refuses any object that has it.
        values = {at: _values_of(fields[key]) for at, fields in classes.items() if key in fields}
        by_tag = {_spelt(value): choices[at] for at in values for value in values[at]}
        are_distinct = len(by_tag) == sum(map(len, values.values()))
        if len(values) > 1 and all(values.values()) and are_distinct:
            tagged = _chosen_by(key, by_tag | {_UNTAGGED: dict(union)})
            union.clear()
            union.update(tagged)
            return key
    return None


def _spelt(tag: object) -> str:
    return str(int(tag) if type(tag) is float and tag.is_integer() else tag)


def _chosen_by(key: str, choices: dict[Any, Any]) -> Any:
    def tag_of(value: Any) -> str:
        has_tag = isinstance(value, dict) and key in value
        return _spelt(value[key]) if has_tag else _UNTAGGED

    known = ", ".join(tag for tag in choices if tag != _UNTAGGED)
    message = f"{key} must be one of: {known}"
    return core_schema.tagged_union_schema(
        choices, tag_of, custom_error_type="unknown_tag", custom_error_message=message
    )


def is_too_branchy(value: Any, forks: list[Fork], tries: int = 1) -> bool:
    """Tell whether some part of a value would be validated over `MOST_TRIES` times."""
    if tries > MOST_TRIES:
        return True
    if isinstance(value, list):
        return any(is_too_branchy(item, forks, tries) for item in value)
    if not isinstance(value, dict):
        return False
    untagged = [fork for fork in forks if value.get(fork.tag, _UNTAGGED) == _UNTAGGED]
    for key, item in value.items():
        branches = max((fork.tries.get(key, 1) for fork in untagged), default=1)
        if isinstance(item, (dict, list)) and is_too_branchy(item, forks, tries * branches):
            return True
    return False
