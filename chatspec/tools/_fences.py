"""Find an answer's JSON, whole or so far, in what a model wrote around it."""

from __future__ import annotations

import re

from pydantic_core import from_json

_THINKING = re.compile(r"<(think|thinking)>")
_OPENING_FENCE = re.compile(r"(`{3,}|~{3,})[ \t]*(?:json\w*)?", re.IGNORECASE)
_OBJECT = re.compile(r'\{\s*"')
_STARTS_AS_JSON = re.compile(r'\{|"|\[\s*(?:[\[\]{"-]|true|false|null|\d[^\]]*$|$)')


def json_in(text: str) -> str:
    """Leave out a leading `<think>` block, and the prose around one fence. Rivals stay."""
    text = text.strip()
    if text.startswith("{"):
        return text
    if thinking := _THINKING.match(text):
        text = text.partition(f"</{thinking[1]}>")[2].strip()
    opening = None if _STARTS_AS_JSON.match(text) else _OPENING_FENCE.search(text)
    if opening is None:
        return text
    inside, after = _split_at_closing(text[opening.end() :], opening[1])
    has_rival = _OPENING_FENCE.search(after) or _OBJECT.search(text[: opening.start()] + after)
    return text if has_rival else inside.strip()


def _split_at_closing(rest: str, fence: str) -> tuple[str, str]:
    # JSON has no raw line break in a string, so a fence that starts a line is not part of it.
    if closing := re.search(rf"\n[ \t]*{fence}+", rest):
        return rest[: closing.start()], rest[closing.end() :]
    inside, _, after = rest.rpartition(fence)
    return (inside, after) if _is_json(inside) else (rest.rstrip(fence[0]), "")


def _is_json(text: str) -> bool:
    try:
        from_json(text)
    except (ValueError, TypeError):
        return False
    return True
