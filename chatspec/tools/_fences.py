"""Find an answer's JSON, whole or so far, in what a model wrote around it."""

from __future__ import annotations

import re

from pydantic_core import from_json

_THINKING = re.compile(r"<(think|thinking)>")
_OPENING_FENCE = re.compile(r"(`{3,}|~{3,})[ \t]*(?:json\w*)?", re.IGNORECASE)
_STARTS_AS_JSON = re.compile(r'\{|"|\[\s*(?:[\[\]{"-]|true|false|null|\d[^\]]*$|$)')


def json_in(text: str) -> str:
    """Leave out a leading `<think>` block, and the prose around one fence. Two are left as is."""
    text = text.strip()
    if text.startswith("{"):
        return text
    if thinking := _THINKING.match(text):
        text = text.partition(f"</{thinking[1]}>")[2].strip()
    opening = None if _STARTS_AS_JSON.match(text) else _OPENING_FENCE.search(text)
    if opening is None:
        return text
    fence, rest = opening[1], text[opening.end() :]
    # JSON has no raw line break in a string, so a fence that starts a line is not part of it.
    if closing := re.search(rf"\n[ \t]*{fence}+", rest):
        has_another = _OPENING_FENCE.search(rest, closing.end())
        return text if has_another else rest[: closing.start()].strip()
    inside = rest.rpartition(fence)[0]
    return (inside if _is_json(inside) else rest.rstrip(fence[0])).strip()


def _is_json(text: str) -> bool:
    try:
        from_json(text)
    except (ValueError, TypeError):
        return False
    return True
