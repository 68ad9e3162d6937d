"""The shapes of a `generateContent` body, in the REST API's spelling: the keys that we write."""

from __future__ import annotations

from typing import Literal

from typing_extensions import Required, TypedDict

from chatspec._core.json_data import Json


class Blob(TypedDict):
    """Media as base64."""

    mimeType: str
    data: str


class FileData(TypedDict):
    """Media at a URL."""

    mimeType: str
    fileUri: str


class FunctionCall(TypedDict, total=False):
    """A call. Older models give it no id."""

    id: str
    name: Required[str]
    args: Required[Json]


class FunctionResponse(TypedDict, total=False):
    """A call's result, with any media in `parts`."""

    id: str
    name: Required[str]
    response: Required[Json]
    parts: list[Part]


class Part(TypedDict, total=False):
    """One piece of a turn. It has one of the first five keys."""

    text: str
    inlineData: Blob
    fileData: FileData
    functionCall: FunctionCall
    functionResponse: FunctionResponse
    thoughtSignature: str


class Content(TypedDict, total=False):
    """A turn, or the system instruction, which has no role."""

    role: Literal["user", "model"]
    parts: Required[list[Part]]


class FunctionDeclaration(TypedDict, total=False):
    """A function, with its schema in one of two languages."""

    name: Required[str]
    description: str
    parameters: Json
    parametersJsonSchema: Json


class Tool(TypedDict, total=False):
    """All the functions, or else some of the server's own tools."""

    functionDeclarations: list[FunctionDeclaration]


class FunctionCallingConfig(TypedDict, total=False):
    """The tool choice."""

    mode: str
    allowedFunctionNames: list[str]


class ToolConfig(TypedDict, total=False):
    """The tool choice, beside any settings of the server's own tools."""

    functionCallingConfig: FunctionCallingConfig


class GenerationConfig(TypedDict, total=False):
    """The response format, with its schema in one of two languages."""

    responseMimeType: str
    responseSchema: Json
    responseJsonSchema: Json


class Body(TypedDict, total=False):
    """A request."""

    systemInstruction: Content
    contents: list[Content]
    tools: list[Tool]
    toolConfig: ToolConfig
    generationConfig: GenerationConfig
