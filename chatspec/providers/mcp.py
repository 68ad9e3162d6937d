"""The Model Context Protocol: tool definitions and results, in both directions.

The wire has camelCase keys, and some versions of the SDK dump them in snake_case. Both are read.
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol, cast

from typing_extensions import Required, TypedDict

from chatspec._core.chat import ChatMessage, ChatPart
from chatspec._core.content import parts_of, text_of
from chatspec._core.json_data import Json, copy_json, encode
from chatspec._core.packing import MessageLike, pack
from chatspec._core.provider_data import attach, data_of
from chatspec.errors import ConversionError, MessageError, SchemaError, ToolError
from chatspec.providers._media import media_in
from chatspec.providers._raw import at, listed, only_keys
from chatspec.providers._reading import inline_part, simplest, text_part, tool_message
from chatspec.schema._dialects import to_dialect
from chatspec.schema._walk import Walker
from chatspec.tools import Tool, ToolContent
from chatspec.tools._definitions import legal_name, read_definition
from chatspec.tools._runnable import Approval
from chatspec.tools._tool import offer_of
from chatspec.types import FunctionDefinition, ToolMessageParam, ToolParam

__all__ = ["from_result", "from_tool", "to_result", "to_tool", "tools_from"]


class _Resource(TypedDict):
    uri: str
    mimeType: str
    blob: str


class _Block(TypedDict, total=False):
    """One piece of a result's content."""

    type: Required[str]
    text: str
    data: str
    mimeType: str
    resource: _Resource
    uri: str
    name: str


def _either(data: Json, camel: str, snake: str) -> Any:
    return data.get(camel, data.get(snake))


def to_tool(obj: Any) -> dict[str, Any]:
    """Return the MCP definition of anything that `convert_to_tool` takes."""
    definition = read_definition(obj) if isinstance(obj, Mapping) else offer_of(Tool(obj)).original
    if definition.get("type") != "function":
        raise ConversionError("MCP takes function tools only.")
    body = definition["function"]
    schema = to_dialect(body.get("parameters") or {}, None, body["name"])
    return {**only_keys(body, "name", "description"), "inputSchema": schema}


def from_tool(tool: object, *, prefix: str = "") -> ToolParam:
    """Return an MCP tool as a Chat definition, under a name that Chat takes."""
    with at():
        data = copy_json(tool)
        function: FunctionDefinition = {"name": legal_name(prefix + data["name"])}
        description = data.get("description") or data.get("title")
        if description is not None:
            function["description"] = description
        schema = _either(data, "inputSchema", "input_schema") or {}
        function["parameters"] = to_dialect(schema, None, function["name"])
    return {"type": "function", "function": function}


def to_result(message: MessageLike, *, is_error: bool | None = None) -> dict[str, Any]:
    """Return a tool message, or its text, as an MCP result."""
    packed = pack([message])[0]
    blocks = [_block(part, position) for position, part in enumerate(parts_of(packed))]
    if is_error is None:
        is_error = bool(data_of(packed).get("is_error"))
    return {"content": blocks, "isError": is_error, "resultType": "complete"}


def _block(part: ChatPart, position: int) -> _Block:
    if part["type"] == "text":
        return {"type": "text", "text": part["text"]}
    media = media_in(part)
    if media and media.data is not None:
        kind = media.media_type.partition("/")[0]
        if kind in ("image", "audio"):
            return {"type": kind, "data": media.data, "mimeType": media.media_type}
        uri = f"file:///{media.filename or 'file'}"
        resource: _Resource = {"uri": uri, "mimeType": media.media_type, "blob": media.data}
        return {"type": "resource", "resource": resource}
    if media and media.url:
        return {"type": "resource_link", "uri": media.url, "name": media.filename or media.url}
    raise ConversionError(f"MCP cannot take this {part['type']} part.", "content", position)


def from_result(result: object, tool_call_id: str = "") -> ToolMessageParam:
    """Return an MCP result as a tool message. Send one with media through `to_request`."""
    return cast(ToolMessageParam, _read_result(result, tool_call_id))


def _read_result(result: object, call_id: str) -> ChatMessage:
    with at():
        data = copy_json(result)
        if _either(data, "resultType", "result_type") not in (None, "complete"):
            raise ConversionError("the server needs more input before it has a result.")
        message = tool_message(call_id, simplest(_parts(data)))
        attach(message, "mcp", {"is_error": bool(_either(data, "isError", "is_error"))})
        return pack(message)[0]


def _parts(result: Json) -> list[ChatPart]:
    """Servers are meant to repeat structured content as text, so it is shown only if none came."""
    structured = _either(result, "structuredContent", "structured_content")
    if structured is None:
        return [_part(block) for block in listed(result, "content")]
    blocks = result.get("content") or []
    parts = [_part(block) for block in blocks]
    if any(block["type"] == "text" and block["text"].strip() for block in blocks):
        return parts
    not_blank = [part for part in parts if part["type"] != "text" or part["text"].strip()]
    return [text_part(encode(structured).decode()), *not_blank]


def _part(block: Json) -> ChatPart:
    body = block["resource"] if block["type"] == "resource" else block
    data = body.get("blob")
    if not data and block["type"] in ("image", "audio"):
        data = body.get("data")
    if data:
        name = str(body["uri"]).rpartition("/")[2] if "uri" in body else None
        media_type = _either(body, "mimeType", "mime_type") or "application/octet-stream"
        return inline_part(media_type, data, name)
    if "text" in body:
        return text_part(body["text"])
    # A link, or a kind that we have never seen, is shown to the model as JSON.
    return text_part(encode(block).decode())


class _Page(dict[str, str]):
    """Stands in for the SDK's `PaginatedRequestParams`, which it validates and also reads."""

    @property
    def cursor(self) -> str:
        return self["cursor"]


class _Session(Protocol):
    """An MCP client or session. Their signatures differ between the SDK's versions."""

    @property
    def list_tools(self) -> Callable[..., Awaitable[object]]: ...

    @property
    def call_tool(self) -> Callable[..., Awaitable[object]]: ...


async def tools_from(
    session: _Session, prefix: str = "", *, approval: Approval = False
) -> list[Tool[..., Any]]:
    """Return every tool of an MCP client or session that you opened, as async `Tool`s.

    `approval` is for all of them. For just one, use `Tool(that_one, approval=True)`.
    """
    tools: list[Tool[..., Any]] = []
    seen: set[str] = set()
    cursor = None
    while True:
        page = copy_json(await _list_page(session, cursor))
        for given in listed(page, "tools"):
            try:
                tools.append(_remote_tool(session, given, prefix, approval))
            except (SchemaError, MessageError, ConversionError) as error:
                name = given.get("name") if isinstance(given, dict) else None
                warnings.warn(f"The MCP tool {name!r} is left out: {error}", stacklevel=2)
        cursor = _either(page, "nextCursor", "next_cursor")
        if cursor is None:
            return tools
        if cursor in seen:
            raise MessageError(f"the server's tool list never ends: it repeats cursor {cursor!r}.")
        seen.add(cursor)


async def _list_page(session: _Session, cursor: str | None) -> object:
    if cursor is None:
        return await session.list_tools()
    if "cursor" in inspect.signature(session.list_tools).parameters:
        return await session.list_tools(cursor=cursor)
    return await session.list_tools(params=_Page(cursor=cursor))


def _remote_tool(session: _Session, given: Json, prefix: str, approval: Approval) -> Tool[..., Any]:
    async def call(arguments: Json) -> str | ToolContent:
        result = await session.call_tool(given["name"], arguments)
        return _returned_by_tool(_read_result(result, ""))

    made = Tool.from_definition(from_tool(given, prefix=prefix), call, approval=approval)
    # A schema that cannot be mended fails here, and not with every request.
    Walker(cast(Json, made.definition)["function"]["parameters"], made.name).run()
    return made


def _returned_by_tool(result: ChatMessage) -> str | ToolContent:
    if data_of(result).get("is_error"):
        raise ToolError(text_of(result))
    parts = parts_of(result)
    if all(part["type"] == "text" for part in parts):
        return "\n".join(part["text"] for part in parts)
    return ToolContent(parts)
