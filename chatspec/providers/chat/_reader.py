"""Chat requests, completions and chunks, as the SDKs and servers give them, to plain data."""

from __future__ import annotations

from collections.abc import Mapping

from chatspec._core.json_data import Json, copy_json, describe
from chatspec._core.packing import pack
from chatspec._core.replies import reply_message
from chatspec.errors import MessageError
from chatspec.providers._raw import at, listed, plain, without_nulls
from chatspec.providers._reading import keywords, native


def to_data(value: object) -> Json:
    """Return a body or completion as plain data. A body's messages may be in any form."""
    if isinstance(value, Mapping) and "messages" in value:
        body = plain({**value, "messages": None})
        body["messages"] = pack({"messages": value["messages"]})
        return body
    data = copy_json(value)  # Unlike `plain`, this drops an SDK object's nulls.
    if not isinstance(data, dict):
        raise MessageError(f"expected an object; got {describe(data)}.")
    return data


def read_request(body: Json) -> Json:
    """Return a body's keywords, with the legacy `functions` and `function_call` as tools."""
    legacy = [{"type": "function", "function": one} for one in body.get("functions") or ()]
    tools = [
        tool if tool.keys() & {"function", "custom"} else native("chat", tool)
        for tool in [*(body.get("tools") or ()), *legacy]
    ]
    forced = body.get("function_call")
    if isinstance(forced, dict):
        forced = {"type": "function", "function": forced}
    return keywords(
        body["messages"],
        tools=tools,
        tool_choice=body.get("tool_choice", forced),
        parallel_tool_calls=body.get("parallel_tool_calls"),
        response_format=body.get("response_format"),
    )


def read_reply(response: Json) -> Json:
    """Return a completion whose messages can be sent back."""
    choices = listed(response, "choices")
    for index, choice in enumerate(choices):
        with at("choices", index):
            choices[index] = without_nulls(choice) | {
                "message": reply_message(choice["message"], response.get("id")),
                "finish_reason": choice.get("finish_reason") or None,
            }
    return without_nulls(response)
