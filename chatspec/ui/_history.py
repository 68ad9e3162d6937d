"""A stored thread as a page's messages.

All the replies to a question make one assistant message, with a step for each. A result is no
message there: it ends its call's part. A call that can no longer start is shown as failed, until a
late result says otherwise.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, cast

from chatspec._core.chat import ChatCall, ChatMessage
from chatspec._core.content import call_name, calls_of, parts_of, reasoning_of, refusal_of, text_of
from chatspec._core.ids import call_key
from chatspec.providers._media import media_in
from chatspec.state import State
from chatspec.state._calls import Pause, Pauses, closes_calls, paired_by_id
from chatspec.state._entries import REPLIES, RESULT, USER, meta_of
from chatspec.state._log import Tail
from chatspec.state._state import thread_of
from chatspec.state._store import Entry
from chatspec.ui._calls import TOOL_FAILED, input_of, output_of
from chatspec.ui._wire import FilePart, ToolPart, UIMessage, UIPart


def to_messages(state: State) -> list[dict[str, Any]]:
    """Return a thread as the page shows it, under its record ids.

    System messages, corrections, summaries and messages from other states are left out.
    """
    tail = Tail(thread_of(state).log)
    entries = [entry for entry in tail.entries if entry.message is not None]
    history = _History(Pauses(tail.entries))
    for entry, message in zip(entries, tail.messages(entries), strict=True):
        history.add(entry, message)
    return cast("list[dict[str, Any]]", history.messages)  # As web frameworks take it.


class _History:
    def __init__(self, pauses: Pauses) -> None:
        self.messages: list[UIMessage] = []
        self._pauses = pauses
        self._tool_parts: dict[str, ToolPart] = {}  # By their calls' keys.
        self._unanswered: dict[str, ChatCall] = {}  # The last reply's, by key.

    def add(self, entry: Entry, message: ChatMessage) -> None:
        if closes_calls(entry):
            for key in self._unanswered:
                _fail(self._tool_parts[key])
            self._unanswered = {}
        if entry.kind == USER:
            parts = list(_content_parts(message))
            self.messages.append({"id": entry.id, "role": "user", "parts": parts})
        elif entry.kind in REPLIES:
            if not self.messages or self.messages[-1]["role"] != "assistant":
                self.messages.append({"id": entry.id, "role": "assistant", "parts": []})
            self.messages[-1]["parts"] += self._step(entry, message)
        elif entry.kind == RESULT:
            self._add_result(entry, message)

    def _step(self, entry: Entry, reply: ChatMessage) -> Iterator[UIPart]:
        reasoning, refusal = reasoning_of(reply), refusal_of(reply)
        yield {"type": "step-start"}
        if reasoning:
            yield {"type": "reasoning", "text": reasoning}
        yield from _content_parts(reply)
        if refusal:
            yield {"type": "text", "text": refusal}
        for index, call in enumerate(calls_of(reply)):
            key = call_key(entry.id, index)
            self._unanswered[key] = call
            self._tool_parts[key] = _tool_part(key, call, self._pauses.get(key))
            yield self._tool_parts[key]

    def _add_result(self, entry: Entry, result: ChatMessage) -> None:
        key = entry.call or paired_by_id(result, self._unanswered)
        if key is None or key not in self._tool_parts:
            return
        self._unanswered.pop(key, None)
        part, meta = self._tool_parts[key], meta_of(entry)
        if meta.get("is_denied"):
            _deny(part)
        elif meta.get("is_error"):
            _fail(part)
        else:
            _succeed(part, output_of(text_of(result)))


def _tool_part(key: str, call: ChatCall, pause: Pause | None) -> ToolPart:
    part: ToolPart = {
        "type": f"tool-{call_name(call)}",
        "toolCallId": key,
        "input": input_of(call),
        "state": "input-available",
    }
    if pause is None:
        return part
    part["input"] = pause.describe(call, key).arguments  # A hook may have changed them.
    if pause.is_approved:
        part["state"], part["approval"] = "approval-responded", {"id": key, "approved": True}
    elif pause.waits_for == "approval":
        part["state"], part["approval"] = "approval-requested", {"id": key}
    return part


def _succeed(part: ToolPart, output: object) -> None:
    _prepare_to_end(part)
    part["state"], part["output"] = "output-available", output


def _fail(part: ToolPart) -> None:
    _prepare_to_end(part)
    part["state"], part["errorText"] = "output-error", TOOL_FAILED


def _deny(part: ToolPart) -> None:
    _prepare_to_end(part)
    part["state"], part["approval"] = "output-denied", {"id": part["toolCallId"], "approved": False}


def _prepare_to_end(part: ToolPart) -> None:
    part.pop("errorText", None)  # It was shown as failed before its late result.
    if part["state"] == "approval-requested":
        del part["approval"]  # The client refuses an ended call that still asks.


def _content_parts(message: ChatMessage) -> Iterator[UIPart]:
    for part in parts_of(message):
        if part["type"] == "text":
            if part["text"]:
                yield {"type": "text", "text": part["text"]}
            continue
        media = media_in(part)
        url = media.as_url() if media else None
        if media is None or not url:
            continue
        unknown_type = "image/*" if part["type"] == "image_url" else "application/octet-stream"
        file: FilePart = {"type": "file", "mediaType": media.media_type or unknown_type, "url": url}
        if media.filename:
            file["filename"] = media.filename
        yield file
