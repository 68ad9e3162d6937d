"""The Responses items that the client must run or answer, as Chat calls and results.

Such an item becomes a function call that is named for the item's type, and its arguments are the
item's own fields. `_client_outputs.py` turns its result into the kind of item that the API awaits.
"""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import Any

from chatspec._core.chat import ChatCall, ChatMessage, ChatPart
from chatspec._core.json_data import Json, encode
from chatspec._core.provider_data import ProviderData, attach
from chatspec.providers._raw import only_keys, other_keys
from chatspec.providers._reading import image_link, tool_message
from chatspec.providers._replies import Reply
from chatspec.providers._writing import arguments_of, with_extra
from chatspec.providers.responses._wire import Item

APPROVAL_REQUEST, APPROVAL_RESPONSE = "mcp_approval_request", "mcp_approval_response"

_PROVIDER = "responses"
_BOOKKEEPING = ("id", "status", "execution", "environment", "caller", "created_by")
"""The keys of an item that are no arguments."""
_ALWAYS_THE_CLIENTS = ("local_shell_call", "apply_patch_call", "computer_call", APPROVAL_REQUEST)
_ODD_ID_KEYS = {APPROVAL_REQUEST: "id", APPROVAL_RESPONSE: "approval_request_id"}
_ODD_OUTPUT_TYPES = {"tool_search_call": "tool_search_output", APPROVAL_REQUEST: APPROVAL_RESPONSE}
_ODD_CALL_TYPES = {output: call for call, output in _ODD_OUTPUT_TYPES.items()}
_ODD_HANDLERS = {"mcp": APPROVAL_REQUEST, "computer_use_preview": "computer_call"}


def handler_name(tool: Mapping[str, object]) -> str:
    """Return the name of the function that answers the calls of one of the API's own tools."""
    kind = str(tool.get("type"))
    return _ODD_HANDLERS.get(kind, f"{kind}_call")


def output_type_of(call_type: str) -> str:
    """Return the type of the item that answers a call."""
    return _ODD_OUTPUT_TYPES.get(call_type, f"{call_type}_output")


def call_type_of(output_type: str) -> str:
    """Return the type of the item that an output answers."""
    return _ODD_CALL_TYPES.get(output_type) or output_type.removesuffix("_output")


def id_key_of(item_type: str) -> str:
    """Return the key that holds the id by which a call and its output pair."""
    return _ODD_ID_KEYS.get(item_type, "call_id")


def call_id_of(item: Json) -> Any:
    """Return the id by which a call and its output pair, or whatever is in its place."""
    return item.get(id_key_of(str(item.get("type"))))


def is_output(item: Mapping[str, object]) -> bool:
    """Tell an item that answers a call."""
    kind = str(item.get("type"))
    return kind.endswith("_output") or kind == APPROVAL_RESPONSE


def awaits_output(item: Mapping[str, object]) -> bool:
    """Tell an item that the API refuses unless its output follows."""
    kind = str(item.get("type"))
    is_marked = item.get("execution") == "client" and kind.endswith("_call")
    return is_marked or kind == "shell_call" or kind in _ALWAYS_THE_CLIENTS


def is_for_the_client(item: Json, answered: Container[str] = ()) -> bool:
    """Tell an item that the client must run. `answered` has the ids that the server did run."""
    if not awaits_output(item):
        return False
    call_id = call_id_of(item)
    if not call_id or call_id in answered:
        return False
    environment = item.get("environment") or {}
    return not str(environment.get("type")).startswith("container")


def read_call(item: Json, reply: Reply) -> ChatCall:
    """Add to a reply the call that stands for an item."""
    arguments = other_keys(item, "type", "call_id", *_BOOKKEEPING)
    extra = only_keys(item, *_BOOKKEEPING)
    call = reply.call(call_id_of(item), item["type"], arguments, extra=extra)
    reply.keep_origin = True
    return attach(call, _PROVIDER, {"item_type": item["type"]})


def call_item(item_type: str, call: ChatCall, extra: Mapping[str, object]) -> Item:
    """Return the item that a call stands for."""
    fields = {**arguments_of(call), **extra, id_key_of(item_type): call["id"]}
    return with_extra(Item(type=item_type), fields)


def read_output(item: Json, call_type: str) -> ChatMessage:
    """Return the tool message for the item that answers a client's call."""
    content: str | list[ChatPart]
    if item["type"] == APPROVAL_RESPONSE:
        content = encode(only_keys(item, "approve", "reason")).decode()
        extra = other_keys(item, "approval_request_id", "approve", "reason")
    else:
        key = "tools" if item["type"] == "tool_search_output" else "output"
        content = _content_for(item.get(key, ""))
        extra = other_keys(item, "call_id", key)
    has_failed = item.get("status") == "failed"
    data: ProviderData = {"extra": extra, "item_type": call_type, "is_error": has_failed}
    return attach(tool_message(call_id_of(item), content), _PROVIDER, data)


def _content_for(output: object) -> str | list[ChatPart]:
    if isinstance(output, str):
        return output
    if isinstance(output, dict) and output.get("image_url"):
        return [image_link(output["image_url"])]
    return encode(output).decode()
