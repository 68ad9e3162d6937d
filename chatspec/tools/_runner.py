"""Answer the calls of one reply.

A call is checked, claimed, run and kept, in that order, so a claim means that the tool started.
One that needs approval, or a result from outside, stops after the check and waits in the ledger.
Under the async driver a sync tool's last three steps share its thread. They therefore outlive a
cancellation, and the result is kept even if the event loop has ended.
"""

from __future__ import annotations

import logging
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar, cast

from chatspec._core.chat import ChatCall
from chatspec._core.content import call_name, call_text, result_for
from chatspec._core.drivers import BLOCKING, Driver
from chatspec._core.json_data import copy_of
from chatspec._core.replies import no_usage
from chatspec.errors import StoreError, ToolCallError, ToolError, UsageError
from chatspec.schema import CallInfo
from chatspec.schema._injected import WaitsFor
from chatspec.tools._ledger import Ledger, Result, failure
from chatspec.tools._results import to_content
from chatspec.tools._runnable import Invocation, Runnable
from chatspec.tools._withheld import not_run
from chatspec.types import ToolMessageParam

T = TypeVar("T")
OnError: TypeAlias = Literal["answer", "raise"]
Hook: TypeAlias = Callable[[str, Any, Any], Any]

_log = logging.getLogger("chatspec")


class Progress(NamedTuple):
    """A call that is about to start, one that has ended with `result`, or one that is `waiting`."""

    position: int
    call: ChatCall
    result: Result | None = None
    waiting: CallInfo | None = None


class _Job(NamedTuple):
    position: int
    call: ChatCall
    tool: Runnable
    invocation: Invocation


class _Wait(NamedTuple):
    call: CallInfo
    arguments: str


_Steps: TypeAlias = AsyncGenerator[Progress, None]
_Plan: TypeAlias = _Job | _Wait | Result
"""What is to become of a call: it runs, it waits, or it is declined with this result."""


@dataclass(slots=True)
class Runner:
    """Runs a ledger's calls. `tools` has each tool under every name that a provider knows it by."""

    tools: Mapping[str, Runnable]
    ledger: Ledger
    driver: Driver
    context: object
    on_error: OnError
    before: Hook | None = None
    after: Hook | None = None

    async def results(self) -> list[ToolMessageParam]:
        """Return the results that this runner made, in the order of the calls."""
        made = {step.position: step.result async for step in self.progress() if step.result}
        return [cast(ToolMessageParam, made[index].message) for index in sorted(made)]

    async def progress(self) -> AsyncGenerator[Progress, None]:
        """Yield as each call starts and again with its result, or once if it must wait."""
        calls = self.ledger.calls
        if not calls:
            return
        plans = await self._look_ahead()
        failures: list[Exception] = []
        sources = [self._steps(index, plans.get(index), failures) for index in calls]
        steps = sources[0] if len(sources) == 1 else self._merged(sources)
        try:
            async with aclosing(steps):
                async for step in steps:
                    yield step
        finally:
            await self.driver.clean_up(self.ledger.close, self.ledger.where)
        if failures:
            raise _most_urgent(failures)

    def _merged(self, sources: list[_Steps]) -> _Steps:
        # Outside a store, results under one id pair with their calls by order alone.
        ids = [call["id"] for call in self.ledger.calls.values()]
        are_distinct = len(set(ids)) == len(ids)
        return self.driver.merge(sources) if are_distinct else BLOCKING.merge(sources)

    async def _look_ahead(self) -> dict[int, _Plan]:
        """Refuse a reply that cannot be answered here, before any of its calls runs.

        Return the plans that had to be made to find that out.
        """
        may_wait = {}
        for index, call in self.ledger.calls.items():
            tool = self.tools.get(call_name(call))
            if tool is None:
                continue
            if tool.needs_event_loop and not self.driver.is_async:
                raise UsageError(f"{tool.name} is async: use arun or arun_tools.")
            if tool.may_wait and not self.ledger.can_wait:
                may_wait[index] = tool
        plans = {}
        for index, tool in may_wait.items():
            plans[index] = await self._plan(index)
            if isinstance(plans[index], _Wait):
                raise tool.cannot_wait()
        return plans

    async def _steps(self, index: int, plan: _Plan | None, failures: list[Exception]) -> _Steps:
        """Take one call from its plan to its result."""
        call = self.ledger.calls[index]
        try:
            plan = plan or await self._plan(index)
            if isinstance(plan, _Wait):
                wait = partial(self.ledger.wait, index, plan.call, plan.arguments)
                if await self._in_ledger(wait):
                    yield Progress(index, call, waiting=plan.call)
                return
            yield Progress(index, call)
            result = await self._carry_out(index, plan)
            if result is not None:
                yield Progress(index, call, result)
        except Exception as error:
            if not self.driver.is_async:
                raise
            failures.append(error)  # The calls that are already running finish first.

    async def _in_ledger(self, job: Callable[[], T]) -> T:
        return await self.driver.store(job, self.ledger.where)

    async def _carry_out(self, index: int, plan: _Job | Result) -> Result | None:
        if isinstance(plan, Result):
            return await self._in_ledger(partial(self.ledger.decline, index, plan))
        if plan.tool.blocks:
            return await self.driver.in_tool_thread(partial(self._run, plan))
        return await self._run(plan, self.driver)

    async def _plan(self, index: int) -> _Plan:
        call = self.ledger.calls[index]
        if index in self.ledger.withheld:
            return failure(call, not_run(self.ledger.withheld[index]))
        try:
            return await self._check(index, call)
        except Exception as error:
            return failure(call, self._explain(call, error))

    async def _check(self, index: int, call: ChatCall) -> _Job | _Wait:
        tool = self._tool_for(call)
        arguments: object = call_text(call)
        if self.before is not None:
            data = tool.reader.data(arguments)
            arguments = await self._through(self.before, self.driver, tool, data)
        # The hook may still decline an approved call, but what runs is what was approved.
        arguments = self.ledger.approved.get(index, arguments)
        values = tool.reader.values(arguments)
        info = None
        if tool.needs_call_info:
            shown = tool.reader.shown(arguments, values)
            waits_for = await self._waits_for(index, tool, shown)
            info = CallInfo(call["id"], tool.name, shown, self.ledger.key(index), waits_for)
            if waits_for is not None:
                # The model's own text is kept if it can be, since a float would round a decimal.
                # `==` would not tell 1 from True.
                is_as_given = repr(shown) == repr(tool.reader.data(arguments))
                return _Wait(info, tool.reader.text(arguments if is_as_given else shown))
        usage = None if tool.handler.delegate is None else no_usage()
        return _Job(index, call, tool, Invocation(values, self.context, info, usage))

    def _tool_for(self, call: ChatCall) -> Runnable:
        name = call_name(call)
        if name not in self.tools:
            known = ", ".join(dict.fromkeys(one.name for one in self.tools.values())) or "none"
            raise ToolCallError(f"no tool is named {name[:64]!r}. The tools are: {known}.")
        return self.tools[name]

    async def _waits_for(self, index: int, tool: Runnable, shown: object) -> WaitsFor | None:
        if index in self.ledger.approved:
            return "result" if tool.options.external else None
        return await tool.waits_for(self.driver, shown, self.context)

    async def _through(self, hook: Hook, driver: Driver, tool: Runnable, value: object) -> object:
        """Pass a value through a hook, which returns None to leave it as it is."""
        changed: object = await driver.call(
            partial(hook, tool.name, value, self.context), blocks=False
        )
        return value if changed is None else changed

    async def _run(self, job: _Job, driver: Driver) -> Result | None:
        """Claim a call, run it and keep its result. Return None if it is not ours to start."""
        has_started = False
        try:
            claim = partial(self.ledger.claim, job.position)
            has_started = await driver.store(claim, self.ledger.where) and not driver.is_cancelled
            outcome = await self._outcome(job, driver) if has_started else None
        except BaseException:
            await self._abandon(job, driver, has_started=has_started)
            raise
        if not has_started:
            await self._abandon(job, driver, has_started=False)
            return None
        if self.after is None:
            return await self._conclude(job, driver, outcome)
        # The tool has run, so a cancellation while the hook is awaited must not lose its result.
        return await driver.shield(self._conclude(job, driver, outcome))

    async def _outcome(self, job: _Job, driver: Driver) -> object:
        """Return what the tool returned, or the `Result` of its failure."""
        try:
            return await job.tool.invoke(driver, job.invocation)
        except Exception as error:
            return failure(job.call, self._explain(job.call, error))

    async def _conclude(self, job: _Job, driver: Driver, outcome: object) -> Result:
        try:
            result = await self._result(job, driver, outcome)
        except BaseException:
            await self._abandon(job, driver, has_started=True)
            raise
        if job.invocation.usage is not None:  # A copy, since one that timed out may spend on.
            result = result._replace(usage=copy_of(job.invocation.usage))
        keep = partial(self.ledger.keep, job.position, result)
        return await driver.store(keep, self.ledger.where)

    async def _result(self, job: _Job, driver: Driver, outcome: object) -> Result:
        if isinstance(outcome, Result):
            return outcome
        try:
            if self.after is not None:
                outcome = await self._through(self.after, driver, job.tool, outcome)
            return Result(result_for(job.call, to_content(outcome)))
        except Exception as error:
            return failure(job.call, self._explain(job.call, error))

    async def _abandon(self, job: _Job, driver: Driver, *, has_started: bool) -> None:
        abandon = partial(self.ledger.abandon, job.position, has_started=has_started)
        await driver.clean_up(abandon, self.ledger.where)

    def _explain(self, call: ChatCall, error: Exception) -> str:
        """Return what the model reads about an error. Other errors' text may hold secrets."""
        if isinstance(error, (ToolError, ToolCallError)):
            return f"Error: {error}"
        if self.on_error == "raise":
            raise error
        name = self.tools[call_name(call)].name
        _log.error("Tool %s failed in call %r", name, call["id"], exc_info=error)
        return f"Error: {name} failed with {type(error).__name__}."


def _most_urgent(failures: list[Exception]) -> Exception:
    """A result that is stored nowhere else must reach the caller."""
    unstored = [one for one in failures if isinstance(one, StoreError) and one.results]
    if not unstored:
        return failures[0]
    unstored[0].results = [result for error in unstored for result in error.results]
    return unstored[0]
