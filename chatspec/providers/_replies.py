"""A model's native turn as a Chat message, and a response as a Chat completion.

A reader hands a `Reply` each native block in order. Text and calls go where Chat has them, and
every block gets one slot in the layout, from which `_core/layout.py` restores the turn. The `text`
and `gap` slots add up to the whole content.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple, cast

from chatspec._core.chat import ChatCall, ChatChoice, ChatCompletion, ChatMessage
from chatspec._core.json_data import Json, copy_json, encode
from chatspec._core.layout import checksum
from chatspec._core.provider_data import ProviderData, Slot, Tagged, attach
from chatspec._core.replies import reply_message
from chatspec.types import Annotation, Completion, PromptTokensDetails, URLCitation, Usage

GAP = "\n\n"
"""Keeps apart the texts of a reply that its provider shows apart."""


class _CitedMessage(ChatMessage, total=False):
    annotations: list[Annotation]


class ReadChoice(ChatChoice, total=False):
    """A choice, with its provider's own word for why it ended."""

    native_finish_reason: str


class ReadCompletion(ChatCompletion, Tagged, total=False):
    """A completion, with the keys of the response that Chat has no place for."""


class Reply:
    """Builds one assistant message from native blocks, in the order that they come.

    The keywords of `text`, `refusal`, `call` and `block` are the keys of a `Slot`.
    """

    def __init__(self, provider: str) -> None:
        self._provider = provider
        self._texts: list[str] = []
        self._refusals: list[str] = []
        self._annotations: list[Annotation] = []
        self._layout: list[Slot] = []
        self._owes_gap = False
        self._gap_starts: list[int] = []
        self.length = 0
        """Of the content so far."""
        self.calls: list[ChatCall] = []
        self.data: ProviderData = {}
        """More keys for the message's `provider_data`."""
        self.keep_origin = False
        """Set it if the writer must know this reply for its own, even with nothing to restore."""

    def set_apart(self, *, starts_answer: bool = True) -> None:
        """Put a gap before any more text. With `starts_answer`, all so far was commentary."""
        if not self.length:
            return
        self._owes_gap = True
        if starts_answer:
            self.data["answer_at"] = self.length + len(GAP)

    def text(self, text: str, *, item: Json | None = None, extra: Json | None = None) -> int:
        """Add text, and return where it starts in the content."""
        if text and self._owes_gap:
            self._add_gap()
        start = self.length
        self._texts.append(text)
        self.length += len(text)
        slot: Slot = {"text": len(text)}
        if item:
            slot["item"] = item
        if extra:
            slot["extra"] = extra
        self._layout.append(slot)
        return start

    def _add_gap(self) -> None:
        self._owes_gap = False
        self._gap_starts.append(self.length)
        self._texts.append(GAP)
        self.length += len(GAP)
        self._layout.append({"gap": len(GAP)})

    def refusal(self, text: str, *, item: Json | None = None) -> None:
        """Add the words of a refusal."""
        self._refusals.append(text)
        slot: Slot = {"refusal": True}
        if item:
            slot["item"] = item
        self._layout.append(slot)

    def call(
        self,
        call_id: str,
        name: str,
        arguments: object,
        kind: str = "function",
        *,
        extra: Json | None = None,
        made_id: bool = False,
    ) -> ChatCall:
        """Add a call, whose `arguments` are text or still JSON data."""
        text = arguments if isinstance(arguments, str) else encode(arguments or {}).decode()
        call: ChatCall
        if kind == "custom":
            call = {"id": call_id, "type": "custom", "custom": {"name": name, "input": text}}
        else:
            call = {
                "id": call_id,
                "type": "function",
                "function": {"name": name, "arguments": text},
            }
        self.calls.append(call)
        slot: Slot = {"call": call_id}
        if extra:
            slot["extra"] = extra
        if made_id:
            slot["made_id"] = True
        self._layout.append(slot)
        return call

    def block(
        self,
        block: Json,
        *,
        item: Json | None = None,
        inside: bool = False,
        is_content: bool = False,
    ) -> None:
        """Add a block that Chat has no place for."""
        slot: Slot = {"block": block}
        if item:
            slot["item"] = item
        if inside:
            slot["inside"] = True
        if is_content:
            slot["is_content"] = True
        self._layout.append(slot)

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
        """Give a span of the content its source."""
        citation = URLCitation(url=url, title=title or "", start_index=start, end_index=end)
        self._annotations.append({"type": "url_citation", "url_citation": citation})

    def message(self) -> ChatMessage:
        """Return the message, with `provider_data` only if Chat's own keys cannot restore it."""
        text, refusal = "".join(self._texts), "".join(self._refusals)
        message: _CitedMessage = {"role": "assistant", "content": text if self._texts else None}
        if refusal:
            message["refusal"] = refusal
        if self.calls:
            message["tool_calls"] = self.calls
        if self._annotations:
            message["annotations"] = self._annotations
        if self.data.get("answer_at", 0) > len(text):  # No answer followed after all.
            del self.data["answer_at"]
        if self.keep_origin or self.data or self._layout != self._implied_layout():
            data: ProviderData = {"layout": self._layout, "checksum": checksum(text)}
            attach(message, self._provider, data | self.data)
        return message

    def _implied_layout(self) -> list[Slot]:
        """A message with no layout is sent as its text and then its calls."""
        layout: list[Slot] = [{"text": self.length}] if self.length else []
        for call in self.calls:
            layout.append({"call": call["id"]})
        return layout


class Thread:
    """Builds a list of messages, giving native model turns the boundaries that Chat needs."""

    def __init__(self, provider: str) -> None:
        self._provider = provider
        self._items: list[ChatMessage | Reply] = []

    def add(self, *messages: ChatMessage) -> None:
        """Add messages that are not the model's."""
        self._items += messages

    def reply(self, *, join: bool = False) -> Reply:
        """Return the reply to write to. With `join`, that is the last message, if it is a reply."""
        last = self._items[-1] if self._items else None
        # Nothing may come between calls and their results, so a reply with calls always goes on.
        if isinstance(last, Reply) and (join or last.calls):
            return last
        reply = Reply(self._provider)
        self._items.append(reply)
        return reply

    def messages(self) -> list[ChatMessage]:
        """Return the messages, which are not validated yet."""
        return [item.message() if isinstance(item, Reply) else item for item in self._items]


def total_of(counts: Iterable[int | None]) -> int | None:
    """Return the sum of the counts that were given, or None if none was."""
    given = [count for count in counts if count is not None]
    return sum(given) if given else None


def usage(
    prompt_counts: Iterable[int | None],
    output_counts: Iterable[int | None],
    *,
    cached: int | None,
    written: int | None = None,
    reasoning: int | None = None,
) -> Usage | None:
    """Return Chat's usage, whose totals include cached and reasoning tokens, if any were given.

    Each list adds up to one total. `cached` and `written` were read from the cache and put in it.
    """
    prompt, output = total_of(prompt_counts), total_of(output_counts)
    if prompt is None and output is None:
        return None
    prompt, output = prompt or 0, output or 0
    used = Usage(prompt_tokens=prompt, completion_tokens=output, total_tokens=prompt + output)
    details: PromptTokensDetails = {}
    if cached is not None:
        details["cached_tokens"] = cached
    if written is not None:
        details["cache_write_tokens"] = written
    if details:
        used["prompt_tokens_details"] = details
    if reasoning is not None:
        used["completion_tokens_details"] = {"reasoning_tokens": reasoning}
    return used


class StopReasons(NamedTuple):
    """What an API's stop reasons mean. One that Chat has no word for is kept as it is."""

    provider: str
    in_chat: Mapping[str, str]
    failed: Container[str] = ()
    """The reply is no answer."""
    paused: Container[str] = ()
    """The server wants to be called again."""

    def choice(self, reply: Reply, reason: str | None, index: int = 0) -> ReadChoice:
        """Return the Chat choice for a reply, with its message validated."""
        has_failed = reason in self.failed
        if has_failed:
            for call in reply.calls:  # The message may be stored without its choice.
                attach(call, self.provider, {"must_not_run": True})
        message = reply_message(reply.message(), index)
        choice: ReadChoice = {"index": index, "message": message, "finish_reason": None}
        if reason is None:
            return choice
        finish = self.in_chat.get(reason, reason)
        if finish == "stop" and reply.calls:
            finish = "tool_calls"
        choice["finish_reason"] = finish
        choice["native_finish_reason"] = reason
        if has_failed:
            attach(choice, self.provider, {"ending": "failed"})
        elif reason in self.paused:
            attach(choice, self.provider, {"ending": "paused"})
        return choice


def completion(
    choices: Iterable[ChatChoice],
    *,
    reply_id: str | None = None,
    model: str | None = None,
    created: int = 0,
    used: Usage | None = None,
    data: ProviderData | None = None,
) -> ReadCompletion:
    """Return a Chat completion."""
    made: ReadCompletion = {
        "id": reply_id or "",
        "object": "chat.completion",
        "created": created,
        "model": model or "",
        "choices": list(choices),
    }
    if used is not None:
        made["usage"] = used
    if data is not None:
        made["provider_data"] = data
    return made


def as_completion(read: Mapping[str, Any]) -> Completion:
    """Complete what a format's `read_reply` gave, which may be just a choice or a message."""
    if "choices" in read:
        return cast(Completion, {**completion([]), **read})
    given = read if "message" in read else {"message": read}
    message = reply_message(copy_json(given["message"]), None)
    choice = {"index": 0, "finish_reason": None, **given, "message": message}
    return cast(Completion, {**completion([]), "choices": [choice]})
