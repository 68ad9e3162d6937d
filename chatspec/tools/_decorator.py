"""The `@tool` decorator."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any, overload

from typing_extensions import Unpack

from chatspec.tools._tool import P, R, Tool, ToolOptions


class _MethodTool:
    """What `@tool` leaves in a class body: it becomes a `Tool` once `self` or `cls` is known."""

    def __init__(self, function: Any, options: ToolOptions) -> None:
        self._function = function
        self._options = options

    def __get__(self, instance: object, owner: type | None = None) -> Tool | _MethodTool:
        if isinstance(self._function, classmethod):
            return _wrapping(self._function.__get__(instance, owner), self._options)
        if instance is None:
            return self
        return _wrapping(MethodType(self._function, instance), self._options)

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self._function(*args, **kwargs)


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(
    function: Callable[..., object] | None = None, /, **options: Unpack[ToolOptions]
) -> object:
    """Turn a function or method into a `Tool`, as `@tool` or `@tool(name=..., strict=True)`."""
    if function is None:
        return lambda function: _decorate(function, options)
    return _decorate(function, options)


def _decorate(function: Callable[..., object], options: ToolOptions) -> Tool | _MethodTool:
    if isinstance(function, staticmethod):
        return _wrapping(function.__func__, options)
    if isinstance(function, classmethod) or _awaits_self(function):
        return _MethodTool(function, options)
    return _wrapping(function, options)


def _awaits_self(function: Callable[..., object]) -> bool:
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or inspect.ismethod(function):
        return False
    return bool(code.co_argcount and code.co_varnames[0] == "self")


def _wrapping(function: Callable[..., object], options: ToolOptions) -> Tool:
    made = Tool(function, **options)
    functools.update_wrapper(made, function, updated=())
    return made
