"""A stored thread as a page's messages."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from chatspec._core.content import call_name, parts_of, reasoning_of, refusal_of, text_of
from chatspec._core.ids import call_key
from chatspec._core.json_data import Json
from chatspec.providers._media import media_in
from chatspec.state import State
from chatspec.state._calls import closes_calls
from chatspec.state._entries import REPLIES, RESULT, USER, meta_of
from chatspec.state._log import Tail
from chatspec.state._pauses import Pauses
from chatspec.state._state import thread_of
from chatspec.state._store import Entry
from chatspec.ui._calls import TOOL_FAILED, input_of, output_of


def to_messages(state: State) -> list[dict[str, Any]]:
    """Return a thread as the page shows it, under its record ids.

    System messages, corrections, summaries and messages from other states are left out.
    """
    tail = Tail(thread_of(state).log)
    entries = [entry for entry in tail.entries if entry.message is not None]
    history = _History(Pauses(tail.entries))
    for entry, message in zip(entries, tail.messages(entries), strict=True):
        history.add(entry, message)
    return history.messages


class _History:
    def __init__(self, pauses: Pauses) -> None:
        self.messages: list[Json] = []
        self._pauses = pauses
        self._calls: dict[str, Json] = {}  # Each call's part, by its key.
        self._unanswered: dict[str, str] = {}  # The last reply's: their own ids, by key.

    def add(self, entry: Entry, message: Json) -> None:
        if closes_calls(entry):
            for key in self._unanswered:
                self._end_call(key, {"state": "output-error", "errorText": TOOL_FAILED})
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

    def _step(self, entry: Entry, reply: Json) -> Iterator[Json]:
        yield {"type": "step-start"}
        if reasoning := reasoning_of(reply):
            yield {"type": "reasoning", "text": reasoning}
        yield from _content_parts(reply)
        if refusal := refusal_of(reply):
            yield {"type": "text", "text": refusal}
        for index, call in enumerate(reply.get("tool_calls") or ()):
            key = call_key(entry.id, index)
            self._calls[key], self._unanswered[key] = self._call_part(key, call), call["id"]
            yield self._calls[key]

    def _call_part(self, key: str, call: Json) -> Json:
        part = {"type": f"tool-{call_name(call)}", "toolCallId": key, "input": input_of(call)}
        part["state"] = "input-available"
        if pause := self._pauses.get(key):
            part["input"] = pause.describe(call, key).arguments
            if pause.is_approved:
                part |= {"state": "approval-responded", "approval": {"id": key, "approved": True}}
            elif pause.waits_for == "approval":
                part |= {"state": "approval-requested", "approval": {"id": key}}
        return part

    def _add_result(self, entry: Entry, result: Json) -> None:
        same_id = (key for key, own in self._unanswered.items() if own == result["tool_call_id"])
        key, meta = entry.call or next(same_id, ""), meta_of(entry)
        if key not in self._calls:
            return
        self._unanswered.pop(key, None)
        if meta.get("is_denied"):
            denial = {"id": key, "approved": False}
            self._end_call(key, {"state": "output-denied", "approval": denial})
        elif meta.get("is_error"):
            self._end_call(key, {"state": "output-error", "errorText": TOOL_FAILED})
        else:
            self._end_call(key, {"state": "output-available", "output": output_of(text_of(result))})

    def _end_call(self, key: str, ending: Json) -> None:
        part = self._calls[key]
        part.pop("errorText", None)
        if (
            part["state"] == "approval-requested"
        ):  # The client refuses an ended call that still asks.
            del part["approval"]
        part |= ending


def _content_parts(message: Json) -> Iterator[Json]:
    for part in parts_of(message):
        if part["type"] == "text":
            if part["text"]:
                yield {"type": "text", "text": part["text"]}
        elif (media := media_in(part)) and (url := media.as_url()):
            named = {"filename": media.filename} if media.filename else {}
            unknown = "image/*" if part["type"] == "image_url" else "application/octet-stream"
            yield {"type": "file", "mediaType": media.media_type or unknown, "url": url, **named}
