"""The side of a tool that runs: what a call must wait for, and how its function is called."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterable, Callable, Coroutine
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from chatspec._core.drivers import Driver
from chatspec._core.ids import new_id
from chatspec.errors import ToolError, UsageError
from chatspec.schema import CallInfo
from chatspec.schema._injected import WaitsFor
from chatspec.tools._arguments import ArgumentReader, Binder
from chatspec.types import Usage

Approval: TypeAlias = bool | Callable[[Any, Any], object]

_LONGEST_TIMEOUT = 7 * 24 * 3600


class Invocation(NamedTuple):
    """All that one run of a tool is given."""

    values: Any
    context: object
    call: CallInfo | None
    usage: Usage | None = None
    """Where a sub-agent adds what it spends."""


Delegate: TypeAlias = Callable[[Driver, Invocation], Coroutine[Any, Any, object]]
"""Logic that stands in for a tool's function, and suits either driver."""


class Handler(NamedTuple):
    """The user's function, class or handler. A bare definition has None for `target`."""

    target: Any
    binder: Binder
    is_async: bool
    takes_call_info: bool = False
    delegate: Delegate | None = None


class RunOptions(NamedTuple):
    """The options of a `Tool` that bear on its calls."""

    approval: Approval = False
    external: bool = False
    timeout: float | None = None

    def overridden(
        self, approval: Approval | None, external: bool | None, timeout: float | None
    ) -> RunOptions:
        """Check the options that were given, and keep these in place of the others."""
        if approval is None:
            approval = self.approval
        elif not isinstance(approval, bool) and not callable(approval):
            raise UsageError("approval must be True, False or a function.")
        if external is None:
            external = self.external
        if timeout is None:
            timeout = self.timeout
        elif type(timeout) not in (int, float) or not 0 < timeout <= _LONGEST_TIMEOUT:
            raise UsageError(f"timeout must be seconds, from over 0 to a week; got {timeout!r}.")
        return RunOptions(approval, external, timeout)


class Runnable:
    """Checks and runs the calls of one tool, under either driver. It never changes.

    - `may_wait`: a call may have to wait for an approval, or for a result from outside.
    - `needs_driver`: a call is more than validation and a plain call of the function.
    - `blocks`: the async driver must give it a thread.
    - `needs_event_loop`: the blocking driver must refuse it.
    """

    def __init__(
        self, name: str, handler: Handler, reader: ArgumentReader, options: RunOptions
    ) -> None:
        self.name = name
        self.handler = handler
        self.reader = reader
        self.options = options
        self.may_wait = options.external or options.approval is not False
        self.needs_call_info = handler.takes_call_info or self.may_wait
        self.needs_driver = handler.is_async or self.needs_call_info or options.timeout is not None
        self.blocks = not handler.is_async and handler.delegate is None
        # A sync wrapper around an async function may block before it returns its coroutine.
        self._returns_at_once = handler.is_async and inspect.iscoroutinefunction(handler.target)
        runs_async = handler.is_async and not options.external
        asks_async = callable(options.approval) and inspect.iscoroutinefunction(options.approval)
        self.needs_event_loop = runs_async or asks_async

    async def prepare(self, driver: Driver, arguments: object, context: object) -> Invocation:
        """Check a call that no reply has made, and that therefore cannot wait."""
        values = self.reader.values(arguments)
        if not self.needs_call_info:
            return Invocation(values, context, None)
        call = CallInfo("", self.name, self.reader.shown(arguments, values), new_id())
        if await self.waits_for(driver, call.arguments, context):
            raise self.cannot_wait()
        return Invocation(values, context, call)

    async def waits_for(self, driver: Driver, shown: object, context: object) -> WaitsFor | None:
        """Return what a valid call must first wait for."""
        needs_approval = self.options.approval
        if callable(needs_approval):
            ask = partial(needs_approval, deepcopy(shown), context)
            needs_approval = await driver.call(ask, blocks=False)
        if needs_approval:
            return "approval"
        return "result" if self.options.external else None

    def cannot_wait(self) -> UsageError:
        """Return the error for a call that must wait, outside a thread."""
        return UsageError(
            f"This call of {self.name} must wait, and only a thread can hold it. "
            "Use State.run_tools or an Agent."
        )

    async def invoke(self, driver: Driver, invocation: Invocation) -> object:
        """Run a checked call, within the timeout."""
        run = self.handler.delegate or self._run_function
        timeout = self.options.timeout
        if timeout is None:
            return await run(driver, invocation)
        late = ToolError(
            f"{self.name} timed out after {timeout:g} seconds, and its outcome is unknown. "
            "It may or may not have taken effect."
        )
        return await driver.within(timeout, run(driver, invocation), late)

    async def _run_function(self, driver: Driver, invocation: Invocation) -> object:
        job = partial(self._call_function, invocation)
        result: object = await driver.call(job, blocks=not self._returns_at_once)
        if inspect.isasyncgen(result):
            result = await driver.settle(_collected(result))
        return result

    def _call_function(self, invocation: Invocation) -> object:
        result = self.handler.binder.build(invocation.values, invocation.context, invocation.call)
        # A generator's body is the tool's work, and belongs in the tool's thread.
        return list(result) if inspect.isgenerator(result) else result


async def _collected(items: AsyncIterable[object]) -> list[object]:
    return [item async for item in items]
