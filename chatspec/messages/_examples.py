"""One example of a dataset, from any common layout to OpenAI's fine-tuning layout."""

from __future__ import annotations

from typing import cast

from typing_extensions import NotRequired, TypedDict

from chatspec._core.chat import ChatMessage
from chatspec._core.content import parts_of
from chatspec._core.json_data import Json, copy_json, decode_at, describe, list_keys
from chatspec._core.packing import pack, pack_parsed
from chatspec.errors import MessageError
from chatspec.messages._sharegpt import as_chat_messages

ARRAY_IN_LINES = "this is one JSON array, not JSON Lines. Give the file a name that ends in .json."

_TURNS_KEYS = ("messages", "conversations", "conversation")
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "image", "document")


class Example(TypedDict):
    """One conversation of a dataset. It keeps any other keys that it came with."""

    messages: list[ChatMessage]
    tools: NotRequired[list[Json] | None]


def is_example(data: object) -> bool:
    """Tell a whole conversation from one message."""
    return isinstance(data, list) or _turns_key(data) is not None


def holds_examples(data: object) -> bool:
    """Tell an array of examples from an array of messages."""
    return isinstance(data, list) and any(map(is_example, data))


def _turns_key(data: object) -> str | None:
    if not isinstance(data, dict) or "role" in data:
        return None
    if "messages" in data:
        return "messages"
    # In a Responses object, `conversation` is a reference and not a list.
    return next((key for key in _TURNS_KEYS if isinstance(data.get(key), list)), None)


def read_example(data: object) -> Example:
    """Return parsed JSON as a validated `{"messages": [...]}`, with its other keys.

    `data` is not changed, and the result equals it if it was in that layout already.
    """
    if isinstance(data, list):
        return {"messages": _messages(data)}
    key = _turns_key(data)
    if key is None or not isinstance(data, dict):
        found = list_keys(data) if isinstance(data, dict) else describe(data)
        wanted = 'a list of messages, or an object with "messages" or "conversations"'
        raise MessageError(f"expected {wanted}; got {found}.")
    example: Json = copy_json({**data, key: None})  # `messages` keeps its place in the order.
    if key != "messages":
        del example[key]
    try:
        messages = _messages(data[key])
    except MessageError as error:
        raise error.under(key) from None
    system = example.pop("system", None)
    if system:
        _refuse_anthropic(messages)
        messages.insert(0, _system_message(system))
    example["messages"] = messages
    if example.get("tools") is not None:
        example["tools"] = _tools(example["tools"])
    return cast(Example, example)


def _messages(turns: object) -> list[ChatMessage]:
    if not isinstance(turns, list):
        raise MessageError(f"expected a list; got {describe(turns)}.")
    return pack_parsed(as_chat_messages(turns))


def _refuse_anthropic(messages: list[ChatMessage]) -> None:
    """Its requests have `system` beside `messages` too, but their blocks are not Chat's."""
    for message in messages:
        if any(part["type"] in _ANTHROPIC_BLOCKS for part in parts_of(message)):
            way_out = "Use `convert --from anthropic`, or anthropic.from_request."
            raise MessageError(f"`system` and these content blocks are Anthropic's. {way_out}")


def _system_message(content: object) -> ChatMessage:
    try:
        return pack([{"role": "system", "content": content}])[0]
    except MessageError as error:
        error.steps = ("system", *error.steps[2:])  # In place of `[0].content`.
        raise


def _tools(tools: object) -> list[Json]:
    if isinstance(tools, str):
        tools = decode_at(tools, "tools") if tools.strip() else []
    if isinstance(tools, dict):
        tools = [tools]
    if not isinstance(tools, list):
        raise MessageError(f"expected a list of tools; got {describe(tools)}.", "tools")
    return [_tool(tool, index) for index, tool in enumerate(tools)]


def _tool(given: object, index: int) -> Json:
    tool = decode_at(given, "tools", index) if isinstance(given, str) else given
    if not isinstance(tool, dict):
        raise MessageError(f"expected a tool; got {describe(tool)}.", "tools", index)
    if tool.get("type", "function") != "function":
        return tool
    if "function" in tool:
        return {"type": "function", **tool}
    if "name" not in tool:
        raise MessageError(f"expected a tool with a name; got {list_keys(tool)}.", "tools", index)
    function = {key: value for key, value in tool.items() if key != "type"}
    if "input_schema" in function and "parameters" not in function:
        function["parameters"] = function.pop("input_schema")
    return {"type": "function", "function": function}
