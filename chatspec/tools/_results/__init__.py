"""A tool's result as the content of a tool message.

The tool has already run, so what cannot be written becomes its class's name, in place. The one
error that gets out is a generator's, whose body is the tool's own work.

A plain object is opened only if it is the result or its holder declares its class. Anything else
may be a handle with a password in it.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from pydantic_core import to_json

from chatspec._core.chat import ChatPart
from chatspec._core.content import parts_of
from chatspec._core.json_data import encode
from chatspec._core.packing import pack
from chatspec.tools._results.plain import is_builtin_data
from chatspec.tools._results.walk import to_data


class ToolContent(list[Any]):
    """A list of content parts. Return one from a tool to show the model images or files."""


def to_content(result: object) -> str | list[ChatPart]:
    """Keep a string as it is, and write anything else as JSON."""
    if isinstance(result, str):
        return str.__str__(result)
    if isinstance(result, ToolContent):
        return parts_of(pack({"role": "user", "content": list(result)})[0])
    if isinstance(result, bytes):
        with suppress(UnicodeError):
            return result.decode()
    try:
        if is_builtin_data(result):
            return to_json(result, bytes_mode="base64", inf_nan_mode="strings").decode()
    except Exception:  # Such as a cycle, which the walk mends in place.
        pass
    return _write(to_data(result))


def _write(data: object) -> str:
    try:
        return to_json(data, inf_nan_mode="strings").decode()
    except ValueError:  # The tool has run, so a cut emoji must not make it a failure.
        return encode(data).decode()
