"""Plain JSON data: checked copies of it, and its text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from enum import Enum
from math import isfinite
from typing import Any, TypeAlias, TypeVar, cast

from pydantic_core import PydanticSerializationError, from_json, to_json

from chatspec.errors import MessageError

T = TypeVar("T")
Json: TypeAlias = dict[str, Any]
"""An object whose keys we do not know: a schema, or what a user or a provider sent."""

MAX_DEPTH = 100
_MAX_INT_BITS = 14_000  # Python refuses to read an integer of over 4,300 digits.
_LAST_COMMA = re.compile(r",\s*[\]}]")
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep, or circular."


class NoJSONForm(MessageError):
    """The `value` at this place is of a type that JSON does not have."""

    value: object


def copy_of(value: T) -> T:
    """Like `copy_json`, for a value whose type the copy keeps."""
    return cast(T, copy_json(value))


def copy_again(value: Any) -> Any:
    """Return a deep copy of data that `copy_json` has already checked, in half the time."""
    if type(value) is dict:
        copy = value.copy()
        for key, item in value.items():
            if type(item) is dict or type(item) is list:
                copy[key] = copy_again(item)
        return copy
    if type(value) is list:
        return list(map(copy_again, value))
    return value


def copy_json(value: Any, depth_left: int = MAX_DEPTH) -> Any:
    """Return a deep copy made of JSON types alone, or raise `MessageError` with the path.

    Tuples and iterators become lists. Our models and SDK objects become dicts.
    """
    kind = type(value)
    if kind is dict:
        if not depth_left:
            raise MessageError(_TOO_DEEP)
        copy = value.copy()
        for key in value:
            if type(key) is not str:
                return copy_json({_text_key(key): item for key, item in value.items()}, depth_left)
            item = value[key]
            if type(item) is not str and item is not None:
                try:
                    copy[key] = copy_json(item, depth_left - 1)
                except MessageError as error:
                    raise error.under(key) from None
        return copy
    if kind is list:
        if not depth_left:
            raise MessageError(_TOO_DEEP)
        copy = []
        try:
            for item in value:
                copy.append(item if type(item) is str else copy_json(item, depth_left - 1))
        except MessageError as error:
            raise error.under(len(copy)) from None
        return copy
    if kind is str or kind is bool or value is None:
        return value
    if kind is int:
        if value.bit_length() > _MAX_INT_BITS:
            raise MessageError("the integer is too large to be read back.")
        return value
    if kind is float:
        if not isfinite(value):
            raise MessageError(f"{value} is not a JSON number.")
        return value
    return copy_json(_as_builtin(value), depth_left)


def _text_key(key: object) -> str:
    if not isinstance(key, str):
        raise MessageError(f"keys must be strings; got {key!r}.")
    return str.__str__(key)


def _as_builtin(value: Any) -> Any:
    if not isinstance(value, type):
        if hasattr(type(value), "__chatspec_wire__"):
            return value.__chatspec_wire__()
        if hasattr(value, "model_dump"):
            return dump_sdk(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (list, tuple, Iterator)):
        return list(value)
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, int) else float(value)
    hint = " Use image_part, audio_part or file_part for media." if type(value) is bytes else ""
    error = NoJSONForm(f"{type(value).__name__} is not a JSON type.{hint}")
    error.value = value
    raise error


def dump_sdk(value: Any, *, keep_nulls: bool = False) -> Any:
    """Return an SDK object as JSON data. `keep_nulls` keeps those that the server sent."""
    try:
        data = value.model_dump(
            mode="json",
            by_alias=True,
            exclude_unset=keep_nulls,
            exclude_none=not keep_nulls,
            # What the SDKs add to a reply: parsed objects, and the HTTP response.
            exclude={"parsed", "parsed_output", "sdk_http_response"},
            warnings=False,
        )
    except ValueError as error:
        raise MessageError(f"{type(value).__name__} is not JSON data: {error}") from error
    if isinstance(data, dict) and isinstance(data.get("function"), dict):
        strip_call_artefacts(data)
    return data


def strip_call_artefacts(call: Json) -> None:
    """Remove what streaming and the SDK's parser add to a tool call."""
    call.pop("index", None)
    if isinstance(call.get("function"), dict):
        call["function"].pop("parsed_arguments", None)


def encode(data: object, *, indent: int | None = None) -> bytes:
    """Return checked JSON data as readable UTF-8."""
    try:
        return to_json(data, indent=indent)
    except PydanticSerializationError:
        # UTF-8 has no lone surrogates, which a cut emoji leaves. JSON's escapes can hold them.
        separators = (",", ": " if indent else ":")
        text = json.dumps(data, ensure_ascii=False, indent=indent, separators=separators)
        return text.encode("utf-8", "backslashreplace")


def decode(text: str | bytes) -> Any:
    """Parse JSON text. What it holds is not checked yet."""
    try:
        return from_json(text, cache_strings="keys")
    except (ValueError, TypeError):
        return _decode_leniently(text)


def decode_at(text: str, *steps: str | int) -> Any:
    """Parse and check the JSON text that a string at `steps` holds."""
    try:
        return copy_json(decode(text))
    except MessageError as error:
        raise MessageError(f"expected JSON text; got {describe(text)}.", *steps) from error


def _decode_leniently(text: str | bytes) -> Any:
    """The standard library is slower, but reads lone surrogates, a BOM and UTF-16."""
    try:
        return json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except json.JSONDecodeError as error:
        raise MessageError(_fault_in(error), line=error.lineno) from None
    except UnicodeDecodeError as error:
        raise not_utf8(error.object.count(b"\n", 0, error.start) + 1) from None
    except RecursionError:
        raise MessageError(_TOO_DEEP) from None
    except (ValueError, TypeError) as error:
        raise MessageError(f"not valid JSON: {error}") from None


def _fault_in(error: json.JSONDecodeError) -> str:
    """Say what is wrong, with the cause if it is one that people often make."""
    if not error.doc.strip():
        return "empty."
    fault = f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}."
    before = error.doc[: error.pos].rstrip()
    after = error.doc[error.pos :]
    if after.startswith("```"):
        return f"{fault} Remove the Markdown fence."
    if after.startswith(("//", "/*", "#")):
        return f"{fault} JSON has no comments."
    # Some Pythons point at the comma, and others at the bracket.
    if _LAST_COMMA.match(before[-1:] + after) or _LAST_COMMA.match(after):
        return f"{fault} Remove the comma before the closing bracket."
    if before.endswith(("}", "]")) and _is_json(before):
        return f"{fault} A file with one value on each line must end in .jsonl."
    return fault


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def not_utf8(line: int) -> MessageError:
    """Return the error for text that was saved in a legacy encoding, or cut within a character."""
    return MessageError("not valid UTF-8. Save the file as UTF-8.", line=line)


def list_keys(data: Json) -> str:
    """Show an object of an unknown layout by its keys."""
    if not data:
        return "an empty object"
    more = ", ..." if len(data) > 20 else ""
    return f"an object with the keys {', '.join(map(describe, list(data)[:20]))}{more}"


def describe(value: object) -> str:
    """Show an unexpected value briefly."""
    if isinstance(value, (dict, list)):
        return "an object" if isinstance(value, dict) else "a list"
    return "nothing" if value is None else repr(value)[:60]
