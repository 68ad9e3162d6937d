"""The pieces of a message, in the order that the model made them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

from chatspec._core.chat import ChatCall, ChatMessage, ChatPart
from chatspec._core.content import (
    call_name,
    call_text,
    parse_object,
    parts_of,
    reasoning_of,
    text_of,
)
from chatspec._core.json_data import Json, copy_json
from chatspec._core.layout import laid_out
from chatspec._core.native import is_reasoning_part, reasoning_in


@dataclass(frozen=True, slots=True)
class TextPart:
    """Text, or the words of a refusal."""

    text: str


@dataclass(frozen=True, slots=True)
class ReasoningPart:
    """The readable part of a model's reasoning."""

    text: str


@dataclass(frozen=True, slots=True)
class ToolPart:
    """A call, or its result. `arguments` is None unless they are a JSON object."""

    id: str
    name: str | None
    arguments: dict[str, Any] | None = None
    result: str | None = None


@dataclass(frozen=True, slots=True)
class MediaPart:
    """An image, audio, a file or a part of any other `type`. `data` is the part as on the wire."""

    type: str
    data: dict[str, Any]


Part: TypeAlias = TextPart | ReasoningPart | ToolPart | MediaPart


def parts_in(message: ChatMessage) -> list[Part]:
    """Return views of a packed message's parts."""
    if message["role"] == "tool":
        return _parts_of_result(message)
    parts: list[Part] = []
    for piece in laid_out(message):
        if piece.kind == "call":
            parts.append(_view_call(piece.value))
        elif piece.kind == "part" or piece.slot.get("is_content"):  # Or a provider's own media.
            parts.append(_view_part(piece.value))
        elif reasoning_in(piece.value):
            parts.append(ReasoningPart(reasoning_in(piece.value)))

    if not any(isinstance(part, ReasoningPart) for part in parts):
        reasoning = reasoning_of(message)  # Chat servers put it beside the content.
        if reasoning:
            parts.insert(0, ReasoningPart(reasoning))
    return parts


def _parts_of_result(message: ChatMessage) -> list[Part]:
    result = ToolPart(message["tool_call_id"], message.get("name"), result=text_of(message))
    media = [_view_part(part) for part in parts_of(message) if part["type"] != "text"]
    return [result, *media]


def _view_call(call: ChatCall) -> ToolPart:
    return ToolPart(call["id"], call_name(call), parse_object(call_text(call)))


def _view_part(part: ChatPart | Json) -> Part:
    kind = part.get("type", "native")
    if kind == "text":
        return TextPart(part["text"])
    if kind == "refusal":
        return TextPart(part["refusal"])
    if is_reasoning_part(part):
        return ReasoningPart(reasoning_in(part))
    return MediaPart(kind, copy_json(part))
