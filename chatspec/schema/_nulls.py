"""Read null as "left out", which is the only way that strict mode can ask for a default."""

from __future__ import annotations

from chatspec._core.json_data import Json
from chatspec.errors import MessageError
from chatspec.schema._expected import Expected, allows_value, is_optional, required_keys


def drop_nulls(value: object, root: Json, *, refuse_unknown: bool = False) -> None:
    """Delete, at any depth, each optional key that is null where its schema does not allow null."""
    _drop(value, Expected([root], root), refuse_unknown)


def defaulted_keys(node: Json, root: Json) -> list[str]:
    """Return the keys of one object that `drop_nulls` would delete."""
    keys = []
    for key, schema in node.get("properties", {}).items():
        if is_optional(node, key) and not Expected([schema], root).allows_null():
            keys.append(key)
    return keys


def _drop(value: object, expected: Expected, refuse_unknown: bool) -> None:
    children: list[tuple[str | int, object, Expected]] = []
    if isinstance(value, list):
        arrays = expected.narrowed_to("array")
        for index, item in enumerate(value):
            if isinstance(item, (dict, list)):
                children.append((index, item, arrays.at_index(index)))
    elif isinstance(value, dict):
        objects = _likely_objects(value, expected)
        for key, item in list(value.items()):
            if refuse_unknown and objects.forbids_key(key):
                raise MessageError("unknown argument", key)
            if isinstance(item, (dict, list)):
                children.append((key, item, objects.at_key(key)))
            elif item is None and _selects_default(objects, key):
                del value[key]
    for step, child, expected_there in children:
        try:
            _drop(child, expected_there, refuse_unknown)
        except MessageError as error:
            raise error.under(step) from None


def _selects_default(objects: Expected, key: str) -> bool:
    may_be_left_out = any(is_optional(branch, key) for branch in objects.branches)
    return may_be_left_out and not objects.at_key(key).allows_null()


def _likely_objects(value: dict[str, object], expected: Expected) -> Expected:
    """Leave out the members of a union that an object cannot be, unless that is all of them."""
    objects = expected.narrowed_to("object")
    if len(objects.branches) < 2:
        return objects
    fitting = [one for one in objects.branches if _fits(value, one, expected.root)]
    return Expected(fitting, expected.root) if fitting else objects


def _fits(value: dict[str, object], branch: Json, root: Json) -> bool:
    """Tell, by its keys and tags alone, whether an object could belong to a branch."""
    only_branch = Expected([branch], root)
    for key, item in value.items():
        there = only_branch.at_key(key)
        if item is None:
            fits = is_optional(branch, key) or there.allows_null()
        else:
            fits = any(allows_value(option, item) for option in there.branches)
        if not fits:
            return False
    return all(key in value for key in required_keys(branch))
