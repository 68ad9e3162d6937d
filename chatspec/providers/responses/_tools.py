"""A request's tools, tool choice and response format, in the form of the Responses API."""

from __future__ import annotations

from typing import cast

from chatspec.providers._definitions import Choice, Definition, NamedTool
from chatspec.providers._raw import only_keys
from chatspec.providers._request import Request
from chatspec.providers._writing import with_extra
from chatspec.providers.responses._client_calls import handler_name
from chatspec.providers.responses._wire import AllowedTools, TextConfig, Tool

_NOT_A_CHOICE = ("local_shell", "tool_search")  # The API has no `tool_choice` of these types.
_OWN_TOOL_KEYS = ("defer_loading", "output_schema", "allowed_callers")


def written_tool(tool: Definition, request: Request) -> Tool:
    """Return a tool, which is flat here and nested in Chat."""
    if tool.native is not None:
        return cast(Tool, tool.native)
    body, own = tool.body, request.own(tool.whole)
    written: Tool = {"type": tool.kind, "name": body["name"]}
    description = body.get("description")
    if description is not None:
        written["description"] = description
    if tool.kind == "function":
        came_with_no_schema = bool(own) and "parameters" not in body
        written["parameters"] = None if came_with_no_schema else request.schema(tool)
        # Left out, strict is on wherever the schema allows it; in Chat it is off.
        written["strict"] = body.get("strict") if own else bool(body.get("strict"))
    elif body.get("format"):
        grammar = body["format"].get("grammar")
        written["format"] = (
            {"type": "grammar", **grammar} if isinstance(grammar, dict) else body["format"]
        )
    written = with_extra(written, {key: body.get(key) for key in _OWN_TOOL_KEYS if key in body})
    return with_extra(written, own.get("extra"))


def written_choice(choice: Choice, tools: list[Definition]) -> str | Tool | AllowedTools:
    """Return the choice among a request's tools."""
    if choice.native is not None:
        return cast(Tool, choice.native)
    if choice.allowed is None:
        return choice.mode
    allowed = [sent for named in choice.allowed for sent in _as_sent(named, tools)]
    if choice.mode != "named":
        return AllowedTools(type="allowed_tools", mode=choice.mode, tools=allowed)
    if len(allowed) == 1 and allowed[0]["type"] not in _NOT_A_CHOICE:
        return allowed[0]
    return AllowedTools(type="allowed_tools", mode="required", tools=allowed)


def _as_sent(named: NamedTool, tools: list[Definition]) -> list[Tool]:
    """A handler is not sent, so its name stands for the API's own tools that it answers."""
    handled = [
        cast(Tool, only_keys(tool.native, "type", "server_label"))
        for tool in tools
        if tool.native is not None and handler_name(tool.native) == named["name"]
    ]
    return handled or [{"type": named["type"], "name": named["name"]}]


def text_config(wanted: Definition, request: Request) -> TextConfig:
    """Return the response format."""
    if wanted.kind != "json_schema":
        return {"format": {"type": wanted.kind}}
    schema = request.schema(wanted)  # First, since a schema that cannot be strict turns that off.
    return {"format": {"type": "json_schema", **wanted.body, "schema": schema}}
