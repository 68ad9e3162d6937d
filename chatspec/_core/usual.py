"""The usual message: only the keys that its role needs, and strings in them.

Most messages are usual, so a few jobs have a fast lane for them. A lane never refuses a message:
it leaves any other to the general path, and a property test holds the two equal.
"""

from __future__ import annotations

from typing import TypeGuard

from chatspec._core.chat import ChatMessage
from chatspec._core.json_data import Json

_TEXT_ROLES = frozenset(("user", "assistant", "system", "developer"))
_TEXT_KEYS = frozenset(("role", "content"))
_RESULT_KEYS = frozenset(("role", "content", "tool_call_id"))
_REPLY_KEYS = frozenset(("role", "content", "tool_calls"))
_CALL_KEYS = frozenset(("id", "type", "function"))
_FUNCTION_KEYS = frozenset(("name", "arguments"))


def is_usual(message: Json | ChatMessage) -> TypeGuard[ChatMessage]:
    """Tell a usual message. It need not have been validated: a usual one is valid."""
    role, content = message.get("role"), message.get("content")
    if type(role) is not str:
        return False
    if role == "tool":
        has_id = type(message.get("tool_call_id")) is str
        return has_id and type(content) is str and _RESULT_KEYS.issuperset(message)
    if "tool_calls" not in message:
        return type(content) is str and role in _TEXT_ROLES and _TEXT_KEYS.issuperset(message)
    calls = message["tool_calls"]
    if role != "assistant" or type(calls) is not list or not _REPLY_KEYS.issuperset(message):
        return False
    if content is not None and type(content) is not str:
        return False
    for call in calls:  # noqa: SIM110  A loop is twice as fast as all() on one or two calls.
        if not _is_usual_call(call):
            return False
    return True


def _is_usual_call(call: object) -> bool:
    if type(call) is not dict or not _CALL_KEYS.issuperset(call):
        return False
    call_id, kind, function = call.get("id"), call.get("type"), call.get("function")
    return (
        type(call_id) is str
        and call_id != ""
        and type(kind) is str
        and kind == "function"
        and type(function) is dict
        and _FUNCTION_KEYS.issuperset(function)
        and type(function.get("name")) is str
        and type(function.get("arguments")) is str
    )


def copy_usual(message: ChatMessage) -> ChatMessage:
    """Return a deep copy of a usual message, whose only containers are its calls."""
    copy = message.copy()
    calls = message.get("tool_calls")
    if calls is not None:
        copy["tool_calls"] = copies = []
        for call in calls:
            copied_call = call.copy()
            copied_call["function"] = call["function"].copy()
            copies.append(copied_call)
    return copy
