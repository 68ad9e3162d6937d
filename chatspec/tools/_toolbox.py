"""A set of tools that answers a model's calls."""

from __future__ import annotations

import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator
from contextlib import aclosing
from typing import Any, Literal, TypeAlias, cast

from chatspec._core.drivers import ASYNC, BLOCKING, Driver, finish
from chatspec.errors import ToolCallError, ToolError, UsageError, require_choice
from chatspec.messages import Json, MessageLike, ReplyFacts, call_name, call_text, data_of, pack
from chatspec.tools._definitions import portable_name
from chatspec.tools._results import to_content
from chatspec.tools._tool import Tool, index_tools
from chatspec.tools._withheld import not_run, withheld_calls
from chatspec.types import ToolMessageParam, ToolParam

OnError: TypeAlias = Literal["answer", "raise"]
Invoke: TypeAlias = Callable[[Tool[..., Any], str], Awaitable[Any]]
Progress: TypeAlias = tuple[int, Json, Json | None]
"""A call's index, the call, and its answer, which is None as the call starts."""

_log = logging.getLogger("chatspec")


class Toolbox:
    """Tools with distinct names: their definitions, and the answers to calls of them.

    A tool's unexpected exception is logged, and answered without its text, which may hold
    secrets. `on_error="raise"` raises it instead.
    """

    def __init__(
        self, tools: Iterable[Any], *, strict: bool = False, on_error: OnError = "answer"
    ) -> None:
        require_choice("on_error", on_error, "answer", "raise")
        self._tools = index_tools(tools, strict)
        # Gemini is sent another name for a tool whose own starts with a digit.
        self._aliases = {
            portable_name(name): one for name, one in self._tools.items()
        } | self._tools
        self._on_error = on_error

    @property
    def definitions(self) -> list[ToolParam]:
        """Fresh copies of the definitions, for Chat's `tools`."""
        return [one.definition for one in self]

    def __iter__(self) -> Iterator[Tool[..., Any]]:
        return iter(self._tools.values())

    def __len__(self) -> int:
        return len(self._tools)

    def only(self, names: Iterable[str]) -> Toolbox:
        """Return a toolbox with just the tools that are named."""
        wanted = set(names)
        return Toolbox([one for one in self if one.name in wanted], on_error=self._on_error)

    def run(
        self, message: MessageLike, *, context: Any = None, on_error: OnError | None = None
    ) -> list[ToolMessageParam]:
        """Run the calls in a reply one by one, and return one tool message for each, in order."""
        return finish(self._run(BLOCKING, message, context, on_error))

    async def arun(
        self, message: MessageLike, *, context: Any = None, on_error: OnError | None = None
    ) -> list[ToolMessageParam]:
        """Like `run`, but concurrently, with sync tools in threads."""
        return await self._run(ASYNC, message, context, on_error)

    async def _run(
        self, driver: Driver, message: Any, context: Any, on_error: OnError | None
    ) -> list[ToolMessageParam]:
        facts: dict[int, ReplyFacts] = {}
        packed = pack(message, facts=facts)
        calls = dict(enumerate(packed[-1].get("tool_calls") or ())) if packed else {}
        withheld = withheld_calls(packed[-1], facts.get(len(packed) - 1)) if packed else {}
        return await in_call_order(
            self.answer(driver, calls, context, on_error=on_error, withheld=withheld)
        )

    async def answer(
        self,
        driver: Driver,
        calls: dict[int, Json],
        context: Any,
        *,
        on_error: OnError | None = None,
        claim: Callable[[int], bool] | None = None,
        keep: Callable[[Json], object] | None = None,
        invoke: Invoke | None = None,
        withheld: dict[int, str] | None = None,
    ) -> AsyncGenerator[Progress, None]:
        """For `State` and `Agent`: yield as each call starts, and again with its answer.

        A call runs only if `claim` grants it, and `keep` gets each answer the moment it is made.
        """
        require_choice("on_error", on_error, "answer", "raise", None)
        if not driver.is_async:
            for call in calls.values():
                if (found := self._aliases.get(call_name(call))) and found.is_async:
                    raise UsageError(f"{found.name} is async: use arun or arun_tools.")
        invoke = invoke or (lambda found, text: found.call_with(driver, text, context))
        crashes: list[Exception] = []

        async def work(index: int, call: Json) -> AsyncGenerator[Progress, None]:
            yield index, call, None
            if claim and not claim(index):
                return
            try:
                if withheld and index in withheld:
                    content = not_run(withheld[index])
                else:
                    content = await self._content(call, invoke, on_error or self._on_error)
            except Exception as error:
                if not driver.is_async:
                    raise
                crashes.append(error)  # Calls that are already running finish first.
                return
            message = {"role": "tool", "tool_call_id": call["id"], "content": content}
            if keep:
                keep(message)
            yield index, call, message

        # Results under one id pair with their calls by order, so they must finish in order.
        are_distinct = len({call["id"] for call in calls.values()}) == len(calls)
        merge = (driver if are_distinct else BLOCKING).merge
        async with aclosing(merge([work(*item) for item in calls.items()])) as progress:
            async for step in progress:
                yield step
        if crashes:
            raise crashes[0]

    async def _content(self, call: Json, invoke: Invoke, on_error: OnError) -> Any:
        name = call_name(call)
        found = self._aliases.get(name)
        if found is None:
            known = ", ".join(self._tools) or "none"
            return f"Error: no tool is named {name[:64]!r}. The tools are: {known}."
        if data_of(call).get("must_not_run"):
            return "Error: this call was not run, because its arguments broke the schema."
        try:
            result = await invoke(found, call_text(call))
            return to_content(result)
        except (ToolError, ToolCallError) as error:
            return f"Error: {error}"
        except Exception as error:
            if on_error == "raise":
                raise
            _log.exception("Tool %s failed in call %r", found.name, call["id"])
            return f"Error: {found.name} failed with {type(error).__name__}."


async def in_call_order(progress: AsyncGenerator[Progress, None]) -> list[ToolMessageParam]:
    """Collect the answers from `Toolbox.answer`."""
    answers = {index: message async for index, _, message in progress if message}
    return [cast(ToolMessageParam, answers[index]) for index in sorted(answers)]


def as_toolbox(tools: Iterable[Any]) -> Toolbox:
    """Take a `Toolbox` as it is, or make one."""
    return tools if isinstance(tools, Toolbox) else Toolbox(tools)
