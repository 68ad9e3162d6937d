"""The usual message."""

from __future__ import annotations

from chatspec._core.json_data import Json

_TEXT_ROLES = frozenset(("user", "assistant", "system", "developer"))


def copy_if_plain(message: Json, is_ours: bool = False) -> Json | None:
    """Copy and validate, in one step, a message with only the usual keys and strings in them.

    Nearly all messages are like that. For any other this returns None, and decides nothing.
    One that `is_ours`, having just been parsed, needs no copy.
    """
    try:
        role, content = message["role"], message["content"]
        if type(role) is not str:
            return None
        if len(message) == 2:
            if type(content) is not str or role not in _TEXT_ROLES:
                return None
            return message if is_ours else message.copy()
        if len(message) != 3:
            return None
        if role == "tool":
            if type(content) is not str or type(message["tool_call_id"]) is not str:
                return None
            return message if is_ours else message.copy()
        calls, copies = message["tool_calls"], []
        if (
            role != "assistant"
            or type(calls) is not list
            or not (content is None or type(content) is str)
        ):
            return None
        for call in calls:
            body = call["function"] if type(call) is dict and len(call) == 3 else None
            if not (
                type(body) is dict
                and len(body) == 2
                and type(call["id"]) is type(body["name"]) is type(body["arguments"]) is str
                and type(call["type"]) is str
                and call["type"] == "function"
                and call["id"]
            ):
                return None
            if not is_ours:
                copies.append(call := call.copy())
                call["function"] = body.copy()
        if not is_ours:
            message = message.copy()
            message["tool_calls"] = copies
        return message
    except KeyError:
        return None
