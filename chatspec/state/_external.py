"""A message from another state."""

from __future__ import annotations

from chatspec._core.chat import ChatMessage
from chatspec._core.content import parts_of, refusal_of, text_of
from chatspec._core.packing import pack
from chatspec.errors import MessageError

_MEDIA = ("image_url", "input_audio", "file")


def as_external(sender: object, message: object) -> ChatMessage:
    """Keep the text and media alone, so that no role, call or signature can cross over."""
    given = pack([message])[0]
    text = text_of(given) or refusal_of(given)
    media = [part for part in parts_of(given) if part["type"] in _MEDIA]
    if not text and not media and given.get("tool_calls"):
        raise MessageError("the message has only tool calls, and so nothing to pass on.")
    marked = f"[EXTERNAL from {sender or 'unknown'}]: {text}"
    return {
        "role": "user",
        "content": [{"type": "text", "text": marked}, *media] if media else marked,
    }
