"""The shapes in an Anthropic request. Each may also have keys that came from Anthropic itself."""

from __future__ import annotations

from typing import Literal

from typing_extensions import Required, TypedDict

from chatspec._core.json_data import Json


class Cacheable(TypedDict, total=False):
    """A block or a tool."""

    type: str
    cache_control: Json


class Source(TypedDict, total=False):
    """Where an image or document is."""

    type: Literal["url", "base64", "text"]
    url: str
    media_type: str
    data: str


class Block(Cacheable, total=False):
    """A block of content, of any type."""

    text: str
    source: Source
    title: str
    id: str
    name: str
    input: object
    caller: object
    """On a call: the server-run code that made it."""
    toolset_name: str
    tool_use_id: str
    content: str | list[Block]
    is_error: bool


class WireTurn(TypedDict, total=False):
    """One of a request's `messages`. Only a system turn may lack content."""

    role: Required[Literal["user", "assistant", "system"]]
    content: list[Block]


class WireTool(Cacheable, total=False):
    """One of a request's `tools`."""

    name: str
    description: str
    input_schema: Json
    strict: bool


def is_blank_text(block: Cacheable) -> bool:
    """Tell a text block that has no words."""
    if block.get("type") != "text":
        return False
    text = str(block.get("text"))
    return not text or text.isspace()
