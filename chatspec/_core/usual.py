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
    """Tell a usual message. It need not have been validated: a usual one is valid.

    `issuperset` rules out other keys, and a missing one raises `KeyError`.
    """
    try:
        role, content = message["role"], message["content"]
        if type(role) is not str:
            return False
        if role == "tool":
            has_id = type(message["tool_call_id"]) is str
            return has_id and type(content) is str and _RESULT_KEYS.issuperset(message)
    except KeyError:
        return False
    if "tool_calls" not in message:
        return type(content) is str and role in _TEXT_ROLES and _TEXT_KEYS.issuperset(message)
    if role != "assistant" or not _REPLY_KEYS.issuperset(message):
        return False
    has_text_or_none = content is None or type(content) is str
    return has_text_or_none and are_usual_calls(message["tool_calls"])


def are_usual_calls(calls: object) -> bool:
    """Tell a list of whole function calls with no other keys."""
    if type(calls) is not list:
        return False
    for call in calls:
        if type(call) is not dict or not _CALL_KEYS.issuperset(call):
            return False
        try:
            call_id, kind, function = call["id"], call["type"], call["function"]
            if type(function) is not dict or not _FUNCTION_KEYS.issuperset(function):
                return False
            name, arguments = function["name"], function["arguments"]
        except KeyError:
            return False
        if type(call_id) is not str or type(name) is not str or type(arguments) is not str:
            return False
        if not call_id or type(kind) is not str or kind != "function":
            return False
    return True


def copy_usual(message: ChatMessage) -> ChatMessage:
    """Return a deep copy of a usual message, whose only containers are its calls."""
    copy = message.copy()
    if "tool_calls" in message:
        copy["tool_calls"] = copies = []
        for call in message["tool_calls"] or ():
            copied_call = call.copy()
            copied_call["function"] = call["function"].copy()
            copies.append(copied_call)
    return copy
