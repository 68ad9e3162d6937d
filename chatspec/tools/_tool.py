"""`Tool`, and the conversion of Python objects to definitions.

A `Tool` joins an `Offer`, which the model sees, and a `Runnable`, which answers its calls. Neither
changes, so a tool that is made from another may share their parts.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Generic, NamedTuple, cast, overload

from typing_extensions import ParamSpec, TypedDict, TypeVar, Unpack

from chatspec._core.drivers import ASYNC, BLOCKING, finish, refuse_awaitable
from chatspec._core.json_data import Json
from chatspec.errors import SchemaError, UsageError
from chatspec.schema._shape import Shape
from chatspec.schema._unwrap import unwrap
from chatspec.tools._arguments import ArgumentReader
from chatspec.tools._definitions import name_from_python, read_definition
from chatspec.tools._hand_written import HandWritten, ToolInterface, instantiate
from chatspec.tools._offer import Offer, revised
from chatspec.tools._runnable import Approval, Delegate, Handler, Runnable, RunOptions
from chatspec.types import ToolParam

P = ParamSpec("P", default=...)
R = TypeVar("R", default=Any)

_NEVER_AWAITABLE = frozenset((str, dict, list, int, float, bool, type(None)))


class ToolOptions(TypedDict, total=False):
    """The keywords of `Tool` and `@tool`."""

    name: str | None
    description: str | None
    strict: bool | None
    approval: Approval | None
    external: bool | None
    timeout: float | None


class _Source(NamedTuple):
    """What a tool is made from, before its own options apply."""

    definition: Json
    handler: Handler
    is_derived: bool = False
    """As in `Offer`."""
    options: RunOptions = RunOptions()


class Tool(Generic[P, R]):
    """A function, class or `ToolInterface` that a model can call. It stays callable itself.

    >>> def add(a: int, b: int = 1) -> int:
    ...     return a + b
    >>> Tool(add).call('{"a": 2, "b": null}')
    3
    """

    @overload
    def __init__(self, obj: Callable[P, R], **options: Unpack[ToolOptions]) -> None: ...
    @overload
    def __init__(
        self, obj: Mapping[str, object] | ToolInterface, **options: Unpack[ToolOptions]
    ) -> None: ...
    def __init__(
        self,
        obj: object,
        *,
        name: str | None = None,
        description: str | None = None,
        strict: bool | None = None,
        approval: Approval | None = None,
        external: bool | None = None,
        timeout: float | None = None,
    ) -> None:
        """An option that is None is left as `obj` has it."""
        if isinstance(obj, Tool):
            vars(self).update(vars(obj))  # `@tool` puts the function's name and docstring there.
        source = _source_of(obj)
        definition = revised(source.definition, name, description, strict)
        offer = Offer(definition, is_derived=source.is_derived if strict is None else strict)
        reader = ArgumentReader(offer.name, source.handler.binder, offer.parameters)
        options = source.options.overridden(approval, external, timeout)
        self._offer: Offer = offer
        self._runnable: Runnable = Runnable(offer.name, source.handler, reader, options)

    @classmethod
    def from_definition(
        cls,
        definition: Mapping[str, object],
        handler: Callable[..., object],
        **options: Unpack[ToolOptions],
    ) -> Tool:
        """Pair a hand-written definition with `handler(arguments)` or `(arguments, context)`."""
        made: Tool = Tool.__new__(cls)  # A subclass's `__init__` may take anything.
        source: Any = _hand_written(definition, handler)
        Tool.__init__(made, source, **options)
        return made

    @property
    def name(self) -> str:
        """The name that the model calls it by."""
        return self._offer.name

    @property
    def definition(self) -> ToolParam:
        """A fresh copy of the definition, for Chat's `tools`."""
        return self._offer.copy()

    @property
    def is_async(self) -> bool:
        """Whether it needs `acall`."""
        return self._runnable.handler.is_async

    @property
    def approval(self) -> Approval:
        """Whether a call waits for a decision, or the function that says so."""
        return self._runnable.options.approval

    @property
    def external(self) -> bool:
        """Whether a call waits for a result from outside, and is never run here."""
        return self._runnable.options.external

    @property
    def timeout(self) -> float | None:
        """The seconds after which a call is given up."""
        return self._runnable.options.timeout

    def call(self, arguments: str | Mapping[str, object], *, context: object = None) -> R:
        """Validate JSON text or a dict, call the function and return its result.

        The model's mistakes raise `ToolCallError`. The function's own exceptions pass through.
        """
        runnable = self._runnable
        if not runnable.needs_driver:  # One would cost more than the validation does.
            result: R = runnable.handler.binder.build(runnable.reader.values(arguments), context)
            return result if type(result) in _NEVER_AWAITABLE else refuse_awaitable(result)
        if self.is_async:
            raise UsageError(f"{self.name} is async: use acall or arun.")
        invocation = finish(runnable.prepare(BLOCKING, arguments, context))
        return cast(R, finish(runnable.invoke(BLOCKING, invocation)))

    async def acall(self, arguments: str | Mapping[str, object], *, context: object = None) -> Any:
        """Like `call`, for any tool. A sync function runs in a thread."""
        runnable = self._runnable
        invocation = await runnable.prepare(ASYNC, arguments, context)
        if runnable.blocks:
            return await ASYNC.in_tool_thread(partial(runnable.invoke, invocation=invocation))
        return await runnable.invoke(ASYNC, invocation)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call the function directly, with no validation."""
        result: R = self._runnable.handler.target(*args, **kwargs)
        return result

    def __chatspec_wire__(self) -> Json:
        """Stand for its definition wherever chatspec writes JSON."""
        return self._offer.for_chat

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"


def offer_of(tool: Tool) -> Offer:
    """Return a tool's definitions, uncopied."""
    return tool._offer


def runnable_of(tool: Tool) -> Runnable:
    """Return what checks and runs a tool's calls."""
    return tool._runnable


def with_delegate(tool: Tool[P, R], delegate: Delegate) -> Tool[P, R]:
    """Return a tool whose calls go to `delegate` wherever there is a driver to hand it."""
    source = _source_of(tool)
    delegating: Any = source._replace(handler=source.handler._replace(delegate=delegate))
    return Tool(delegating)


def _source_of(obj: object) -> _Source:
    if inspect.isfunction(obj):  # The usual case skips the slow checks against abstract classes.
        return _described(obj)
    if isinstance(obj, _Source):
        return obj
    if isinstance(obj, Tool):
        offer, runnable = obj._offer, obj._runnable
        return _Source(offer.original, runnable.handler, offer.is_derived, runnable.options)
    if inspect.isclass(obj) and ToolInterface in getattr(obj, "__mro__", ()):
        obj = instantiate(cast("type[ToolInterface]", obj))
    if isinstance(obj, ToolInterface):
        return _hand_written(obj.definition(), obj.execute)
    if isinstance(obj, Mapping):
        return _hand_written(obj, None)
    return _described(obj)


def _described(obj: object) -> _Source:
    shape = Shape(obj)
    signature = shape.signature
    function: Json = {"name": name_from_python(signature.name)}
    if signature.description:
        function["description"] = signature.description
    function["parameters"] = shape.schema
    takes_call_info = any(parameter.takes_call for parameter in signature.special)
    handler = Handler(obj, shape, signature.is_async, takes_call_info)
    return _Source({"type": "function", "function": function}, handler)


def _hand_written(given: Mapping[str, object], target: Callable[..., object] | None) -> _Source:
    definition = read_definition(given)
    if definition.get("type") not in ("function", "custom"):
        raise SchemaError("expected the definition of a function or custom tool, with a name.")
    binder = HandWritten(definition, target)
    is_async = target is not None and unwrap(target).is_async
    return _Source(definition, Handler(target, binder, is_async))


def convert_to_tool(
    obj: Any, *, name: str | None = None, description: str | None = None, strict: bool | None = None
) -> ToolParam:
    """Return the Chat definition of a function, class, `Tool` or existing definition.

    `strict=True` gives a schema for Chat's strict mode, or a `SchemaError` with the way out.
    """
    return Tool(obj, name=name, description=description, strict=strict)._offer.build()


def convert_to_tools(objs: Iterable[object], *, strict: bool = False) -> list[ToolParam]:
    """Return the definitions of several tools, whose names must differ."""
    return [made.definition for made in index_tools(objs, strict).values()]


def listed_tools(objs: Iterable[object]) -> list[object]:
    """Refuse a single tool, which might otherwise be iterated over."""
    if isinstance(objs, (Mapping, str, type)) or not isinstance(objs, Iterable):
        raise SchemaError("expected a list of tools. Put a single one in a list.")
    return list(objs)


def index_tools(objs: Iterable[object], strict: bool) -> dict[str, Tool]:
    """Return tools by name, refusing two of one name."""
    tools: dict[str, Tool] = {}
    obj: Any
    for obj in listed_tools(objs):
        made = obj if isinstance(obj, Tool) and not strict else Tool(obj, strict=strict or None)
        if made.name in tools:
            raise SchemaError(f"two tools are named {made.name!r}. Rename one: Tool(..., name=).")
        tools[made.name] = made
    return tools
