"""Tools, the tool choice and the response format, as a Chat Completions server takes them."""

from __future__ import annotations

from chatspec._core.json_data import Json
from chatspec.providers._definitions import Definition, only_allowed
from chatspec.providers._raw import other_keys
from chatspec.providers._reading import limited_choice, named_choice
from chatspec.providers._request import Request
from chatspec.providers._servers import Server

_TOOL_KEYS = ("name", "description", "parameters", "strict", "format")


def write_tools(request: Request, server: Server) -> list[Json]:
    """Return the tools. A server with no list of allowed ones is not sent the others."""
    tools = request.tools
    if not server.allowed_tools:
        tools = only_allowed(tools, request.tool_choice)
    return [_tool(request, tool, server) for tool in tools]


def _tool(request: Request, tool: Definition, server: Server) -> Json:
    if tool.native is not None:
        return tool.native
    body = tool.body  # It is inside `tool.whole`, so changes to it show there.
    if not server.strict:
        body.pop("strict", None)
    needs_schema = server.needs_parameters or (body.get("strict") and tool.is_original)
    if "parameters" in body or (tool.kind == "function" and needs_schema):
        body["parameters"] = request.schema(tool)
    if server.takes_anything:
        return other_keys(tool.whole, "provider_data")
    known = {key: value for key, value in body.items() if key in _TOOL_KEYS}
    written: Json = {"type": tool.kind, tool.kind: known}
    if "cache_control" in server.part_keys and tool.whole.get("cache_control"):
        written["cache_control"] = tool.whole["cache_control"]
    return written


def write_choice(request: Request, server: Server) -> object:
    """Return the tool choice, or None if there is none."""
    choice = request.tool_choice
    if choice is None:
        return None
    if choice.native is not None:
        return choice.native
    named = [named_choice(tool["name"], tool["type"]) for tool in choice.allowed or ()]
    if choice.mode == "named":
        return named[0]
    if not named or not server.allowed_tools:
        return choice.mode
    return limited_choice(choice.mode, named)


def write_format(request: Request, server: Server) -> Json | None:
    """Return the response format, or None if there is none that the server takes."""
    wanted = request.response_format
    if wanted is None:
        return None
    if wanted.kind == "json_schema":
        if not server.json_schema:
            request.lose("a JSON Schema as the response format", "response_format")
            return None
        if "schema" in wanted.body:
            wanted.body["schema"] = request.schema(wanted)
    return other_keys(wanted.whole, "provider_data")
