"""`chatspec show`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from chatspec._core.chat import ChatMessage
from chatspec._core.content import call_name, call_text, reasoning_of
from chatspec._core.layout import laid_out
from chatspec._core.media import split_data_url
from chatspec._core.native import reasoning_in
from chatspec.cli._input import Conversation, conversations
from chatspec.cli._output import say, warn
from chatspec.errors import MessageError

if TYPE_CHECKING:
    from chatspec.state import Record
    from chatspec.types import Usage


_SOURCE_KEYS = ("filename", "url", "file_id", "format")
_LONGEST_SOURCE = 200


def run(options: Namespace) -> int:
    """Return 2 if some of the file could not be read."""
    status = 0
    for conversation in conversations(options.file, options.thread):
        if isinstance(conversation, MessageError):
            warn(f"chatspec: {conversation}")
            status = 2
        else:
            _show_conversation(conversation)
    return status


def _show_conversation(conversation: Conversation) -> None:
    if conversation.is_example:
        say(f"--- {conversation.place() or 'example'} ---")
    saved = conversation.saved
    if saved is None:
        for message in conversation.messages:
            _show(message)
        return
    for message in saved.lead:
        _show(message)
    for message, record in zip(saved.messages, saved.records, strict=True):
        _show(message, _facts(record))
    if saved.usage["total_tokens"]:
        say(_total(saved.usage))


def _show(message: ChatMessage, facts: str = "") -> None:
    about = message.get("tool_call_id") or message.get("name")
    heading = f"{message['role']} ({about}):" if about else f"{message['role']}:"
    if facts:
        heading += f"  [{facts}]"
    # Every line of text is indented, so that none can pass for a heading.
    body = "\n".join(_lines(message)).replace("\r\n", "\n").replace("\n", "\n  ")
    say(heading.replace("\n", "\\n") + f"\n  {body}\n")


def _facts(record: Record) -> str:
    time = f"{record.created_at:%Y-%m-%d %H:%M:%S} UTC" if record.created_at else None
    return ", ".join(fact for fact in (time, record.model, record.finish_reason) if fact)


def _total(usage: Usage) -> str:
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    share = f" ({cached:,} cached)" if cached else ""
    return (
        f"Usage: {usage['prompt_tokens']:,} prompt{share} + {usage['completion_tokens']:,} "
        f"completion = {usage['total_tokens']:,} tokens"
    )


def _lines(message: ChatMessage) -> Iterator[str]:
    reasoning = reasoning_of(message)
    if reasoning:
        yield f"[reasoning] {reasoning}"
    for piece in laid_out(message):
        if piece.kind == "call":
            call = piece.value
            yield f"-> {call_name(call)}({call_text(call)})  [{call['id']}]"
        elif piece.kind == "part" and piece.value["type"] == "text":
            yield piece.value["text"]
        elif piece.kind == "part" and piece.value["type"] == "refusal":
            yield f"[refusal] {piece.value['refusal']}"
        elif not reasoning_in(piece.value):
            yield f"[{_summary(piece.value)}]"
    images = message.get("images")
    if isinstance(images, list):
        yield from ["[image]"] * len(images)
    legacy_call = message.get("function_call")
    if legacy_call:
        yield f"-> {legacy_call.get('name')}({legacy_call.get('arguments')})"


def _summary(part: Mapping[str, object]) -> str:
    """Name a media part or a native block. One with no `type` is named by its first key."""
    kind = str(part.get("type") or next(iter(part), ""))
    source = _source_of(kind, part.get(kind))
    inline = split_data_url(source)
    if inline is not None:
        source = f"{inline.media_type}, {len(inline.base64) * 3 // 4:,} bytes"
    return f"{kind} {source[:_LONGEST_SOURCE]}".strip()


def _source_of(kind: str, body: object) -> str:
    if isinstance(body, dict):
        return next((str(body[key]) for key in _SOURCE_KEYS if body.get(key)), "")
    if kind == "image_url" and body:
        return str(body)
    return ""
