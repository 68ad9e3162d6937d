"""The pieces of a message, in the order that the model made them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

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


def parts_in(message: Json) -> list[Part]:
    """Return views of a packed message's parts."""
    if message["role"] == "tool":
        result = ToolPart(message["tool_call_id"], message.get("name"), result=text_of(message))
        return [result, *(_view(part) for part in parts_of(message) if part["type"] != "text")]
    parts: list[Part] = []
    for kind, value, slot in laid_out(message):
        if kind == "call":
            parts.append(ToolPart(value["id"], call_name(value), parse_object(call_text(value))))
        elif kind == "part" or slot.get("is_content"):
            parts.append(_view(value))
        elif reasoning := reasoning_in(value):
            parts.append(ReasoningPart(reasoning))
    if not any(isinstance(part, ReasoningPart) for part in parts):
        parts[:0] = [ReasoningPart(reasoning)] if (reasoning := reasoning_of(message)) else []
    return parts


def _view(part: Json) -> Part:
    kind = part.get("type", "native")
    if kind in ("text", "refusal"):
        return TextPart(part[kind])
    return (
        ReasoningPart(reasoning_in(part))
        if is_reasoning_part(part)
        else MediaPart(kind, copy_json(part))
    )
