"""The shapes of a Responses body: the keys that we write."""

from __future__ import annotations

from typing_extensions import Required, TypedDict

from chatspec._core.json_data import Json

CALL_TYPES = {"function": "function_call", "custom": "custom_tool_call"}
"""The item type for each kind of Chat call."""


class Part(TypedDict, total=False):
    """One part of a message's content, or of a function's output."""

    type: Required[str]
    text: str
    annotations: list[Json]
    refusal: str
    image_url: str | None
    detail: str
    audio_url: str | None
    file_data: str
    filename: str
    file_url: str
    file_id: str
    prompt_cache_breakpoint: Json


class Outcome(TypedDict, total=False):
    """How a command ended."""

    type: Required[str]
    exit_code: int


class ShellRun(TypedDict):
    """The record of one command."""

    stdout: str
    stderr: str
    outcome: Outcome


class OutputFields(TypedDict, total=False):
    """What an item that answers a call says, beside its type and the call's id."""

    id: str
    status: str
    execution: str
    output: str | list[Part] | list[ShellRun] | Json
    acknowledged_safety_checks: object
    tools: list[Json]
    approve: bool
    reason: object


class Item(OutputFields, total=False):
    """One item of the input: a message, a call, an output or reasoning."""

    type: str
    role: str
    content: str | list[Part]
    call_id: str
    approval_request_id: str
    name: str
    arguments: str
    input: str
    caller: Json
    created_by: str


class Tool(TypedDict, total=False):
    """A tool, or the mention of one in a choice."""

    type: str
    name: str
    description: str
    parameters: Json | None
    strict: bool | None
    format: Json


class AllowedTools(TypedDict):
    """A choice among some of the tools."""

    type: str
    mode: str
    tools: list[Tool]


class TextConfig(TypedDict):
    """The response format."""

    format: Json


class Body(TypedDict, total=False):
    """A request."""

    instructions: str
    input: list[Item]
    tools: list[Tool]
    tool_choice: str | Tool | AllowedTools
    parallel_tool_calls: bool
    text: TextConfig
