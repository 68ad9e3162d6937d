"""The `@tool` decorator."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any, cast, overload

from typing_extensions import Unpack

from chatspec.tools._tool import P, R, Tool, ToolOptions


class _MethodTool:
    """What `@tool` leaves in a class body: it becomes a `Tool` once `self` or `cls` is known."""

    def __init__(self, function: Any, make: Callable[[Any], Tool[..., Any]]) -> None:
        self._function, self._make = function, make

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if isinstance(self._function, classmethod):
            return self._make(self._function.__get__(instance, owner))
        return self if instance is None else self._make(MethodType(self._function, instance))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Any = None, /, **options: Any) -> Any:
    """Turn a function or method into a `Tool`, as `@tool` or `@tool(name=..., strict=True)`."""
    if function is None:
        return lambda function: tool(function, **options)

    def make(target: Any) -> Tool[..., Any]:
        made: Tool[..., Any] = Tool(target, **options)
        return cast("Tool[..., Any]", functools.update_wrapper(made, target, updated=()))

    if isinstance(function, staticmethod):
        return make(function.__func__)
    if isinstance(function, classmethod):
        return _MethodTool(function, make)
    code = getattr(inspect.unwrap(function), "__code__", None)
    if (
        not inspect.ismethod(function)
        and code
        and code.co_varnames[: code.co_argcount][:1] == ("self",)
    ):
        return _MethodTool(function, make)
    return make(function)
