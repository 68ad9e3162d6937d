"""An agent as another agent's tool."""

from __future__ import annotations

from typing import Any, Protocol

from chatspec._core.drivers import BLOCKING, Driver, finish
from chatspec._core.native import OUT_OF_TOKENS
from chatspec.agent._loop import Loop
from chatspec.errors import ToolError, UsageError
from chatspec.schema import Injected
from chatspec.tools import Tool, Toolbox
from chatspec.tools._runnable import Invocation
from chatspec.tools._tool import ToolOptions, runnable_of, with_delegate
from chatspec.types import Usage


class _LoopMaker(Protocol):
    def __call__(self, driver: Driver, usage: Usage | None, /, *, context: object) -> Loop: ...


def require_no_waiting(toolbox: Toolbox) -> None:
    """Refuse a sub-agent that has a tool whose calls may wait."""
    for tool in toolbox:
        if runnable_of(tool).may_wait:
            raise UsageError(
                f"A sub-agent's thread is not kept, so {tool.name} would have nowhere to wait. "
                "Give that tool to the caller, or pass as_tool(approval=True)."
            )


def delegating_tool(new_loop: _LoopMaker, options: ToolOptions) -> Tool[..., str]:
    """Return a tool that runs an agent on a new thread, with its caller's context."""

    async def delegate(driver: Driver, invocation: Invocation) -> str:
        loop = new_loop(driver, invocation.usage, context=invocation.context)
        run = await loop.complete(invocation.values["task"])
        if run.finish_reason in OUT_OF_TOKENS:
            raise ToolError(f"{options['name']}'s answer was cut off. It began: {run.text}")
        return run.text

    # This gives the tool its schema, and serves a direct call. A toolbox runs `delegate`.
    def ask(task: str, context: Injected[Any] = None) -> str:
        """Hand a task to another agent, and get its answer.

        Args:
            task: What to do, with all that it needs to know. It does not see this conversation.
        """
        return finish(delegate(BLOCKING, Invocation({"task": task}, context, None)))

    made: Tool[..., str] = Tool(ask, **options)
    return with_delegate(made, delegate)
