"""The shapes of a Converse body, as the REST API has them: the keys that we write."""

from __future__ import annotations

from typing_extensions import Required, TypedDict

from chatspec._core.json_data import Json


class S3Location(TypedDict):
    """The only kind of link that Converse follows."""

    uri: str


class Source(TypedDict, total=False):
    """Where media are. It has one key, and `bytes` is base64."""

    bytes: str
    s3Location: S3Location


class MediaBlock(TypedDict, total=False):
    """An image, video, sound or document. Only the last has a name."""

    format: Required[str]
    source: Required[Source]
    name: str


class ToolUse(TypedDict):
    """A call."""

    toolUseId: str
    name: str
    input: Json


class ToolResult(TypedDict, total=False):
    """A call's result."""

    toolUseId: Required[str]
    content: Required[list[Block]]
    status: str


class CitedText(TypedDict, total=False):
    """Some of a reply's text. Its stored `citations` go beside it."""

    content: list[Block]


class InputSchema(TypedDict):
    """A function's parameters."""

    json: Json


class ToolSpec(TypedDict, total=False):
    """A function."""

    name: Required[str]
    description: str
    inputSchema: InputSchema
    strict: bool


class Block(TypedDict, total=False):
    """One item of the content, the system prompt or the tools. It has one key, its kind."""

    text: str
    json: object
    image: MediaBlock
    video: MediaBlock
    audio: MediaBlock
    document: MediaBlock
    toolUse: ToolUse
    toolResult: ToolResult
    citationsContent: CitedText
    toolSpec: ToolSpec
    cachePoint: Json


class Message(TypedDict):
    """A turn."""

    role: str
    content: list[Block]


class ToolConfig(TypedDict, total=False):
    """The tools, and the choice, whose one key is `auto`, `any` or `tool`."""

    tools: list[Block]
    toolChoice: Json


class SchemaDefinition(TypedDict, total=False):
    """A JSON Schema, as text."""

    name: str
    schema: Required[str]


class Structure(TypedDict):
    """What the output must follow."""

    jsonSchema: SchemaDefinition


class TextFormat(TypedDict):
    """The response format."""

    type: str
    structure: Structure


class OutputConfig(TypedDict):
    """How the model must answer."""

    textFormat: TextFormat


class Body(TypedDict, total=False):
    """A request."""

    system: list[Block]
    messages: list[Message]
    toolConfig: ToolConfig
    outputConfig: OutputConfig
