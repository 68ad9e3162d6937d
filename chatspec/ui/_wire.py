"""The AI SDK's messages and stream chunks, as far as we write them.

A page knows a call by its key, which is the `toolCallId` here, since providers repeat their ids.
"""

from __future__ import annotations

from typing import Literal, TypeAlias

from typing_extensions import NotRequired, TypedDict

FinishReason: TypeAlias = Literal["stop", "length", "content-filter", "tool-calls", "other"]


# A message, as a reload shows it


class StepStartPart(TypedDict):
    type: Literal["step-start"]


class TextPart(TypedDict):
    type: Literal["text", "reasoning"]
    text: str


class FilePart(TypedDict):
    type: Literal["file"]
    mediaType: str
    url: str
    filename: NotRequired[str]


class Approval(TypedDict):
    id: str
    approved: NotRequired[bool]


class ToolPart(TypedDict):
    """A call, and what has become of it."""

    type: str
    """`tool-`, and the tool's name."""
    toolCallId: str
    input: object
    state: Literal[
        "input-available",
        "approval-requested",
        "approval-responded",
        "output-available",
        "output-error",
        "output-denied",
    ]
    approval: NotRequired[Approval]
    output: NotRequired[object]
    errorText: NotRequired[str]


UIPart: TypeAlias = StepStartPart | TextPart | FilePart | ToolPart


class UIMessage(TypedDict):
    id: str
    role: Literal["user", "assistant"]
    parts: list[UIPart]


# The chunks of a stream


class Start(TypedDict):
    type: Literal["start"]
    messageId: NotRequired[str]


class StepEdge(TypedDict):
    type: Literal["start-step", "finish-step"]


class TextEdge(TypedDict):
    type: Literal["text-start", "text-end", "reasoning-start", "reasoning-end"]
    id: str | None


class TextDelta(TypedDict):
    type: Literal["text-delta", "reasoning-delta"]
    id: str | None
    delta: str


class ToolInput(TypedDict):
    type: Literal["tool-input-start", "tool-input-available", "tool-input-error"]
    toolCallId: str
    toolName: str
    input: NotRequired[object]
    errorText: NotRequired[str]


class ToolInputDelta(TypedDict):
    type: Literal["tool-input-delta"]
    toolCallId: str
    inputTextDelta: str


class ApprovalRequest(TypedDict):
    type: Literal["tool-approval-request"]
    approvalId: str
    toolCallId: str


class ToolOutput(TypedDict):
    type: Literal["tool-output-available", "tool-output-error", "tool-output-denied"]
    toolCallId: str
    output: NotRequired[object]
    errorText: NotRequired[str]


class Finish(TypedDict):
    type: Literal["finish"]
    finishReason: FinishReason


class Error(TypedDict):
    type: Literal["error"]
    errorText: str


Chunk: TypeAlias = (
    Start
    | StepEdge
    | TextEdge
    | TextDelta
    | ToolInput
    | ToolInputDelta
    | ApprovalRequest
    | ToolOutput
    | Finish
    | Error
)
