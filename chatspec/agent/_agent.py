"""An agent: settings, hooks, and the entry points to the loop."""

from __future__ import annotations

import sys
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, overload

from pydantic import BaseModel
from typing_extensions import TypeVar, Unpack

from chatspec._core.drivers import ASYNC, BLOCKING, Driver, finish, step_through
from chatspec._core.json_data import Json
from chatspec._core.packing import MessagesLike
from chatspec.agent._events import Event, Run
from chatspec.agent._loop import Loop, Settings
from chatspec.agent._sub_agent import as_tool
from chatspec.agent._templates import read_text
from chatspec.errors import UsageError
from chatspec.models import AssistantMessage, AssistantMessageStream, FormattedAssistantMessage
from chatspec.providers import Overheads
from chatspec.providers._format import Model
from chatspec.providers._names import by_name
from chatspec.providers._rules import Cache
from chatspec.state import State
from chatspec.tools import Tool
from chatspec.tools._tool import ToolOptions
from chatspec.tools._toolbox import as_toolbox
from chatspec.types import Completion, MessageParam, ToolParam, Usage

T = TypeVar("T", default=Any)
Autonomy: TypeAlias = Literal["none", "follow_up", "full"]
Param: TypeAlias = "str | float | Mapping[str, Any] | Sequence[Any] | BaseModel | None"
"""What a model's parameter can be. It is not `Any`, so that a misspelt `state=` is noticed."""

_OVERRIDABLE = (
    *("tools", "instructions", "max_turns", "format_retries"),
    *("token_budget", "exact", "keep_results", "compact", "cache"),
)
_FOR_A_RUN = ("autonomy", "state", "context", "tools", "format", "rerun")
_FOR_ONE_CALL = ("autonomy", "format", "state", "context", "label", "rerun")


class Agent:
    """The tool loop around a function that you pass in, such as `client.chat.completions.create`.

    `params`, such as `model=`, go to that function. Settings may instead be class attributes.
    A hook may change its arguments in place, or return a replacement for the one it is named for.
    A model hook that also has a `context` parameter is given the run's.
    """

    name: str | None = None
    description: str | None = None
    instructions: str | None = None
    instructions_file: str | Path | None = None
    model: str | None = None
    tools: Iterable[Any] = ()
    max_turns: int = 10
    format_retries: int = 2
    token_budget: int | None = None
    exact: bool = False
    keep_results: int | None = None
    compact: bool = False
    cache: Cache = "auto"

    def __init__(
        self,
        create: Callable[..., Any],
        *,
        name: str | None = None,
        instructions: str | None = None,
        tools: Iterable[Any] | None = None,
        max_turns: int | None = None,
        format_retries: int | None = None,
        token_budget: int | None = None,
        exact: bool | None = None,
        keep_results: int | None = None,
        compact: bool | None = None,
        cache: Cache | None = None,
        **params: Any,
    ) -> None:
        given = {
            "name": name,
            "instructions": instructions,
            "tools": tools,
            "max_turns": max_turns,
            "format_retries": format_retries,
            "token_budget": token_budget,
            "exact": exact,
            "keep_results": keep_results,
            "compact": compact,
            "cache": cache,
            **{key: params.pop(key, None) for key in ("model", "description", "instructions_file")},
        }
        if misplaced := params.keys() & set(_FOR_ONE_CALL):
            raise UsageError(f"Pass {', '.join(sorted(misplaced))} to run or query, not to Agent.")
        vars(self).update({key: value for key, value in given.items() if value is not None})
        if file := self._instructions_path():
            self.instructions = read_text(file)
        self.adapter: Model = create if isinstance(create, Model) else by_name("chat").adapt(create)
        # A bare function names no provider, so it is estimated as `state.window` does.
        self._overheads = (
            create.format.rules.overheads if isinstance(create, Model) else Overheads()
        )
        vars(self)["tools"] = as_toolbox(self.tools)
        self.params = params

    def _instructions_path(self) -> Path | None:
        """The nearest setting wins. A relative path is looked for beside its class first."""
        for holder in (self, *type(self).__mro__):
            if vars(holder).get("instructions"):
                break
            if file := vars(holder).get("instructions_file"):
                source = getattr(sys.modules.get(holder.__module__), "__file__", None)
                beside = Path(source or "").parent / file
                return Path(beside if holder is not self and beside.exists() else file)
        return None

    def before_llm_call(self, messages: list[MessageParam], tools: list[ToolParam]) -> Any:
        """See or change what is about to be sent. What is stored does not change."""

    def after_llm_response(self, response: Completion, messages: list[MessageParam]) -> Any:
        """See or change a completion, with its usage, before it is stored."""

    def before_tool_call(self, tool_name: str, arguments: dict[str, Any], context: Any) -> Any:
        """See or change a call's arguments. Raise `ToolError` to decline the call."""

    def after_tool_result(self, tool_name: str, result: Any, context: Any) -> Any:
        """See or replace what a tool returned."""

    def overrides(self, hook: str) -> bool:
        """Tell whether a hook is in use, so that the loop need not prepare for one that is not."""
        return getattr(getattr(self, hook), "__func__", None) is not getattr(Agent, hook)

    @overload
    def query(
        self, messages: MessagesLike, *, stream: Literal[True], **params: Any
    ) -> AssistantMessageStream: ...
    @overload
    def query(
        self,
        messages: MessagesLike,
        *,
        format: type[T],
        stream: Literal[False] = False,
        **params: Any,
    ) -> FormattedAssistantMessage[T]: ...
    @overload
    def query(self, messages: MessagesLike, **params: Any) -> AssistantMessage: ...
    def query(self, messages: MessagesLike, **params: Any) -> Any:
        """Ask once and run nothing. Takes `tools=`, `format=`, `stream=` and the model's params."""
        return finish(self._loop(BLOCKING, params).query(messages))

    @overload
    async def aquery(
        self, messages: MessagesLike, *, stream: Literal[True], **params: Any
    ) -> AssistantMessageStream: ...
    @overload
    async def aquery(
        self,
        messages: MessagesLike,
        *,
        format: type[T],
        stream: Literal[False] = False,
        **params: Any,
    ) -> FormattedAssistantMessage[T]: ...
    @overload
    async def aquery(self, messages: MessagesLike, **params: Any) -> AssistantMessage: ...
    async def aquery(self, messages: MessagesLike, **params: Any) -> Any:
        """Like `query`."""
        return await self._loop(ASYNC, params).query(messages)

    def run(
        self,
        messages: MessagesLike | None = None,
        *,
        autonomy: Autonomy = "full",
        state: State | None = None,
        context: Any = None,
        tools: Iterable[Any] | None = None,
        format: type[T] | None = None,
        rerun: bool = False,
        **params: Param,
    ) -> Run[T]:
        """Ask and run tools, and return the assistant and tool messages that this made.

        `autonomy="none"` asks once and runs the calls, `"follow_up"` then asks for an answer in
        words, and `"full"` goes on until there is one. With `state`, each step is stored at once,
        and a run with no messages resumes the thread; `rerun` then repeats calls that had started.
        """
        options = _options(params, autonomy, state, context, tools, format, rerun)
        return finish(self._loop(BLOCKING, options).complete(messages))

    async def arun(
        self,
        messages: MessagesLike | None = None,
        *,
        autonomy: Autonomy = "full",
        state: State | None = None,
        context: Any = None,
        tools: Iterable[Any] | None = None,
        format: type[T] | None = None,
        rerun: bool = False,
        **params: Param,
    ) -> Run[T]:
        """Like `run`, with concurrent tools."""
        options = _options(params, autonomy, state, context, tools, format, rerun)
        return await self._loop(ASYNC, options).complete(messages)

    def stream(
        self,
        messages: MessagesLike | None = None,
        *,
        autonomy: Autonomy = "full",
        state: State | None = None,
        context: Any = None,
        tools: Iterable[Any] | None = None,
        format: Any = None,
        rerun: bool = False,
        label: str | None = None,
        **params: Param,
    ) -> Generator[Event, None, None]:
        """Like `run`, as events. `label` defaults to the agent's name."""
        options = _options(params, autonomy, state, context, tools, format, rerun)
        loop = self._loop(BLOCKING, {"stream": True, "label": label, **options})
        return step_through(loop.run(messages))

    def astream(
        self,
        messages: MessagesLike | None = None,
        *,
        autonomy: Autonomy = "full",
        state: State | None = None,
        context: Any = None,
        tools: Iterable[Any] | None = None,
        format: Any = None,
        rerun: bool = False,
        label: str | None = None,
        **params: Param,
    ) -> AsyncGenerator[Event, None]:
        """Like `arun`, as events."""
        options = _options(params, autonomy, state, context, tools, format, rerun)
        return self._loop(ASYNC, {"stream": True, "label": label, **options}).run(messages)

    def as_tool(self, **options: Unpack[ToolOptions]) -> Tool[..., str]:
        """Return a tool that hands this agent a task. Its usage adds to its caller's.

        It takes the options of `Tool`. The name and description default to the agent's.
        """
        return as_tool(self, options)

    def _loop(self, driver: Driver, options: Json, usage: Usage | None = None) -> Loop:
        settings = {
            key: given if (given := options.pop(key, None)) is not None else getattr(self, key)
            for key in _OVERRIDABLE
        }
        settings |= {key: options.pop(key, None) for key in _FOR_ONE_CALL}
        params = ({"model": self.model} if self.model else {}) | self.params | options
        if not params.get("stream"):
            params.pop("stream", None)
            params.pop("stream_options", None)  # The API refuses it without a stream.
        return Loop(self, driver, params, Settings(**settings), usage)


def _options(params: Mapping[str, Param], *for_one_call: object) -> Json:
    """Name the values of a run's own keywords, which come in the order of `_FOR_A_RUN`."""
    return {**params, **dict(zip(_FOR_A_RUN, for_one_call, strict=True))}


async def run_with(
    agent: Agent, driver: Driver, messages: Any, *, is_correction: bool = False, **options: Any
) -> Run[Any]:
    """Run an agent to its end, through either driver."""
    return await agent._loop(driver, options).complete(messages, is_correction=is_correction)
