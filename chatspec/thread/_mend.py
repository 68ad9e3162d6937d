"""The faults that lie within one message. A message is never changed: a mended one is a copy."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from pydantic_core import PydanticSerializationError, to_json

from chatspec._core.blocks import native_blocks
from chatspec._core.chat import ChatCall, ChatMessage
from chatspec._core.content import SAID_BESIDE_CONTENT, parse_object
from chatspec._core.json_data import encode
from chatspec._core.replies import is_blank
from chatspec.schema._slips import read_object

Report: TypeAlias = Callable[[str, str, str], None]
"""Takes a problem's code, what is wrong, and what repair does about it."""

_ILLEGAL_IN_NAME = re.compile(r"[\s<>|/\\]")
_MANY_SMALL_VALUES = frozenset(("tool_calls", "provider_data"))  # Faster to encode than to walk.


def mend_surrogates(message: ChatMessage, report: Report) -> ChatMessage:
    """Return the message itself, or a copy that UTF-8 can encode."""
    if has_surrogate([message]):
        message = _without_surrogates(message)
        _report_surrogate(report)
    return message


def mend(message: ChatMessage, report: Report) -> ChatMessage | None:
    """Return the message itself, a mended copy, or None if nothing is left of it."""
    if not message.get("content"):
        if _is_empty(message):
            fault = f"The {message['role']} message has no content."
            report("empty_message", fault, "It was dropped.")
            return None
        if message.get("content") == []:
            report("empty_content", "The content is an empty list.", "It is now left empty.")
            message = {**message, "content": None if message["role"] == "assistant" else ""}
    if "tool_calls" in message:
        message = _mend_calls(message, report)
    if "name" in message and message["role"] != "tool":
        message = _mend_name(message, report)
    return message


def _is_empty(message: ChatMessage) -> bool:
    """Tell whether a message with no content has nothing else to say either."""
    role = message["role"]
    if role in ("tool", "function") or message.get("tool_calls"):
        return False
    if role != "assistant":
        return message["content"] == []
    if list(native_blocks(message)):
        return False
    return all(is_blank(message.get(key)) for key in SAID_BESIDE_CONTENT)


def _mend_name(message: ChatMessage, report: Report) -> ChatMessage:
    name = message["name"]
    if not name or not _ILLEGAL_IN_NAME.search(name):
        return message
    fault = f"The name {name[:64]!r} has whitespace or one of < > | / \\."
    report("invalid_name", fault, "Each became an underscore.")
    return {**message, "name": _ILLEGAL_IN_NAME.sub("_", name)}


def _mend_calls(message: ChatMessage, report: Report) -> ChatMessage:
    calls = message["tool_calls"]
    if calls is None:
        return message
    if not calls:
        report("empty_tool_calls", "tool_calls is an empty list.", "The key was dropped.")
        message = message.copy()
        del message["tool_calls"]
        return message
    mended = [_mend_arguments(call, report) for call in calls]
    if mended == calls:
        return message
    return {**message, "tool_calls": mended}


def _mend_arguments(call: ChatCall, report: Report) -> ChatCall:
    if call["type"] != "function":
        return call
    text = call["function"]["arguments"]
    arguments = parse_object(text)
    if arguments is None:
        fault = f"The arguments of call {call['id']!r} are not a JSON object."
        arguments = read_object(text)
        if arguments is None:
            arguments = {"invalid_arguments": text}
            report("invalid_arguments", fault, "They were wrapped in one.")
        else:
            report("invalid_arguments", fault, "They were written as one.")
    elif "\\u" in text and has_surrogate([arguments]):  # Only an escape can still hide one.
        _report_surrogate(report)
    else:
        return call
    text = encode(_without_surrogates(arguments)).decode()
    return {**call, "function": {**call["function"], "arguments": text}}


def _report_surrogate(report: Report) -> None:
    fault = "The text holds half of a surrogate pair, which UTF-8 cannot encode."
    report("lone_surrogate", fault, "It became U+FFFD.")


def has_surrogate(values: Iterable[object]) -> bool:
    """Tell whether any string in some JSON values cannot be encoded."""
    try:
        _try_to_encode(values)
    except (UnicodeEncodeError, PydanticSerializationError):
        return True
    return False


def _try_to_encode(values: Iterable[object]) -> None:
    """A string knows that it is ASCII without being read, which matters for megabytes of base64."""
    for value in values:
        if type(value) is not dict:
            to_json(value)
            continue
        for key, item in value.items():
            if not key.isascii():
                key.encode()
            if type(item) is str:
                if not item.isascii():
                    item.encode()
            elif key in _MANY_SMALL_VALUES:
                to_json(item)
            elif type(item) is list:
                _try_to_encode(item)
            elif type(item) is dict:
                _try_to_encode([item])


def _without_surrogates(value: Any) -> Any:
    if type(value) is str:
        return value.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    if type(value) is dict:
        return {_without_surrogates(key): _without_surrogates(value[key]) for key in value}
    if type(value) is list:
        return [_without_surrogates(item) for item in value]
    return value
