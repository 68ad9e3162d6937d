"""All that one query or run is set up with. The loop reads this, and never the agent."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from chatspec._core.json_data import Json
from chatspec.providers._format import Model
from chatspec.providers._rules import Cache
from chatspec.state import State
from chatspec.thread._tokens import Overheads
from chatspec.tools import Toolbox

Hook: TypeAlias = Callable[..., object]


class Hooks(NamedTuple):
    """An agent's hooks. One that is not in use is None, so that nothing is prepared for it."""

    before_llm_call: Hook | None
    after_llm_response: Hook | None
    before_tool_call: Hook | None
    after_tool_result: Hook | None


class Setup(NamedTuple):
    """The agent's options with those of the call laid over them. docs/agent.md describes each."""

    model: Model
    params: Json
    """What goes to the model's function."""
    overheads: Overheads
    hooks: Hooks
    toolbox: Toolbox
    instructions: str | None
    max_turns: int
    format_retries: int
    token_budget: int | None
    exact: bool
    keep_results: int | None
    compact: bool
    cache: Cache
    autonomy: str | None
    format: Any
    state: State | None
    context: object
    label: str | None
    rerun: bool
