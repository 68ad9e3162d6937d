"""The shape of one message. Unknown keys and part types are allowed at every depth."""

from __future__ import annotations

from typing import Any

from chatspec._core.json_data import Json, describe
from chatspec._core.provider_data import check_provider_data
from chatspec.errors import MessageError

_ROLES = ("user", "assistant", "tool", "system", "developer", "function")
_NULLABLE_ROLES = ("assistant", "function")
_PART_TEXTS = {"image_url": ("url",), "input_audio": ("data", "format"), "file": ()}
_KIND_NAMES: dict[type, str] = {str: "a string", dict: "an object", list: "a list"}

CALL_TEXT_KEY = {"function": "arguments", "custom": "input"}


def check_shape(message: Json) -> bool:
    """Raise `MessageError` for a malformed message. Return whether a call needs completing."""
    role = message.get("role")
    if role not in _ROLES:
        raise MessageError(f"expected one of {', '.join(_ROLES)}; got {describe(role)}.", "role")
    content = message.get("content")
    if type(content) is list:
        _check_each(content, _check_part, "content")
    elif type(content) is not str and (content is not None or role not in _NULLABLE_ROLES):
        reason = f"expected a string or a list of parts; got {describe(content)}."
        raise MessageError(reason, "content")

    if "provider_data" in message:
        check_provider_data(message["provider_data"])
    if "name" in message or role == "function":
        _expect(message, "name", str, optional=role != "function")
    if role == "tool":
        _expect(message, "tool_call_id", str)
    if "refusal" in message or "audio" in message or "function_call" in message:
        _expect(message, "refusal", str, optional=True)
        _expect(message, "audio", dict, optional=True)
        _expect(message, "function_call", dict, optional=True)
    calls = message.get("tool_calls")
    if calls is None:
        return False
    if type(calls) is not list:
        _expect(message, "tool_calls", list)
    if calls and role != "assistant":
        raise MessageError("only an assistant message can make calls.", "tool_calls")
    return _check_each(calls, _check_call, "tool_calls")


def _expect(holder: Json, key: str, kind: type, *above: str, optional: bool = False) -> Any:
    value = holder.get(key)
    if type(value) is not kind and not (optional and value is None):
        raise MessageError(f"expected {_KIND_NAMES[kind]}; got {describe(value)}.", *above, key)
    return value


def _check_each(items: list[Any], check: Any, key: str) -> bool:
    incomplete, index = False, 0
    try:
        for item in items:
            if type(item) is not dict:
                raise MessageError(f"expected an object; got {describe(item)}.")
            incomplete = check(item) or incomplete
            index += 1  # The handler below needs it, and enumerate is slower.
    except MessageError as error:
        raise error.under(key, index) from None
    return incomplete


def _check_part(part: Json) -> None:
    kind = _expect(part, "type", str)
    if kind == "text" or kind == "refusal":
        _expect(part, kind, str)
    elif kind in _PART_TEXTS and not _is_flat(part, kind):
        body = _expect(part, kind, dict)
        for key in _PART_TEXTS[kind]:
            _expect(body, key, str, kind)
        for key in ("file_data", "file_id", "filename") if kind == "file" else ():
            _expect(body, key, str, kind, optional=True)
    if "provider_data" in part:
        check_provider_data(part["provider_data"])


def _is_flat(part: Json, kind: str) -> bool:
    """Some servers take a media part's one string with no object around it."""
    if kind == "file":
        return kind not in part and type(part.get("file_id")) is str
    return type(part.get(kind)) is str


def _check_call(call: Json) -> bool:
    kind = _expect(call, "type", str, optional=True) or call_kind(call)
    if kind not in CALL_TEXT_KEY:
        raise MessageError(f"expected function or custom; got {describe(kind)}.", "type")
    body = _expect(call, kind, dict)
    _expect(body, "name", str, kind)
    _expect(call, "id", str, optional=True)
    check_provider_data(call.get("provider_data"))
    text = _expect(body, CALL_TEXT_KEY[kind], str, kind, optional=True)
    return text is None or not call.get("id") or not call.get("type")


def call_kind(call: Json) -> str:
    """Tell the kind of a call that came without its `type`."""
    return "custom" if call.get("custom") and not call.get("function") else "function"
