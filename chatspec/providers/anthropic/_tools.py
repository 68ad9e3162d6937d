"""Tools, the tool choice and the output format, in Anthropic's form."""

from __future__ import annotations

from typing import cast

from chatspec._core.json_data import Json
from chatspec.providers._binding import tools_digest
from chatspec.providers._definitions import Choice, Definition, only_allowed
from chatspec.providers._raw import without_nulls
from chatspec.providers._request import Request
from chatspec.providers._writing import with_extra
from chatspec.providers.anthropic._wire import WireTool

_OWN_TOOL_KEYS = ("defer_loading", "input_examples", "allowed_callers", "eager_input_streaming")
_MODES = {"auto": "auto", "none": "none", "required": "any"}


def write_tools(request: Request) -> list[WireTool]:
    """Return the tools. Anthropic has no list of allowed ones, so the others are left out."""
    tools = only_allowed(request.tools, request.tool_choice)
    mended = [_tool(request, tool, mends=True) for tool in tools]
    bound_to = _last_bound_tools(request) if tools else None
    if bound_to is None or bound_to == tools_digest(mended):
        return mended
    # Thinking that was written for the schemas as given is valid only with those very schemas.
    as_given = [_tool(request, tool, mends=False) for tool in tools]
    return as_given if bound_to == tools_digest(as_given) else mended


def _last_bound_tools(request: Request) -> str | None:
    """Return the digest of the tools that the newest thinking was written for."""
    for message in reversed(request.thread):
        binding = request.own(message).get("bound_to") if "provider_data" in message else None
        if binding:
            return binding.get("tools")
    return None


def _tool(request: Request, tool: Definition, *, mends: bool) -> WireTool:
    if tool.native is not None:
        return cast(WireTool, tool.native)
    body = tool.body
    schema = request.schema(tool, mends=mends)  # First, since it may turn `strict` off.
    written = {
        "name": body["name"],
        "description": body.get("description"),
        "input_schema": schema,
        "strict": body.get("strict") or None,
        "cache_control": tool.whole.get("cache_control") or body.get("cache_control"),
        **{key: body.get(key) for key in _OWN_TOOL_KEYS},
    }
    return with_extra(cast(WireTool, without_nulls(written)), request.own(tool.whole).get("extra"))


def write_choice(request: Request) -> Json | None:
    """Return the tool choice, which is also where parallel calls are turned off."""
    choice, parallel = request.tool_choice, request.parallel_tool_calls
    if choice is None and parallel is False and request.tools:
        choice = Choice("auto")
    if choice is None:
        return None
    if choice.native is not None:
        written = choice.native
    elif choice.mode == "named" and choice.allowed:
        written = {"type": "tool", "name": choice.allowed[0]["name"]}
    else:
        written = {"type": _MODES[choice.mode]}
    if parallel is not None and written.get("type") != "none":
        written["disable_parallel_tool_use"] = not parallel
    return written


def strict_output_schema(request: Request) -> Json | None:
    """Return the schema of the response format. Claude has no other kind than a strict one."""
    wanted = request.response_format
    if wanted is None or wanted.kind == "text":
        return None
    if wanted.kind != "json_schema":
        request.lose("a JSON response format with no schema", "response_format")
        return None
    wanted.body["strict"] = True
    schema = request.schema(wanted, is_described=True)
    is_still_strict = wanted.body["strict"]  # Under on_loss="drop", it may have given way.
    return schema if is_still_strict else None
