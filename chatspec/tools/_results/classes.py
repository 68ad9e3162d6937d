"""What a class says may be shown of its instances, and of the objects that they hold."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import ForwardRef, Literal, TypeAlias, get_args, get_origin

from typing_extensions import is_typeddict

Declared: TypeAlias = frozenset[type | str]
"""Classes, and the names in annotations that are text, since a local class cannot be looked up."""
NOTHING: Declared = frozenset()


def declared_by(holder: type) -> Declared:
    """Return the classes in the annotations of a class and of its constructor."""
    return _declared_by(holder)  # To type checkers, a class is no argument for `lru_cache`.


@lru_cache(maxsize=512)
def _declared_by(holder: type) -> Declared:
    found: set[type | str] = set()
    pending = _annotations(holder)
    while pending:
        hint, module = pending.pop()
        if isinstance(hint, ForwardRef):
            hint = hint.__forward_arg__
        if isinstance(hint, str):
            for name in set(re.findall(r"\w+", hint)) - found:
                found.add(name)
                pending.append((getattr(sys.modules.get(module), name, None), module))
        elif origin := get_origin(hint):
            if origin is not Literal:
                pending += [(part, module) for part in (origin, *get_args(hint))]
        elif isinstance(hint, type) and hint not in found:
            found.add(hint)
            if is_typeddict(hint):  # Its instances are bare dicts, which cannot speak for it.
                pending += _annotations(hint)
    return frozenset(found)


def _annotations(holder: type) -> list[tuple[object, str]]:
    """Return each annotation with the name of the module that it was written in."""
    hints = []
    for base in holder.__mro__:
        for owner in (base, vars(base).get("__init__")):
            if owner is base or inspect.isfunction(owner):
                try:
                    written = inspect.get_annotations(owner)
                except NameError:  # From Python 3.14, they are evaluated here.
                    continue
                hints += [(hint, base.__module__) for hint in written.values()]
    return hints


def declared_class(value: object, declared: Declared) -> type | None:
    """Return the nearest of a value's classes that is declared. `object` declares nothing."""
    for base in type(value).__mro__[:-1]:
        if base in declared or base.__name__ in declared:
            return base
    return None


def column_names(kind: type) -> list[str]:
    """Return the public columns of an ORM class, and none for any other class."""
    columns = getattr(getattr(kind, "__mapper__", None), "column_attrs", ())
    return [column.key for column in columns if not column.key.startswith("_")]


def load_attributes(row: object, names: Iterable[str]) -> None:
    """Read the attributes that an ORM's commit took out of `__dict__`, which fetches them again."""
    loaded = getattr(row, "__dict__", ())
    for name in names:
        if name not in loaded:
            with suppress(Exception):  # Its session may be closed.
                getattr(row, name)
