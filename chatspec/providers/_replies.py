"""A model's native turn as a Chat message, and a response as a Chat completion."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple, cast

from chatspec._core.json_data import Json, copy_json, encode
from chatspec._core.layout import checksum
from chatspec._core.provider_data import ProviderData, Slot, attach
from chatspec._core.replies import reply_message
from chatspec._core.shape import CALL_TEXT_KEY
from chatspec.providers._raw import without_nulls
from chatspec.types import Completion

GAP = "\n\n"
"""Keeps apart the texts of a reply that its provider shows apart."""


class Reply:
    """Builds one assistant message from native blocks, in the order that they come."""

    def __init__(self, provider: str) -> None:
        self._provider = provider
        self._texts: list[str] = []
        self._refusals: list[str] = []
        self._layout: list[Slot] = []
        self._owes_gap = False
        self._gap_starts: list[int] = []
        self.length = 0
        self.calls: list[Json] = []
        self.annotations: list[Json] = []
        self.data: ProviderData = {}
        self.keep_origin = False

    def set_apart(self, *, starts_answer: bool = True) -> None:
        """Put a gap before any more text. With `starts_answer`, all so far was commentary."""
        self._owes_gap = bool(self.length)
        if starts_answer and self.length:
            self.data["answer_at"] = self.length + len(GAP)

    def text(self, text: str, **slot: Any) -> int:
        """Add text, and return where it starts in the content."""
        if text and self._owes_gap:
            self._owes_gap = False
            self._gap_starts.append(self.length)
            self._texts.append(GAP)
            self.length += len(GAP)
            self._add({"gap": len(GAP)}, {})
        self._texts.append(text)
        self.length += len(text)
        self._add({"text": len(text)}, slot)
        return self.length - len(text)

    def refusal(self, text: str, **slot: Any) -> None:
        self._refusals.append(text)
        self._add({"refusal": True}, slot)

    def call(
        self, call_id: str, name: str, arguments: Any, kind: str = "function", **slot: Any
    ) -> Json:
        text = arguments if isinstance(arguments, str) else encode(arguments or {}).decode()
        call = {"id": call_id, "type": kind, kind: {"name": name, CALL_TEXT_KEY[kind]: text}}
        self.calls.append(call)
        self._add({"call": call_id}, slot)
        return call

    def block(self, block: Json, **slot: Any) -> None:
        self._add({"block": block}, slot)

    def span_with_gaps(self, start: int, end: int) -> tuple[int, int]:
        """Return where a span of the provider's own text, which has no gaps, is in the content."""
        for gap_start in self._gap_starts:
            if start >= gap_start:
                start += len(GAP)
                end += len(GAP)
            elif end > gap_start:
                end += len(GAP)
        return start, end

    def cite(self, url: str, title: str | None, start: int, end: int) -> None:
        citation = {"url": url, "title": title or "", "start_index": start, "end_index": end}
        self.annotations.append({"type": "url_citation", "url_citation": citation})

    def _add(self, slot: Json, more: Json) -> None:
        self._layout.append(cast(Slot, slot | {key: value for key, value in more.items() if value}))

    def message(self) -> Json:
        """Return the message, with `provider_data` only if Chat's own keys cannot restore it."""
        text = "".join(self._texts)
        message: Json = {"role": "assistant", "content": text if self._texts else None}
        others = {
            "refusal": "".join(self._refusals),
            "tool_calls": self.calls,
            "annotations": self.annotations,
        }
        message |= {key: value for key, value in others.items() if value}
        if self.data.get("answer_at", 0) > len(text):  # No answer followed after all.
            del self.data["answer_at"]
        implied: list[Slot] = [{"text": len(text)}] if text else []
        implied += [{"call": call["id"]} for call in self.calls]
        if self.keep_origin or self.data or self._layout != implied:
            data: ProviderData = {"layout": self._layout, "checksum": checksum(text)}
            attach(message, self._provider, data | self.data)
        return message


class Thread:
    """Builds a list of messages, giving native model turns the boundaries that Chat needs."""

    def __init__(self, provider: str) -> None:
        self._provider = provider
        self._items: list[Json | Reply] = []

    def add(self, *messages: Json) -> None:
        self._items += messages

    def reply(self, *, join: bool = False) -> Reply:
        """Return the reply to write to. Nothing may come between calls and their results."""
        last = self._items[-1] if self._items else None
        if isinstance(last, Reply) and (join or last.calls):
            return last
        reply = Reply(self._provider)
        self._items.append(reply)
        return reply

    def messages(self) -> list[Json]:
        return [item.message() if isinstance(item, Reply) else item for item in self._items]


def usage(
    prompt_counts: Iterable[int | None],
    output_counts: Iterable[int | None],
    *,
    cached: int | None,
    written: int | None = None,
    reasoning: int | None = None,
) -> Json | None:
    """Return Chat's usage, whose totals include cached and reasoning tokens, if any were given."""
    given = [
        [count for count in side if count is not None] for side in (prompt_counts, output_counts)
    ]
    if not any(given):
        return None
    prompt, output = map(sum, given)
    details = {
        "prompt_tokens_details": without_nulls(
            {"cached_tokens": cached, "cache_write_tokens": written}
        ),
        "completion_tokens_details": without_nulls({"reasoning_tokens": reasoning}),
    }
    totals = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
    return totals | {key: value for key, value in details.items() if value}


class StopReasons(NamedTuple):
    """What an API's stop reasons mean. One that Chat has no word for is kept as it is."""

    provider: str
    in_chat: Mapping[str, str]
    failed: Container[str] = ()
    paused: Container[str] = ()

    def choice(self, reply: Reply, reason: Any, index: int = 0) -> Json:
        """Return the Chat choice for a reply."""
        finish = self.in_chat.get(reason, reason)
        if finish == "stop" and reply.calls:
            finish = "tool_calls"
        if reason in self.failed:
            for call in reply.calls:  # The message may be stored without its choice.
                attach(call, self.provider, {"must_not_run": True})
        choice = {
            "index": index,
            "message": reply_message(reply.message(), index),
            "finish_reason": finish,
            **without_nulls({"native_finish_reason": reason}),
        }
        if reason in self.failed:
            attach(choice, self.provider, {"ending": "failed"})
        elif reason in self.paused:
            attach(choice, self.provider, {"ending": "paused"})
        return choice


def completion(choices: Iterable[Json], reply_id: Any, model: Any, **others: Any) -> Json:
    """Return a Chat completion."""
    head = {"id": reply_id or "", "object": "chat.completion", "created": 0, "model": model or ""}
    return head | without_nulls(others) | {"choices": list(choices)}


def as_completion(read: Mapping[str, Any]) -> Completion:
    """Complete what a format's `read_reply` gave, which may be just a choice or a message."""
    if "choices" in read:
        return cast(Completion, {**completion((), None, None), **read})
    choice = read if "message" in read else {"message": read}
    message = reply_message(copy_json(choice["message"]), None)
    whole = {"index": 0, "finish_reason": None, **choice, "message": message}
    return cast(Completion, completion([whole], None, None))
