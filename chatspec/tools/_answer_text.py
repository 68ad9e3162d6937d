"""Find an answer's JSON, whole or so far, in what a model wrote around it."""

from __future__ import annotations

import re

from pydantic_core import from_json

_THINKING = re.compile(r"<(think|thinking)>")
_OPENING_FENCE = re.compile(r"(`{3,}|~{3,})[ \t]*(?:json\w*)?", re.IGNORECASE)
_OBJECT = re.compile(r'\{\s*"')
_STARTS_AS_JSON = re.compile(r'\{|"|\[\s*(?:[\[\]{"-]|true|false|null|\d[^\]]*$|$)')


def json_in(text: str) -> str:
    """Leave out a leading `<think>` block, and the prose around one fence.

    If there is other JSON outside the fence, nothing is chosen, and the text will not parse.
    """
    text = text.strip()
    if text.startswith("{"):
        return text
    thinking = _THINKING.match(text)
    if thinking:
        text = text.partition(f"</{thinking[1]}>")[2].strip()
    if _STARTS_AS_JSON.match(text):
        return text
    opening = _OPENING_FENCE.search(text)
    if opening is None:
        return text
    before = text[: opening.start()]
    inside, after = _split_at_closing(text[opening.end() :], opening[1])
    has_rival = _OPENING_FENCE.search(after) or _OBJECT.search(before + after)
    return text if has_rival else inside.strip()


def is_cut_off(text: str) -> bool:
    """Tell text that is sound as far as it goes, and ends in the middle of its JSON."""
    error = _error_in(text)
    # A parser that stops before the end reports the same, whatever follows.
    return bool(text) and error is not None and error != _error_in(text + "\0")


def _split_at_closing(rest: str, fence: str) -> tuple[str, str]:
    # JSON has no raw line break in a string, so a fence that starts a line is not part of it.
    closing = re.search(rf"\n[ \t]*{fence}+", rest)
    if closing:
        return rest[: closing.start()], rest[closing.end() :]
    inside, _, after = rest.rpartition(fence)
    if _error_in(inside) is None:
        return inside, after
    return rest.rstrip(fence[0]), ""  # The closing fence has not all arrived.


def _error_in(text: str) -> str | None:
    try:
        from_json(text)
    except (ValueError, TypeError) as error:
        return str(error)
    return None
