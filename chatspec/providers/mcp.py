"""The Model Context Protocol: tool definitions and results, in both directions."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Mapping
from typing import Any, cast

from chatspec._core.content import parts_of, text_of
from chatspec._core.json_data import Json, copy_json, encode
from chatspec._core.packing import MessageLike, pack
from chatspec._core.provider_data import attach, data_of
from chatspec.errors import ConversionError, MessageError, SchemaError, ToolError
from chatspec.providers._media import media_in
from chatspec.providers._raw import at, listed, without_nulls
from chatspec.providers._reading import inline_part, simplest
from chatspec.schema._dialects import to_dialect
from chatspec.schema._walk import Walker
from chatspec.tools import Tool, ToolContent
from chatspec.tools._definitions import legal_name, read_definition
from chatspec.tools._runnable import Approval
from chatspec.tools._tool import offer_of
from chatspec.types import ToolMessageParam, ToolParam

__all__ = ["from_result", "from_tool", "to_result", "to_tool", "tools_from"]


def _either(data: Json, camel: str, snake: str) -> Any:
    return data.get(camel, data.get(snake))


def to_tool(obj: Any) -> dict[str, Any]:
    """Return the MCP definition of anything that `convert_to_tool` takes."""
    definition = read_definition(obj) if isinstance(obj, Mapping) else offer_of(Tool(obj)).original
    if definition.get("type") != "function":
        raise ConversionError("MCP takes function tools only.")
    body = definition["function"]
    schema = to_dialect(body.get("parameters") or {}, None, body["name"])
    return without_nulls(
        {"name": body["name"], "description": body.get("description"), "inputSchema": schema}
    )


def from_tool(tool: Any, *, prefix: str = "") -> ToolParam:
    """Return an MCP tool as a Chat definition, under a name that Chat takes."""
    with at():
        data = copy_json(tool)
        name = legal_name(prefix + data["name"])
        schema = to_dialect(_either(data, "inputSchema", "input_schema") or {}, None, name)
        described = data.get("description") or data.get("title")
    function = without_nulls({"name": name, "description": described, "parameters": schema})
    return cast(ToolParam, {"type": "function", "function": function})


def to_result(message: MessageLike, *, is_error: bool | None = None) -> dict[str, Any]:
    """Return a tool message, or its text, as an MCP result."""
    packed = pack([message])[0]
    blocks = [_block(part, position) for position, part in enumerate(parts_of(packed))]
    failed = bool(data_of(packed).get("is_error")) if is_error is None else is_error
    return {"content": blocks, "isError": failed, "resultType": "complete"}


def _block(part: Json, position: int) -> Json:
    if part["type"] == "text":
        return {"type": "text", "text": part["text"]}
    media = media_in(part)
    if media and media.data is not None:
        if (kind := media.media_type.partition("/")[0]) in ("image", "audio"):
            return {"type": kind, "data": media.data, "mimeType": media.media_type}
        resource = {"uri": f"file:///{media.filename or 'file'}", "mimeType": media.media_type}
        return {"type": "resource", "resource": resource | {"blob": media.data}}
    if media and media.url:
        return {"type": "resource_link", "uri": media.url, "name": media.filename or media.url}
    raise ConversionError(f"MCP cannot take this {part['type']} part.", "content", position)


def from_result(result: Any, tool_call_id: str = "") -> ToolMessageParam:
    """Return an MCP result as a tool message. Send one with media through `to_request`."""
    with at():
        data = copy_json(result)
        if _either(data, "resultType", "result_type") not in (None, "complete"):
            raise ConversionError("the server needs more input before it has a result.")
        structured = _either(data, "structuredContent", "structured_content")
        blocks = listed(data, "content") if structured is None else data.get("content") or []
        parts = [_part(block) for block in blocks]
        has_text = any(block["type"] == "text" and block["text"].strip() for block in blocks)
        if structured is not None and not has_text:
            parts = [part for part in parts if part["type"] != "text" or part["text"].strip()]
            parts.insert(0, {"type": "text", "text": encode(structured).decode()})
        message = {"role": "tool", "tool_call_id": tool_call_id, "content": simplest(parts)}
        attach(message, "mcp", {"is_error": bool(_either(data, "isError", "is_error"))})
        return cast(ToolMessageParam, pack(message)[0])


def _part(block: Json) -> Json:
    body = block["resource"] if block["type"] == "resource" else block
    data = body.get("blob") or (body.get("data") if block["type"] in ("image", "audio") else None)
    if data:
        name = str(body["uri"]).rpartition("/")[2] if "uri" in body else None
        media_type = _either(body, "mimeType", "mime_type") or "application/octet-stream"
        return inline_part(media_type, data, name)
    # A link, or a kind that we have never seen, is shown to the model as JSON.
    return {"type": "text", "text": body["text"] if "text" in body else encode(block).decode()}


class _Page(dict[str, Any]):
    """Stands in for the SDK's `PaginatedRequestParams`, which it validates and also reads."""

    @property
    def cursor(self) -> Any:
        return self["cursor"]


async def tools_from(
    session: Any, prefix: str = "", *, approval: Approval = False
) -> list[Tool[..., Any]]:
    """Return every tool of an MCP client or session that you opened, as async `Tool`s.

    `approval` is for all of them. For just one, use `Tool(that_one, approval=True)`.
    """
    takes_cursor = "cursor" in inspect.signature(session.list_tools).parameters
    tools: list[Tool[..., Any]] = []
    seen: set[str] = set()
    paging: Json = {}
    while True:
        page = copy_json(await session.list_tools(**paging))
        for one in listed(page, "tools"):
            try:
                tools.append(_remote_tool(session, one, prefix, approval))
            except (SchemaError, MessageError, ConversionError) as error:
                name = one.get("name") if isinstance(one, dict) else None
                warnings.warn(f"The MCP tool {name!r} is left out: {error}", stacklevel=2)
        cursor = _either(page, "nextCursor", "next_cursor")
        if cursor is None:
            return tools
        if cursor in seen:
            raise MessageError(f"the server's tool list never ends: it repeats cursor {cursor!r}.")
        seen.add(cursor)
        paging = {"cursor": cursor} if takes_cursor else {"params": _Page(cursor=cursor)}


def _remote_tool(
    session: Any, listed_tool: Json, prefix: str, approval: Approval
) -> Tool[..., Any]:
    async def call(arguments: Json) -> Any:
        message: Any = from_result(await session.call_tool(listed_tool["name"], arguments))
        if data_of(message).get("is_error"):
            raise ToolError(text_of(message))
        content = message["content"]
        if isinstance(content, str):
            return content
        if all(part["type"] == "text" for part in content):
            return "\n".join(part["text"] for part in content)
        return ToolContent(content)

    made = Tool.from_definition(from_tool(listed_tool, prefix=prefix), call, approval=approval)
    # A schema that cannot be mended fails here, and not with every request.
    Walker(cast(Json, made.definition)["function"]["parameters"], made.name).run()
    return made
