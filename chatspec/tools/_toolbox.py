"""A set of tools that answers a model's calls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from chatspec._core.content import calls_of
from chatspec._core.drivers import ASYNC, BLOCKING, Driver, finish
from chatspec._core.json_data import Json, copy_json
from chatspec._core.packing import MessageLike, pack
from chatspec._core.replies import ReplyFacts
from chatspec.errors import require_choice
from chatspec.tools._definitions import is_providers_own, portable_name
from chatspec.tools._ledger import Ledger
from chatspec.tools._runner import Hook, OnError, Runner
from chatspec.tools._tool import Tool, index_tools, listed_tools, runnable_of
from chatspec.tools._withheld import withheld_calls
from chatspec.types import ToolMessageParam, ToolParam


class Toolbox:
    """Tools with distinct names: their definitions, and the answers to calls of them.

    A tool's unexpected exception is logged, and answered without its text, which may hold
    secrets. `on_error="raise"` raises it instead. A provider's own tool definition, such as a web
    search, is only passed on. `timeout` is for the tools that have none of their own.
    """

    def __init__(
        self,
        tools: Iterable[object],
        *,
        strict: bool = False,
        on_error: OnError = "answer",
        timeout: float | None = None,
    ) -> None:
        """Take functions, classes, `Tool`s and definitions, or another toolbox."""
        require_choice("on_error", on_error, "answer", "raise")
        self._providers_own: list[Json] = []
        others = []
        for given in listed_tools(offered_by(tools) if isinstance(tools, Toolbox) else tools):
            if is_providers_own(given):
                self._providers_own.append(copy_json(given))
            else:
                others.append(given)
        self._tools = index_tools(others, strict)
        if timeout is not None:
            for name, one in self._tools.items():
                self._tools[name] = Tool(one, timeout=one.timeout or timeout)
        runnables = {name: runnable_of(one) for name, one in self._tools.items()}
        # Some providers are sent another name for a tool whose own starts with a digit.
        aliases = {portable_name(name): one for name, one in runnables.items()}
        self._runnables = aliases | runnables
        self._on_error = on_error

    @property
    def definitions(self) -> list[ToolParam]:
        """Fresh copies of the definitions, for Chat's `tools`."""
        return [*(one.definition for one in self), *copy_json(self._providers_own)]

    def __iter__(self) -> Iterator[Tool]:
        """Yield the tools that it can run."""
        return iter(self._tools.values())

    def __len__(self) -> int:
        """Count the tools that it can run."""
        return len(self._tools)

    def only(self, names: Iterable[str]) -> Toolbox:
        """Return a toolbox with just the tools that are named."""
        wanted = set(names)
        return Toolbox([one for one in self if one.name in wanted], on_error=self._on_error)

    def run(
        self, message: MessageLike, *, context: object = None, on_error: OnError | None = None
    ) -> list[ToolMessageParam]:
        """Run the calls in a reply one by one, and return one tool message for each, in order."""
        return finish(self._run(BLOCKING, message, context, on_error))

    async def arun(
        self, message: MessageLike, *, context: object = None, on_error: OnError | None = None
    ) -> list[ToolMessageParam]:
        """Like `run`, but concurrently, with sync tools in threads."""
        return await self._run(ASYNC, message, context, on_error)

    async def _run(
        self, driver: Driver, message: MessageLike, context: object, on_error: OnError | None
    ) -> list[ToolMessageParam]:
        facts: dict[int, ReplyFacts] = {}
        packed = pack(message, facts=facts)
        if not packed:
            return []
        reply = packed[-1]
        calls = dict(enumerate(calls_of(reply)))
        ledger = Ledger(calls, withheld_calls(reply, facts.get(len(packed) - 1)))
        return await runner_for(self, ledger, driver, context, on_error=on_error).results()


def runner_for(
    toolbox: Toolbox,
    ledger: Ledger,
    driver: Driver,
    context: object,
    *,
    on_error: OnError | None = None,
    before: Hook | None = None,
    after: Hook | None = None,
) -> Runner:
    """Return the runner of a ledger's calls."""
    require_choice("on_error", on_error, "answer", "raise", None)
    on_error = on_error or toolbox._on_error
    return Runner(toolbox._runnables, ledger, driver, context, on_error, before, after)


def as_toolbox(tools: Iterable[object]) -> Toolbox:
    """Take a `Toolbox` as it is, or make one."""
    return tools if isinstance(tools, Toolbox) else Toolbox(tools)


def offered_by(tools: Iterable[Any] | None) -> list[Any]:
    """Return all that a request offers. Iterating over a toolbox gives only what it can run."""
    if isinstance(tools, Toolbox):
        return [*tools._tools.values(), *tools._providers_own]
    return list(tools or ())
