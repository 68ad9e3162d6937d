"""What the writers share.

A writer builds TypedDicts that name only the keys that it touches. What a reader stored came from
the same API, so it goes back under those types with its other keys, and is not checked again.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar, cast

from chatspec._core.chat import ChatCall, ChatPart
from chatspec._core.json_data import Json, decode

Written = TypeVar("Written", bound=Mapping[str, object])


def with_extra(written: Written, extra: Mapping[str, object] | None) -> Written:
    """Return a wire object with the native keys that were stored for it, if there are any."""
    if not extra:
        return written
    return cast(Written, {**written, **extra})


def arguments_of(call: ChatCall) -> Json:
    """Return the arguments of a function call, which repair has made sure are an object."""
    arguments: Json = decode(call["function"]["arguments"])
    return arguments


def words_of(part: ChatPart) -> str:
    """Return the words of a reply's text or refusal part."""
    return part["text"] if part["type"] == "text" else part["refusal"]
