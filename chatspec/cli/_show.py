"""`chatspec show`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from chatspec._core.content import call_name, call_text, reasoning_of
from chatspec._core.json_data import Json
from chatspec._core.layout import laid_out
from chatspec._core.media import split_data_url
from chatspec._core.native import reasoning_in
from chatspec.cli._input import conversations
from chatspec.cli._output import say, warn
from chatspec.errors import MessageError

if TYPE_CHECKING:
    from chatspec.state import Record
    from chatspec.types import Usage


def run(options: Namespace) -> int:
    status = 0
    for conversation in conversations(options.file, options.thread):
        if isinstance(conversation, MessageError):
            warn(f"chatspec: {conversation}")
            status = 2
            continue
        if conversation.is_example:
            say(f"--- {conversation.place() or 'example'} ---")
        for message in conversation.lead:
            _show(message)
        if conversation.saved is None:
            for message in conversation.messages:
                _show(message)
            continue
        for message, record in zip(conversation.messages, conversation.saved.records, strict=True):
            _show(message, _facts(record))
        if conversation.saved.usage["total_tokens"]:
            say(_total(conversation.saved.usage))
    return status


def _show(message: Json, facts: str = "") -> None:
    about = message.get("tool_call_id") or message.get("name")
    heading = f"{message['role']} ({about}):" if about else f"{message['role']}:"
    heading = f"{heading}  [{facts}]" if facts else heading
    # Every line of text is indented, so that none can pass for a heading.
    body = "\n".join(_lines(message)).replace("\r\n", "\n").replace("\n", "\n  ")
    say(heading.replace("\n", "\\n") + f"\n  {body}\n")


def _facts(record: Record) -> str:
    time = record.created_at and f"{record.created_at:%Y-%m-%d %H:%M:%S} UTC"
    return ", ".join(fact for fact in (time, record.model, record.finish_reason) if fact)


def _total(usage: Usage) -> str:
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    share = f" ({cached:,} cached)" if cached else ""
    return (
        f"Usage: {usage['prompt_tokens']:,} prompt{share} + {usage['completion_tokens']:,} "
        f"completion = {usage['total_tokens']:,} tokens"
    )


def _lines(message: Json) -> Iterator[str]:
    if reasoning := reasoning_of(message):
        yield f"[reasoning] {reasoning}"
    for kind, value, _ in laid_out(message):
        if kind == "call":
            yield f"-> {call_name(value)}({call_text(value)})  [{value['id']}]"
        elif kind == "part" and value["type"] in ("text", "refusal"):
            yield "[refusal] " * (value["type"] == "refusal") + value[value["type"]]
        elif not reasoning_in(value):
            yield f"[{_summary(value)}]"
    if isinstance(images := message.get("images"), list):
        yield from ["[image]"] * len(images)
    if legacy := message.get("function_call"):
        yield f"-> {legacy.get('name')}({legacy.get('arguments')})"


def _summary(part: Json) -> str:
    kind = str(part.get("type") or next(iter(part), ""))
    body = part.get(kind)
    fields = body if isinstance(body, dict) else {"url": body if kind == "image_url" else None}
    source = str(next(filter(None, map(fields.get, ("filename", "url", "file_id", "format"))), ""))
    if inline := split_data_url(source):
        source = f"{inline[0]}, {len(inline[1]) * 3 // 4:,} bytes"
    return f"{kind} {source[:200]}".strip()
