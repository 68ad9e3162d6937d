"""Chat data as the layers hold it, once `pack` has validated it.

`chatspec.types` has to fit the SDK's types, so it splits a message by role and leaves its lists
untyped. Inside, one shape for all roles reads better. Each value may have more keys than are named
here, and those are kept.
"""

from __future__ import annotations

from typing import Literal, TypeAlias

from typing_extensions import Required, TypedDict

from chatspec._core.json_data import Json
from chatspec._core.provider_data import Tagged
from chatspec.types import CustomCall, FunctionCall, Usage

Role: TypeAlias = Literal["system", "developer", "user", "assistant", "tool", "function"]


class Markable(Tagged, total=False):
    """What may carry a cache mark."""

    cache_control: Json
    prompt_cache_breakpoint: Json


class MediaBody(TypedDict, total=False):
    """The object in an image, audio or file part."""

    url: str
    detail: str
    data: str
    format: str
    file_data: str | None
    file_id: str | None
    filename: str | None


class ChatPart(Markable, total=False):
    """One part of a message's content. The key that its `type` names holds its value."""

    type: Required[str]
    text: str
    refusal: str
    image_url: MediaBody | str
    input_audio: MediaBody | str
    file: MediaBody
    file_id: str


class ChatCall(Markable, total=False):
    """One tool call. The key that its `type` names holds its name and text."""

    id: Required[str]
    type: Required[Literal["function", "custom"]]
    function: FunctionCall
    custom: CustomCall


class ChatMessage(Markable, total=False):
    """A message of any role."""

    role: Required[Role]
    content: str | list[ChatPart] | None
    name: str | None
    tool_calls: list[ChatCall] | None
    tool_call_id: str
    refusal: str | None
    audio: Json | None
    function_call: Json | None


class ChatChoice(Tagged, total=False):
    """One reply of a completion."""

    index: int
    message: Required[ChatMessage]
    finish_reason: str | None
    logprobs: Json | None
    error: object


class ChatCompletion(TypedDict, total=False):
    """A whole response."""

    id: str
    object: str
    created: int
    model: str
    choices: Required[list[ChatChoice]]
    usage: Usage | None
