"""An agent: settings, hooks, and the entry points to the loop."""

from __future__ import annotations

import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias, overload

from pydantic import BaseModel
from typing_extensions import TypeVar, Unpack

from chatspec._core.drivers import ASYNC, BLOCKING, Driver, finish, step_through
from chatspec._core.json_data import Json
from chatspec._core.packing import MessagesLike
from chatspec.agent._events import Event, Run
from chatspec.agent._loop import Loop
from chatspec.agent._setup import Hook, Hooks, Setup
from chatspec.agent._sub_agent import delegating_tool, require_no_waiting
from chatspec.agent._templates import read_text
from chatspec.errors import UsageError, require_choice
from chatspec.models import AssistantMessage, AssistantMessageStream, FormattedAssistantMessage
from chatspec.providers._format import Model
from chatspec.providers._names import by_name
from chatspec.providers._rules import Cache
from chatspec.state import State
from chatspec.thread._tokens import NO_OVERHEADS
from chatspec.tools import Tool
from chatspec.tools._definitions import legal_name
from chatspec.tools._tool import ToolOptions
from chatspec.tools._toolbox import as_toolbox
from chatspec.types import Completion, MessageParam, ToolParam, Usage

T = TypeVar("T", default=Any)
Autonomy: TypeAlias = Literal["none", "follow_up", "full"]
Param: TypeAlias = "str | float | Mapping[str, Any] | Sequence[Any] | BaseModel | None"
"""What a model's parameter can be. It is not `Any`, so that a misspelt `state=` is noticed."""

_FOR_ONE_CALL = frozenset(("autonomy", "format", "state", "context", "label", "rerun"))


class Agent:
    """The tool loop around a function that you pass in, such as `client.chat.completions.create`.

    `params`, such as `model=`, go to that function. Options may instead be class attributes, and
    one call may override any but `instructions_file`, `name` and `description`.

    - `instructions`: a system message that is sent first and never stored.
    - `tools`: a list or a `Toolbox`.
    - `model`: goes to the function.
    - `max_turns`: the most model calls in a run.
    - `format_retries`: how often an invalid typed answer goes back.
    - `token_budget`, `exact`, `keep_results`: how what is sent is trimmed.
    - `compact`: summarise old turns in place of dropping them.
    - `cache`: whether to place cache marks.
    - `instructions_file`: a file with the instructions.
    - `name`, `description`: the default label of events, and those of `as_tool`.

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
        create: Callable[..., object],
        *,
        name: str | None = None,
        instructions: str | None = None,
        tools: Iterable[object] | None = None,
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
            "model": params.pop("model", None),
            "description": params.pop("description", None),
            "instructions_file": params.pop("instructions_file", None),
        }
        misplaced = _FOR_ONE_CALL.intersection(params)
        if misplaced:
            raise UsageError(f"Pass {', '.join(sorted(misplaced))} to run or query, not to Agent.")
        vars(self).update({key: value for key, value in given.items() if value is not None})
        path = _instructions_path(self)
        if path is not None:
            self.instructions = read_text(path)
        if isinstance(create, Model):
            self._adapter = create
            self._overheads = create.format.rules.overheads
        else:  # A bare function names no provider, so it is estimated as `state.window` does.
            self._adapter = by_name("chat").adapt(create)
            self._overheads = NO_OVERHEADS
        vars(self)["tools"] = as_toolbox(self.tools)
        self._params = params

    def before_llm_call(self, messages: list[MessageParam], tools: list[ToolParam]) -> Any:
        """See or change what is about to be sent. What is stored does not change."""

    def after_llm_response(self, response: Completion, messages: list[MessageParam]) -> Any:
        """See or change a completion, with its usage, before it is stored."""

    def before_tool_call(self, tool_name: str, arguments: dict[str, Any], context: Any) -> Any:
        """See or change a call's arguments. Raise `ToolError` to decline the call."""

    def after_tool_result(self, tool_name: str, result: Any, context: Any) -> Any:
        """See or replace what a tool returned."""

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
        return finish(loop_of(self, BLOCKING, **params).query(messages))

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
        return await loop_of(self, ASYNC, **params).query(messages)

    def run(
        self,
        messages: MessagesLike | None = None,
        *,
        autonomy: Autonomy = "full",
        state: State | None = None,
        context: object = None,
        tools: Iterable[object] | None = None,
        format: type[T] | None = None,
        rerun: bool = False,
        **params: Param,
    ) -> Run[T]:
        """Ask and run tools, and return the assistant and tool messages that this made.

        `autonomy="none"` asks once and runs the calls, `"follow_up"` then asks for an answer in
        words, and `"full"` goes on until there is one. With `state`, each step is stored at once,
        and a run with no messages resumes the thread; `rerun` then repeats calls that had started.
        """
        loop = loop_of(
            self,
            BLOCKING,
            autonomy=autonomy,
            state=state,
            context=context,
            tools=tools,
            format=format,
            rerun=rerun,
            **params,
        )
        return finish(loop.complete(messages))

    async def arun(
        self,
        messages: MessagesLike | None = None,
        *,
        autonomy: Autonomy = "full",
        state: State | None = None,
        context: object = None,
        tools: Iterable[object] | None = None,
        format: type[T] | None = None,
        rerun: bool = False,
        **params: Param,
    ) -> Run[T]:
        """Like `run`, with concurrent tools."""
        loop = loop_of(
            self,
            ASYNC,
            autonomy=autonomy,
            state=state,
            context=context,
            tools=tools,
            format=format,
            rerun=rerun,
            **params,
        )
        return await loop.complete(messages)

    def stream(
        self,
        messages: MessagesLike | None = None,
        *,
        autonomy: Autonomy = "full",
        state: State | None = None,
        context: object = None,
        tools: Iterable[object] | None = None,
        format: object = None,
        rerun: bool = False,
        label: str | None = None,
        **params: Param,
    ) -> Generator[Event, None, None]:
        """Like `run`, as events. `label` defaults to the agent's name."""
        params.setdefault("stream", True)
        loop = loop_of(
            self,
            BLOCKING,
            autonomy=autonomy,
            state=state,
            context=context,
            tools=tools,
            format=format,
            rerun=rerun,
            label=label,
            **params,
        )
        return step_through(loop.events(messages))

    def astream(
        self,
        messages: MessagesLike | None = None,
        *,
        autonomy: Autonomy = "full",
        state: State | None = None,
        context: object = None,
        tools: Iterable[object] | None = None,
        format: object = None,
        rerun: bool = False,
        label: str | None = None,
        **params: Param,
    ) -> AsyncGenerator[Event, None]:
        """Like `arun`, as events."""
        params.setdefault("stream", True)
        loop = loop_of(
            self,
            ASYNC,
            autonomy=autonomy,
            state=state,
            context=context,
            tools=tools,
            format=format,
            rerun=rerun,
            label=label,
            **params,
        )
        return loop.events(messages)

    def as_tool(self, **options: Unpack[ToolOptions]) -> Tool[..., str]:
        """Return a tool that hands this agent a task. Its usage adds to its caller's.

        It takes the options of `Tool`. The name and description default to the agent's.
        """
        name = options.get("name") or (self.name and legal_name(self.name))
        if not name:
            raise UsageError("This agent has no name. Give it one, or pass as_tool(name=...).")
        require_no_waiting(as_toolbox(self.tools))
        options["name"] = name
        options["description"] = options.get("description") or self.description
        return delegating_tool(partial(loop_of, self), options)


def loop_of(agent: Agent, driver: Driver, usage: Usage | None = None, /, **options: Any) -> Loop:
    """Return the loop of one call. Those of its options that are not ours go to the model."""

    def overridable(name: str) -> Any:
        given = options.pop(name, None)
        return getattr(agent, name) if given is None else given

    # Each of our options is popped, so those that are left at the end are the model's.
    label = options.pop("label", None)
    setup = Setup(
        toolbox=as_toolbox(overridable("tools")),
        instructions=overridable("instructions"),
        max_turns=overridable("max_turns"),
        format_retries=overridable("format_retries"),
        token_budget=overridable("token_budget"),
        exact=overridable("exact"),
        keep_results=overridable("keep_results"),
        compact=overridable("compact"),
        cache=overridable("cache"),
        autonomy=options.pop("autonomy", None),
        format=options.pop("format", None),
        state=options.pop("state", None),
        context=options.pop("context", None),
        rerun=bool(options.pop("rerun", None)),
        label=agent.name if label is None else label,
        model=agent._adapter,
        overheads=agent._overheads,
        hooks=_hooks_of(agent, driver),
        params=_params_of(agent, options),  # This must come last.
    )
    if setup.compact and setup.token_budget is None:
        raise UsageError("compact=True needs a token_budget, to know when.")
    if setup.autonomy is not None:
        require_choice("autonomy", setup.autonomy, "none", "follow_up", "full")
    return Loop(setup, driver, usage)


def _params_of(agent: Agent, given: Json) -> Json:
    params = {**agent._params, **given}
    if agent.model:
        params = {"model": agent.model, **params}
    if not params.get("stream"):
        params.pop("stream", None)
        params.pop("stream_options", None)  # The API refuses it without a stream.
    return params


def _hooks_of(agent: Agent, driver: Driver) -> Hooks:
    def in_use(name: str) -> Hook | None:
        hook: Hook = getattr(agent, name)
        if getattr(hook, "__func__", None) is getattr(Agent, name):
            return None
        if not driver.is_async and inspect.iscoroutinefunction(hook):
            raise UsageError("This agent has an async hook: use aquery, arun or astream.")
        return hook

    return Hooks(*map(in_use, Hooks._fields))


def _instructions_path(agent: Agent) -> Path | None:
    """The nearest setting wins. A relative path is looked for beside its class first."""
    for holder in (agent, *type(agent).__mro__):
        if vars(holder).get("instructions"):
            return None
        file = vars(holder).get("instructions_file")
        if not file:
            continue
        if holder is agent:
            return Path(file)
        source = getattr(sys.modules.get(holder.__module__), "__file__", None)
        beside = Path(source or "").parent / Path(file)
        return beside if beside.exists() else Path(file)
    return None
