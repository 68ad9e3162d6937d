"""Answer the calls of one reply.

A call is checked, claimed, run and kept, in that order, so a claim means that the tool started.
Under the async driver a sync tool's last three steps share its thread. They therefore outlive a
cancellation, and the result is kept even if the event loop has ended.
"""

from __future__ import annotations

import logging
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias, cast

from chatspec._core.drivers import BLOCKING, Driver, Where
from chatspec.errors import StoreError, ToolCallError, ToolError, UsageError
from chatspec.messages import Json, call_name, call_text, result_for
from chatspec.tools._results import to_content
from chatspec.tools._tool import Tool
from chatspec.tools._withheld import not_run
from chatspec.types import ToolMessageParam

OnError: TypeAlias = Literal["answer", "raise"]
Hook: TypeAlias = Callable[[str, Any, Any], Any]

_log = logging.getLogger("chatspec")


class Ledger:
    """A reply's calls by index, and what becomes of them. This one remembers nothing."""

    where: Where = "anywhere"

    def __init__(self, calls: dict[int, Json], withheld: dict[int, str]) -> None:
        self.calls = calls
        self.withheld = withheld

    def decline(self, index: int, result: Json) -> bool:
        """Answer a call that will not start. Return False if it is not ours to answer."""
        return True

    def claim(self, index: int) -> bool:
        """Return whether to start a call now."""
        return True

    def keep(self, index: int, result: Json) -> None:
        """Take the result of a claimed call."""

    def abandon(self, index: int, *, has_started: bool) -> None:
        """End a call that will have no result. Its claim may still be on its way."""

    def close(self) -> None:
        """Start no more calls."""


class Progress(NamedTuple):
    """A call that is about to start, or with `result`, one that has ended."""

    position: int
    call: Json
    result: Json | None = None


class _Job(NamedTuple):
    position: int
    call: Json
    tool: Tool[..., Any]
    values: Any


@dataclass(frozen=True)
class Runner:
    """Runs a ledger's calls. `tools` has each tool under every name that a provider knows it by."""

    tools: Mapping[str, Tool[..., Any]]
    ledger: Ledger
    driver: Driver
    context: Any
    on_error: OnError
    before: Hook | None = None
    after: Hook | None = None

    async def results(self) -> list[ToolMessageParam]:
        """Return the results that this runner made, in the order of the calls."""
        made = {step.position: step.result async for step in self.progress() if step.result}
        return [cast(ToolMessageParam, made[index]) for index in sorted(made)]

    async def progress(self) -> AsyncGenerator[Progress, None]:
        """Yield as each call starts, and again with its result."""
        calls = self.ledger.calls
        if not calls:
            return
        self._require_fitting_driver()
        failures: list[Exception] = []
        # Outside a store, results under one id pair with their calls by order alone.
        are_distinct = len({call["id"] for call in calls.values()}) == len(calls)
        merge = self.driver.merge if are_distinct else BLOCKING.merge
        sources = [self._steps(index, call, failures) for index, call in calls.items()]
        try:
            async with aclosing(merge(sources)) as steps:
                async for step in steps:
                    yield step
        finally:
            await self.driver.clean_up(self.ledger.close, self.ledger.where)
        if failures:
            raise _most_urgent(failures)

    def _require_fitting_driver(self) -> None:
        if self.driver.is_async:
            return
        for call in self.ledger.calls.values():
            tool = self.tools.get(call_name(call))
            if tool is not None and tool.is_async:
                raise UsageError(f"{tool.name} is async: use arun or arun_tools.")

    async def _steps(
        self, index: int, call: Json, failures: list[Exception]
    ) -> AsyncGenerator[Progress, None]:
        yield Progress(index, call)
        try:
            result = await self._answer(index, call)
        except Exception as error:
            if not self.driver.is_async:
                raise
            failures.append(error)  # The calls that are already running finish first.
            return
        if result is not None:
            yield Progress(index, call, result)

    async def _answer(self, index: int, call: Json) -> Json | None:
        if index in self.ledger.withheld:
            return await self._decline(index, call, not_run(self.ledger.withheld[index]))
        try:
            job = await self._check(index, call)
        except Exception as error:
            return await self._decline(index, call, self._explain(call, error))
        if job.tool.is_async:
            return await self._run(job, self.driver)
        return await self.driver.in_tool_thread(partial(self._run, job))

    async def _decline(self, index: int, call: Json, text: str) -> Json | None:
        result = result_for(call, text, is_error=True)
        decline = partial(self.ledger.decline, index, result)
        return result if await self.driver.store(decline, self.ledger.where) else None

    async def _check(self, index: int, call: Json) -> _Job:
        name = call_name(call)
        tool = self.tools.get(name)
        if tool is None:
            known = ", ".join(dict.fromkeys(one.name for one in self.tools.values())) or "none"
            raise ToolCallError(f"no tool is named {name[:64]!r}. The tools are: {known}.")
        arguments: Any = call_text(call)
        if self.before is not None:
            arguments = tool._read_arguments(arguments)
            arguments = await self._through(self.before, self.driver, tool, arguments)
        return _Job(index, call, tool, tool._parse(arguments))

    async def _through(self, hook: Hook, driver: Driver, tool: Tool[..., Any], value: Any) -> Any:
        changed = await driver.call(partial(hook, tool.name, value, self.context), blocks=False)
        return value if changed is None else changed

    async def _run(self, job: _Job, driver: Driver) -> Json | None:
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
        return await driver.shield(self._conclude(job, driver, outcome))

    async def _outcome(self, job: _Job, driver: Driver) -> Any:
        try:
            return await job.tool._invoke(driver, job.values, self.context)
        except Exception as error:
            return _Failure(self._explain(job.call, error))

    async def _conclude(self, job: _Job, driver: Driver, outcome: Any) -> Json:
        try:
            result = await self._result(job, driver, outcome)
        except BaseException:
            await self._abandon(job, driver, has_started=True)
            raise
        await driver.store(partial(self.ledger.keep, job.position, result), self.ledger.where)
        return result

    async def _result(self, job: _Job, driver: Driver, outcome: Any) -> Json:
        if isinstance(outcome, _Failure):
            return result_for(job.call, outcome.text, is_error=True)
        try:
            if self.after is not None:
                outcome = await self._through(self.after, driver, job.tool, outcome)
            return result_for(job.call, to_content(outcome))
        except Exception as error:
            return result_for(job.call, self._explain(job.call, error), is_error=True)

    async def _abandon(self, job: _Job, driver: Driver, *, has_started: bool) -> None:
        abandon = partial(self.ledger.abandon, job.position, has_started=has_started)
        await driver.clean_up(abandon, self.ledger.where)

    def _explain(self, call: Json, error: Exception) -> str:
        """Return what the model reads about an error. Other errors' text may hold secrets."""
        if isinstance(error, (ToolError, ToolCallError)):
            return f"Error: {error}"
        if self.on_error == "raise":
            raise error
        name = self.tools[call_name(call)].name
        _log.error("Tool %s failed in call %r", name, call["id"], exc_info=error)
        return f"Error: {name} failed with {type(error).__name__}."


class _Failure(NamedTuple):
    text: str


def _most_urgent(failures: list[Exception]) -> Exception:
    """A result that is stored nowhere else must reach the caller."""
    unstored = [one for one in failures if isinstance(one, StoreError) and one.results]
    if not unstored:
        return failures[0]
    unstored[0].results = [result for error in unstored for result in error.results]
    return unstored[0]
