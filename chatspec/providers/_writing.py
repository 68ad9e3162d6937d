"""What the writers share.

A writer builds TypedDicts that name only the keys that it touches. What a reader stored came from
the same API, so it goes back under those types with its other keys, and is not checked again.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeVar, cast

from chatspec._core.blocks import native_blocks
from chatspec._core.chat import ChatCall, ChatPart
from chatspec._core.json_data import Json, decode
from chatspec.providers._walk import Turn

PLACEHOLDER_SIGNATURE = "skip_thought_signature_validator"  # What Gemini asks for on foreign calls.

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


def abandoned_calls(
    turns: list[Turn],
    calls_in: Callable[[list[Json]], set[str]],
    results_in: Callable[[list[Json]], set[str]],
) -> set[str]:
    """Return the ids of the server-run calls that got no result, and that a user's turn has passed.

    The two functions take a reply's native blocks, and return the ids that are called or answered.
    """
    abandoned: set[str] = set()
    answered: set[str] = set()
    is_passed = False
    for turn in reversed(turns):
        if turn.role == "user":
            is_passed = True
        elif turn.role == "assistant":
            blocks = list(native_blocks(turn.message))
            answered |= results_in(blocks)
            if is_passed:
                abandoned |= calls_in(blocks) - answered
    return abandoned
