"""The faults that lie within one message."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeAlias

from pydantic_core import PydanticSerializationError, to_json

from chatspec._core.content import parse_object
from chatspec._core.json_data import Json, encode
from chatspec._core.provider_data import data_of
from chatspec._core.replies import is_blank
from chatspec.schema._slips import read_object

Report: TypeAlias = Callable[[str, str, str], None]
"""Takes a problem's code, what is wrong, and what repair does about it."""


_ILLEGAL_IN_NAME = re.compile(r"[\s<>|/\\]")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


def is_plainly_sound(message: Json) -> bool:
    """Pass the usual kinds of message quickly. False decides nothing."""
    text, size = message.get("content"), len(message)
    if size == 3 and (calls := message.get("tool_calls")) and "content" in message:
        if text is not None and type(text) is not str:
            return False
        texts = [text or ""]
        for call in calls:
            body = call.get("function")
            if not body or len(call) + len(body) != 5 or "\\u" in body["arguments"]:
                return False
            if parse_object(body["arguments"]) is None:
                return False
            texts += (call["id"], *body.values())
        text = "".join(texts)
    elif (
        type(text) is not str
        or not text
        or (
            size != 2
            and not (size == 3 and message["role"] == "tool" and message["tool_call_id"].isascii())
        )
    ):
        return False
    return text.isascii() or not has_surrogate(text)


def mend(message: Json, report: Report) -> Json | None:
    """Return the message itself, a mended copy, or None if nothing is left of it."""
    if _cannot_be_encoded(message) if "provider_data" in message else has_surrogate(message):
        message = _replace_surrogates(message)
        _report_surrogate(report)
    role, content, calls = message["role"], message.get("content"), message.get("tool_calls")
    if not content and not calls and _is_empty(message):
        report("empty_message", f"The {role} message has no content.", "It was dropped.")
        return None
    if content == []:
        report("empty_content", "The content is an empty list.", "It is now left empty.")
        message = {**message, "content": None if role == "assistant" else ""}
    if calls:
        mended = [_mend_arguments(call, report) for call in calls]
        if mended != calls:
            message = {**message, "tool_calls": mended}
    elif calls is not None:
        report("empty_tool_calls", "tool_calls is an empty list.", "The key was dropped.")
        message = {key: value for key, value in message.items() if key != "tool_calls"}
    name = message.get("name")
    if name and role != "tool" and _ILLEGAL_IN_NAME.search(name):
        fault = f"The name {name[:64]!r} has whitespace or one of < > | / \\."
        report("invalid_name", fault, "Each became an underscore.")
        message = {**message, "name": _ILLEGAL_IN_NAME.sub("_", name)}
    return message


def _is_empty(message: Json) -> bool:
    if message["role"] != "assistant":
        return message["role"] not in ("tool", "function") and message["content"] == []
    others = (message.get(key) for key in ("refusal", "audio", "function_call", "images"))
    has_blocks = any("block" in slot for slot in data_of(message).get("layout", ()))
    return not has_blocks and all(map(is_blank, others))


def _mend_arguments(call: Json, report: Report) -> Json:
    if call["type"] != "function":
        return call
    text = call["function"]["arguments"]
    arguments = parse_object(text)
    if arguments is None:
        fault = f"The arguments of call {call['id']!r} are not a JSON object."
        meant = read_object(text)
        remedy = "They were wrapped in one." if meant is None else "They were written as one."
        report("invalid_arguments", fault, remedy)
        arguments = {"invalid_arguments": text} if meant is None else _replace_surrogates(meant)
    elif "\\u" in text and _SURROGATE_ESCAPE.search(text) and has_surrogate(arguments):
        arguments = _replace_surrogates(arguments)
        _report_surrogate(report)
    else:
        return call
    return {**call, "function": {**call["function"], "arguments": encode(arguments).decode()}}


def _report_surrogate(report: Report) -> None:
    fault = "The text holds half of a surrogate pair, which UTF-8 cannot encode."
    report("lone_surrogate", fault, "It became U+FFFD.")


def _cannot_be_encoded(message: Json) -> bool:
    """For data with many small strings, encoding it is faster than looking at each."""
    try:
        to_json(message)
    except PydanticSerializationError:
        return True
    return False


def has_surrogate(value: Any) -> bool:
    """Tell whether any string in JSON data cannot be encoded."""
    if type(value) is str:
        try:
            return not value.isascii() and not value.encode()
        except UnicodeEncodeError:
            return True
    if type(value) is dict:
        if has_surrogate("".join(value)):
            return True
        value = value.values()
    elif type(value) is not list:
        return False
    for item in value:  # noqa: SIM110  # A generator would double the cost of a check.
        if not (type(item) is str and item.isascii()) and has_surrogate(item):
            return True
    return False


def _replace_surrogates(value: Any) -> Any:
    if type(value) is str:
        return value.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    if type(value) is dict:
        return {_replace_surrogates(key): _replace_surrogates(value[key]) for key in value}
    return [_replace_surrogates(item) for item in value] if type(value) is list else value
