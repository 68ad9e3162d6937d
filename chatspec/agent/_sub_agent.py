"""An agent as another agent's tool."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from chatspec._core.drivers import BLOCKING, Driver, finish
from chatspec._core.native import OUT_OF_TOKENS
from chatspec.errors import ToolError, UsageError
from chatspec.schema import Injected
from chatspec.tools import Tool
from chatspec.tools._definitions import legal_name
from chatspec.tools._runnable import Invocation
from chatspec.tools._tool import ToolOptions, runnable_of, with_delegate
from chatspec.tools._toolbox import as_toolbox

if TYPE_CHECKING:
    from chatspec.agent._agent import Agent


def as_tool(agent: Agent, options: ToolOptions) -> Tool[..., str]:
    """Return a tool that runs the agent on a new thread, with its caller's context."""
    name = options.get("name") or (agent.name and legal_name(agent.name))
    if not name:
        raise UsageError("This agent has no name. Give it one, or pass as_tool(name=...).")
    for own in as_toolbox(agent.tools):
        if runnable_of(own).may_wait:
            raise UsageError(
                f"A sub-agent's thread is not kept, so {own.name} would have nowhere to wait. "
                "Give that tool to the caller, or pass as_tool(approval=True)."
            )

    async def delegate(driver: Driver, invocation: Invocation) -> str:
        task, settings = invocation.values["task"], {"context": invocation.context}
        run = await agent._loop(driver, settings, invocation.usage).complete(task)
        if run.finish_reason in OUT_OF_TOKENS:
            raise ToolError(f"{name}'s answer was cut off. It began: {run.text}")
        return run.text

    def ask(task: str, context: Injected[Any] = None) -> str:
        """Hand a task to another agent, and get its answer.

        Args:
            task: What to do, with all that it needs to know. It does not see this conversation.
        """
        return finish(delegate(BLOCKING, Invocation({"task": task}, context, None)))

    description = options.get("description") or agent.description
    named: ToolOptions = {**options, "name": name, "description": description}
    made: Tool[..., str] = Tool(ask, **named)
    return with_delegate(made, delegate)
