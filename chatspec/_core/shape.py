"""The shape of one message. Unknown keys and part types are allowed at every depth."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from chatspec._core.chat import ChatCall, ChatMessage
from chatspec._core.json_data import Json, describe
from chatspec._core.provider_data import check_provider_data
from chatspec._core.usual import are_usual_calls
from chatspec.errors import MessageError

_ROLES = ("user", "assistant", "tool", "system", "developer", "function")
_NULLABLE_ROLES = ("assistant", "function")
_OPTIONAL_KEYS: dict[str, type] = {
    "name": str,
    "refusal": str,
    "audio": dict,
    "function_call": dict,
    "tool_calls": list,
}
_MEDIA_TEXTS = {
    "image_url": ("url",),
    "input_audio": ("data", "format"),
    "file": ("file_data", "file_id", "filename"),
}
_KIND_NAMES: dict[type, str] = {str: "a string", dict: "an object", list: "a list"}

CALL_TEXT_KEY = {"function": "arguments", "custom": "input"}


def checked_message(message: Any) -> ChatMessage:
    """Return a dict as a message, or raise `MessageError` with the path of what is malformed.

    Its calls may still lack their id, type or arguments, which `complete_calls` fills in.
    """
    role = message.get("role")
    if role not in _ROLES:
        raise MessageError(f"expected one of {', '.join(_ROLES)}; got {describe(role)}.", "role")
    content = message.get("content")
    if type(content) is list:
        _check_each(content, _check_part, "content")
    elif type(content) is not str and (content is not None or role not in _NULLABLE_ROLES):
        reason = f"expected a string or a list of parts; got {describe(content)}."
        raise MessageError(reason, "content")
    for key in message:
        if key in _OPTIONAL_KEYS and message[key] is not None:
            _expect(message, key, _OPTIONAL_KEYS[key])
    if "provider_data" in message:
        check_provider_data(message["provider_data"])
    if role == "tool":
        _expect(message, "tool_call_id", str)
    elif role == "function":
        _expect(message, "name", str)

    calls = message.get("tool_calls")
    if calls:
        if role != "assistant":
            raise MessageError("only an assistant message can make calls.", "tool_calls")
        if not are_usual_calls(calls):
            _check_each(calls, _check_call, "tool_calls")
    checked: ChatMessage = message
    return checked


def call_kind(call: Json | ChatCall) -> Literal["function", "custom"]:
    """Tell the kind of a call that came without its `type`."""
    if call.get("custom") and not call.get("function"):
        return "custom"
    return "function"


def _expect(holder: Json, key: str, kind: type, parent: str = "", optional: bool = False) -> Any:
    value = holder.get(key)
    if type(value) is kind or (optional and value is None):
        return value
    path = (parent, key) if parent else (key,)
    raise MessageError(f"expected {_KIND_NAMES[kind]}; got {describe(value)}.", *path)


def _check_each(items: list[object], check: Callable[[Json], None], key: str) -> None:
    for index, item in enumerate(items):
        if type(item) is not dict:
            raise MessageError(f"expected an object; got {describe(item)}.", key, index)
        try:
            check(item)
        except MessageError as error:
            raise error.under(key, index) from None


def _check_part(part: Json) -> None:
    kind = _expect(part, "type", str)
    if kind == "text" or kind == "refusal":
        _expect(part, kind, str)
    elif kind in _MEDIA_TEXTS and not _is_flat(part, kind):
        body = _expect(part, kind, dict)
        for key in _MEDIA_TEXTS[kind]:
            _expect(body, key, str, kind, optional=kind == "file")
    if "provider_data" in part:
        check_provider_data(part["provider_data"])


def _is_flat(part: Json, kind: str) -> bool:
    """Some servers take a media part's one string with no object around it."""
    if kind == "file":
        return kind not in part and type(part.get("file_id")) is str
    return type(part.get(kind)) is str


def _check_call(call: Json) -> None:
    kind = _expect(call, "type", str, optional=True) or call_kind(call)
    if kind not in CALL_TEXT_KEY:
        raise MessageError(f"expected function or custom; got {describe(kind)}.", "type")
    body = _expect(call, kind, dict)
    _expect(body, "name", str, kind)
    _expect(body, CALL_TEXT_KEY[kind], str, kind, optional=True)
    _expect(call, "id", str, optional=True)
    if "provider_data" in call:
        check_provider_data(call["provider_data"])
