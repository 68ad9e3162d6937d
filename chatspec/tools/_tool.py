"""One tool: its definition, and calls of it."""

from __future__ import annotations

import inspect
import re
from collections.abc import AsyncIterable, Callable, Coroutine, Iterable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any, Generic, NamedTuple, TypeAlias, cast, overload

from pydantic_core import to_json
from typing_extensions import ParamSpec, TypedDict, TypeVar, Unpack

from chatspec._core.drivers import ASYNC, BLOCKING, Driver, finish, refuse_awaitable
from chatspec._core.ids import new_id
from chatspec._core.json_data import Json, copy_json, encode
from chatspec.errors import SchemaError, ToolCallError, ToolError, UsageError
from chatspec.schema import CallInfo
from chatspec.schema._call_info import WaitsFor
from chatspec.schema._dialects import CHAT_STRICT, to_dialect
from chatspec.schema._docstrings import tidy_text
from chatspec.schema._mend import mend
from chatspec.schema._shape import InvalidJSON, Shape, parse_arguments
from chatspec.schema._signature import unwrap
from chatspec.schema._slips import read_object, without_slips
from chatspec.tools._coerced import coerced
from chatspec.tools._definitions import choose_name, portable_property, read_definition
from chatspec.tools._hand_written import HandWritten, ToolInterface, instantiate
from chatspec.types import ToolParam, Usage

P = ParamSpec("P", default=...)
R = TypeVar("R", default=Any)
Arguments: TypeAlias = str | Mapping[str, Any]
Approval: TypeAlias = bool | Callable[[Any, Any], object]

_QUOTED_JSON = re.compile(r'"(?:\s|\\[nrt])*[\[{]')
_LONGEST_TIMEOUT = 7 * 24 * 3600
_PLAIN_RESULTS = frozenset((str, dict, list, int, float, bool, type(None)))


class ToolOptions(TypedDict, total=False):
    """The keywords of `Tool` and `@tool`."""

    name: str | None
    description: str | None
    strict: bool | None
    approval: Approval | None
    external: bool | None
    timeout: float | None


class Invocation(NamedTuple):
    """All that one run of a tool is given."""

    values: Any
    context: Any
    call: CallInfo | None
    usage: Usage | None = None
    """Where a sub-agent adds what it spends."""


Delegate: TypeAlias = Callable[[Driver, Invocation], Coroutine[Any, Any, Any]]
"""Logic that stands in for a tool's function, and suits either driver."""


class Tool(Generic[P, R]):
    """A function, class or `ToolInterface` that a model can call. It stays callable itself.

    >>> def add(a: int, b: int = 1) -> int:
    ...     return a + b
    >>> Tool(add).call('{"a": 2, "b": null}')
    3
    """

    name: str
    """The name that the model calls it by."""
    is_async: bool
    """Whether it needs `acall`."""
    approval: Approval = False
    """Whether a call waits for a decision, or the function that says so."""
    external: bool = False
    """Whether a call waits for a result from outside, and is never run here."""
    timeout: float | None = None
    """The seconds after which a call is given up."""
    _is_derived = False
    _takes_call = False
    _delegate: Delegate | None = None
    _binder: Shape | HandWritten
    _original: Json
    _target: Any

    @overload
    def __init__(self, obj: Callable[P, R], **options: Unpack[ToolOptions]) -> None: ...
    @overload
    def __init__(
        self, obj: Mapping[str, Any] | ToolInterface, **options: Unpack[ToolOptions]
    ) -> None: ...
    def __init__(
        self,
        obj: Any,
        *,
        name: str | None = None,
        description: str | None = None,
        strict: bool | None = None,
        approval: Approval | None = None,
        external: bool | None = None,
        timeout: float | None = None,
    ) -> None:
        if inspect.isclass(obj) and ToolInterface in getattr(obj, "__mro__", ()):
            obj = instantiate(obj)
        if isinstance(obj, Tool):
            vars(self).update(vars(obj))
        elif isinstance(obj, ToolInterface):
            self._adopt(obj.definition(), obj.execute)
        elif isinstance(obj, Mapping):
            self._adopt(obj, None)
        else:
            self._describe(obj)
        self._configure(name, description, strict)
        self._set_running(approval, external, timeout)

    @classmethod
    def from_definition(
        cls,
        definition: Mapping[str, Any],
        handler: Callable[..., Any],
        **options: Unpack[ToolOptions],
    ) -> Tool[..., Any]:
        """Pair a hand-written definition with `handler(arguments)` or `(arguments, context)`."""
        made: Tool[..., Any] = Tool.__new__(cls)
        made._adopt(definition, handler)
        Tool.__init__(made, made, **options)
        return made

    def _describe(self, obj: Any) -> None:
        self._target, self._binder = obj, Shape(obj)
        signature = self._binder.signature
        self.is_async = signature.is_async
        self._takes_call = any(parameter.takes_call for parameter in signature.special)
        function = {"name": choose_name(None, signature.name), "description": signature.description}
        if not signature.description:
            del function["description"]
        parameters = {"parameters": self._binder.schema}
        self._original = {"type": "function", "function": function | parameters}

    def _adopt(self, given: Mapping[str, Any], handler: Callable[..., Any] | None) -> None:
        definition = read_definition(given)
        if definition.get("type") not in ("function", "custom"):
            raise SchemaError("expected the definition of a function or custom tool, with a name.")
        self._original, self._target = definition, handler
        self._binder = HandWritten(definition, handler)
        self.is_async = handler is not None and unwrap(handler).is_async

    def _configure(self, name: str | None, description: str | None, strict: bool | None) -> None:
        kind = self._original["type"]
        body = dict(self._original[kind])
        self.name = body["name"] = choose_name(body["name"] if name is None else name, "")
        if description is not None:
            body["description"] = tidy_text(description)
        if strict and kind == "function":
            body["strict"] = True
        elif strict is False:
            body.pop("strict", None)
        self._original = {**self._original, kind: body}
        if strict is not None:
            self._is_derived = strict
        self._definition = self._original
        self._real_names = _real_names(body.get("parameters") or {})
        if self._is_derived and kind == "function":
            parameters = to_dialect(body.get("parameters") or {}, CHAT_STRICT, self.name)
            self._definition = {**self._original, kind: {**body, "parameters": parameters}}

    def _set_running(
        self, approval: Approval | None, external: bool | None, timeout: float | None
    ) -> None:
        if approval is not None:
            if not isinstance(approval, bool) and not callable(approval):
                raise UsageError("approval must be True, False or a function.")
            self.approval = approval
        if external is not None:
            self.external = external
        if timeout is not None:
            if type(timeout) not in (int, float) or not 0 < timeout <= _LONGEST_TIMEOUT:
                raise UsageError(
                    f"timeout must be seconds, from over 0 to a week; got {timeout!r}."
                )
            self.timeout = timeout
        self._may_wait = self.external or self.approval is not False
        self._needs_call_info = self._takes_call or self._may_wait

    @property
    def definition(self) -> ToolParam:
        """A fresh copy of the definition, for Chat's `tools`."""
        try:
            definition = copy_json(self._definition)
        except ValueError as error:
            raise SchemaError(f"{self.name}: {error}") from None
        if parameters := definition.get("function", {}).get("parameters"):
            mend(parameters, self.name)
        return cast(ToolParam, definition)

    def __chatspec_wire__(self) -> Json:
        return self._definition

    def call(self, arguments: Arguments, *, context: Any = None) -> R:
        """Validate JSON text or a dict, call the function and return its result.

        The model's mistakes raise `ToolCallError`. The function's own exceptions pass through.
        """
        if self.is_async:
            raise UsageError(f"{self.name} is async: use acall or arun.")
        if self._needs_call_info or self.timeout:
            invocation = finish(self._prepare(BLOCKING, arguments, context))
            return cast(R, finish(self._invoke(BLOCKING, invocation)))
        result: R = self._binder.build(self._parse(arguments), context)
        return result if type(result) in _PLAIN_RESULTS else refuse_awaitable(result)

    async def acall(self, arguments: Arguments, *, context: Any = None) -> Any:
        """Like `call`, for any tool. A sync function runs in a thread."""
        invocation = await self._prepare(ASYNC, arguments, context)
        if self._blocks:
            return await ASYNC.in_tool_thread(lambda driver: self._invoke(driver, invocation))
        return await self._invoke(ASYNC, invocation)

    @property
    def _blocks(self) -> bool:
        return not self.is_async and self._delegate is None

    async def _prepare(self, driver: Driver, arguments: Arguments, context: Any) -> Invocation:
        """Check a call that no reply has made."""
        values = self._parse(arguments)
        if not self._needs_call_info:
            return Invocation(values, context, None)
        call = CallInfo("", self.name, self._shown(arguments, values), new_id())
        if await self._awaited(driver, call.arguments, context):
            raise self._cannot_wait()
        return Invocation(values, context, call)

    def _shown(self, arguments: Arguments, values: Any) -> Any:
        """Return valid arguments as JSON data that agrees with their validated `values`."""
        if isinstance(self._binder, Shape) and isinstance(values, dict):
            keys = {one.name: one.key for one in self._binder.signature.parameters}
            values = {keys.get(name, name): value for name, value in values.items()}
        return coerced(self._read_arguments(arguments), values)

    async def _awaited(self, driver: Driver, shown: Any, context: Any) -> WaitsFor | None:
        """Return what a valid call must first wait for."""
        needs_approval: object = self.approval
        if callable(self.approval):
            ask = partial(self.approval, deepcopy(shown), context)
            needs_approval = await driver.call(ask, blocks=False)
        if needs_approval:
            return "approval"
        return "result" if self.external else None

    def _cannot_wait(self) -> UsageError:
        return UsageError(
            f"This call of {self.name} must wait, and only a thread can hold it. "
            "Use State.run_tools or an Agent."
        )

    async def _invoke(self, driver: Driver, invocation: Invocation) -> Any:
        work = (self._delegate or self._run_function)(driver, invocation)
        if self.timeout is None:
            return await work
        late = ToolError(
            f"{self.name} timed out after {self.timeout:g} seconds, and its outcome is unknown. "
            "It may or may not have taken effect."
        )
        return await driver.within(self.timeout, work, late)

    async def _run_function(self, driver: Driver, invocation: Invocation) -> Any:
        def job() -> Any:
            result = self._binder.build(invocation.values, invocation.context, invocation.call)
            # A generator's body is the tool's work, and belongs in the tool's thread.
            return list(result) if inspect.isgenerator(result) else result

        # A sync wrapper around an async function may block before it returns its coroutine.
        blocks = not self.is_async or not inspect.iscoroutinefunction(self._target)
        result = await driver.call(job, blocks=blocks)
        return await driver.settle(_collected(result)) if inspect.isasyncgen(result) else result

    def _read_arguments(self, arguments: Arguments) -> Any:
        """Return a call's arguments as plain JSON data, or a custom call's text."""
        if self._original["type"] == "custom":
            return arguments
        try:
            return parse_arguments(self._text_of(arguments))
        except InvalidJSON as error:
            raise self._invalid(error) from None

    def _text_of(self, arguments: Arguments) -> str:
        """Return arguments as text with the real names, and with no slips."""
        text = arguments if isinstance(arguments, str) else _to_text(arguments)
        if self._original["type"] == "custom":
            return text
        if self._real_names:
            text = _with_real_names(text, self._real_names)
        return without_slips(text, self._original["function"].get("parameters") or {})

    def _parse(self, arguments: Arguments) -> Any:
        try:
            text = arguments if isinstance(arguments, str) else _to_text(arguments)
            # A hand-written tool checks no types, so it would not notice JSON in a string.
            may_hide_slip = type(self._binder) is HandWritten and _QUOTED_JSON.search(text)
            if self._real_names or may_hide_slip:
                return self._binder.parse(self._text_of(text))
            try:
                return self._binder.parse(text)
            except InvalidJSON:
                mended = self._text_of(text)
                if mended == text:
                    raise
                return self._binder.parse(mended)
        except InvalidJSON as error:
            raise self._invalid(error) from None

    def _invalid(self, error: InvalidJSON) -> ToolCallError:
        return ToolCallError(f"Invalid arguments for {self.name}: {error}")

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call the function directly, with no validation."""
        result: R = self._target(*args, **kwargs)
        return result

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"


async def _collected(items: AsyncIterable[Any]) -> list[Any]:
    return [item async for item in items]


def _real_names(schema: Json) -> dict[str, str]:
    """Return the parameters that some providers know by another name, by that name."""
    properties = schema.get("properties")
    names = properties if isinstance(properties, dict) else ()
    return {alias: name for name in names if (alias := portable_property(name)) != name}


def _with_real_names(text: str, real_names: dict[str, str]) -> str:
    given = read_object(text)
    if given is None or given.keys().isdisjoint(real_names):
        return text
    return encode({real_names.get(name, name): value for name, value in given.items()}).decode()


def _to_text(arguments: Any) -> str:
    try:
        if isinstance(arguments, bytes):
            return arguments.decode()
        return to_json(dict(arguments) if isinstance(arguments, Mapping) else arguments).decode()
    except ValueError as error:
        raise InvalidJSON(f"not JSON data: {error}") from None


def convert_to_tool(
    obj: Any, *, name: str | None = None, description: str | None = None, strict: bool | None = None
) -> ToolParam:
    """Return the Chat definition of a function, class, `Tool` or existing definition.

    `strict=True` gives a schema for Chat's strict mode, or a `SchemaError` with the way out.
    """
    return Tool(obj, name=name, description=description, strict=strict).definition


def listed_tools(objs: Iterable[Any]) -> list[Any]:
    """Refuse a single tool, which might otherwise be iterated over."""
    if isinstance(objs, (Mapping, str)) or not isinstance(objs, Iterable) or isinstance(objs, type):
        raise SchemaError("expected a list of tools. Put a single one in a list.")
    return list(objs)


def index_tools(objs: Iterable[Any], strict: bool) -> dict[str, Tool[..., Any]]:
    """Return tools by name, refusing two of one name."""
    tools: dict[str, Tool[..., Any]] = {}
    for obj in listed_tools(objs):
        made = obj if isinstance(obj, Tool) and not strict else Tool(obj, strict=strict or None)
        if made.name in tools:
            raise SchemaError(f"two tools are named {made.name!r}. Rename one: Tool(..., name=).")
        tools[made.name] = made
    return tools


def convert_to_tools(objs: Iterable[Any], *, strict: bool = False) -> list[ToolParam]:
    """Return the definitions of several tools, whose names must differ."""
    return [made.definition for made in index_tools(objs, strict).values()]
