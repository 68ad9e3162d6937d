"""Find the function or class under partials, methods and decorators."""

from __future__ import annotations

import functools
import inspect
from dataclasses import dataclass
from types import MethodType
from typing import Any

from chatspec.errors import SchemaError

_MOST_WRAPPERS = 100


@dataclass(slots=True)
class Unwrapped:
    """The innermost callable, and what its wrappers add. The outermost name and docstring win."""

    inner: Any
    owner: type | None = None
    """The class of a method."""
    bound_positions: int = 0
    bound_names: frozenset[str] = frozenset()
    is_async: bool = False
    name: str | None = None
    docstring: str | None = None
    needs_positions: bool = False
    """A wrapper takes no keywords, or dispatches on its first positional argument."""


def unwrap(target: object) -> Unwrapped:
    """Peel a callable by hand: `inspect` forgets a partial's arguments behind `__wrapped__`."""
    found = Unwrapped(target)
    for _ in range(_MOST_WRAPPERS):
        found.name = found.name or getattr(found.inner, "__name__", None)
        if isinstance(found.inner, type) or not _peel(found):
            return found
    raise SchemaError(f"{target!r} wraps itself.")


def _peel(found: Unwrapped) -> bool:
    """Take off one wrapper, or return False if there is none."""
    outer = found.inner
    has_own_docstring = outer.__doc__ is not type(outer).__doc__
    if has_own_docstring:
        found.docstring = found.docstring or outer.__doc__
    found.is_async = found.is_async or inspect.iscoroutinefunction(outer)

    if isinstance(outer, functools.partial):
        found.inner = outer.func
        found.bound_positions += len(outer.args)
        found.bound_names = found.bound_names.union(outer.keywords)
    elif inspect.ismethod(outer):
        holder = outer.__self__
        found.inner = outer.__func__
        found.owner = holder if isinstance(holder, type) else type(holder)
        found.bound_positions += 1
        found.docstring = found.docstring or _method_doc(outer, found.owner)
    elif getattr(outer, "__signature__", None) is not None:  # It speaks for what it wraps.
        return False
    elif hasattr(outer, "__wrapped__"):
        found.inner = outer.__wrapped__
        found.needs_positions = found.needs_positions or _needs_positions(outer)
    elif inspect.isroutine(outer) or not inspect.ismethod(outer.__call__):
        return False
    else:  # An instance with `__call__`.
        found.inner = outer.__call__
        found.name = found.name or type(outer).__name__
        found.docstring = found.docstring or found.inner.__doc__ or outer.__doc__
    return True


def _needs_positions(wrapper: object) -> bool:
    flags = getattr(getattr(wrapper, "__code__", None), "co_flags", 0)
    takes_only_star_args = flags & inspect.CO_VARARGS and not flags & inspect.CO_VARKEYWORDS
    is_singledispatch = hasattr(wrapper, "dispatch")
    return bool(takes_only_star_args) or is_singledispatch


def _method_doc(method: MethodType, owner: type) -> str | None:
    """Find a docstring, perhaps inherited. `inspect.getdoc` would set off `@tool`'s descriptor."""
    if method.__doc__:
        return method.__doc__
    for base in owner.__mro__:
        version = vars(base).get(getattr(method, "__name__", ""))
        function = getattr(version, "__func__", version)
        if inspect.isfunction(function) and function.__doc__:
            return function.__doc__
    return None
