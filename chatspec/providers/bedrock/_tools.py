"""A request's tools, tool choice and response format, in Converse's form."""

from __future__ import annotations

from collections.abc import Collection
from typing import cast

from chatspec._core.json_data import Json, encode
from chatspec.providers._definitions import Choice, Definition, only_allowed
from chatspec.providers._request import Request
from chatspec.providers._writing import with_extra
from chatspec.providers.anthropic._tools import strict_output_schema
from chatspec.providers.bedrock._marks import point_asked_for
from chatspec.providers.bedrock._wire import (
    Block,
    OutputConfig,
    SchemaDefinition,
    ToolConfig,
    ToolSpec,
)


def tool_config(request: Request, called_names: Collection[str]) -> ToolConfig:
    """Converse cannot turn tools off, and refuses a thread that has calls but no tools."""
    choice = request.tool_choice
    if choice is not None and choice.mode == "none" and not called_names:
        return {}
    offered = only_allowed(request.tools, choice)
    tools = [block for tool in offered for block in _tool_blocks(tool, request)]
    has_no_tools = all("cachePoint" in block for block in tools)
    if has_no_tools:
        stand_ins = [_stand_in_for(name) for name in called_names]
        return {"tools": stand_ins} if stand_ins else {}
    config: ToolConfig = {"tools": tools}
    chosen = None if choice is None else _tool_choice(choice)
    if chosen is not None:
        config["toolChoice"] = chosen
    return config


def _tool_blocks(tool: Definition, request: Request) -> list[Block]:
    """Return a tool, and the cache point that follows it."""
    if tool.native is not None:
        return [cast(Block, tool.native)]
    spec: ToolSpec = {"name": tool.body["name"]}
    description = tool.body.get("description")
    if description:
        spec["description"] = description
    spec["inputSchema"] = {"json": request.schema(tool)}
    if tool.body.get("strict"):  # Only now, since a schema that cannot be strict turns it off.
        spec["strict"] = True
    block: Block = {"toolSpec": with_extra(spec, request.own(tool.whole).get("extra"))}
    point = point_asked_for(tool.whole, request)
    return [block, point] if point else [block]


def _stand_in_for(name: str) -> Block:
    spec: ToolSpec = {"name": name, "description": "Not available now."}
    spec["inputSchema"] = {"json": {"type": "object", "properties": {}}}
    return {"toolSpec": spec}


def _tool_choice(choice: Choice) -> Json | None:
    if choice.mode == "auto":
        return {"auto": {}}
    if choice.mode == "required":
        return {"any": {}}
    if choice.mode == "named" and choice.allowed:
        return {"tool": {"name": choice.allowed[0]["name"]}}
    return choice.native


def output_config(request: Request) -> OutputConfig | None:
    """Return the response format, if one is wanted and can be sent."""
    schema = strict_output_schema(request)
    if schema is None or request.response_format is None:
        return None
    definition: SchemaDefinition = {"schema": encode(schema).decode()}
    name = request.response_format.body.get("name")
    if name is not None:
        definition = {"name": name, **definition}
    return {"textFormat": {"type": "json_schema", "structure": {"jsonSchema": definition}}}
