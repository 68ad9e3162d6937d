"""A tool's result as the content of a tool message."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from pydantic_core import to_json, to_jsonable_python

from chatspec._core.json_data import encode
from chatspec._core.packing import pack
from chatspec.tools._result_data import is_builtin_data, is_flat_data, to_data


class ToolContent(list[Any]):
    """A list of content parts. Return one from a tool to show the model images or files."""


def to_content(result: Any) -> Any:
    """Keep a string as it is, and write anything else as JSON."""
    if isinstance(result, str):
        return str.__str__(result)
    if isinstance(result, ToolContent):
        return pack({"role": "user", "content": list(result)})[0]["content"]
    if isinstance(result, bytes):
        with suppress(UnicodeError):
            return result.decode()
    try:
        if is_builtin_data(result):
            return to_json(result, bytes_mode="base64", inf_nan_mode="strings").decode()
        if is_flat_data(result):
            return _write(to_jsonable_python(result, bytes_mode="base64"))
    except Exception:  # Such as a cycle, which the walk mends in place.
        pass
    return _write(to_data(result))


def _write(data: Any) -> str:
    try:
        return to_json(data, inf_nan_mode="strings").decode()
    except ValueError:  # The tool has run, so a cut emoji must not make it a failure.
        return encode(data).decode()
