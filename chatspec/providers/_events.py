"""What every format's stream reader shares: native events to Chat chunks."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from chatspec._core.content import call_name, call_text
from chatspec._core.json_data import Json
from chatspec._core.shape import CALL_TEXT_KEY
from chatspec.errors import MessageError, StreamError
from chatspec.providers._raw import at, plain
from chatspec.providers._replies import GAP
from chatspec.stream._accumulator import WHOLE_MESSAGE
from chatspec.types import Completion


@dataclass(slots=True)
class _OpenCall:
    position: int
    id: str
    kind: str
    has_arguments: bool = False


@dataclass(slots=True)
class _Sent:
    """What has been passed on of one choice."""

    characters: int = 0
    owes_gap: bool = False
    calls: dict[Hashable, _OpenCall] = field(default_factory=dict)


class Events:
    """Reads one stream. A format's subclass writes `read` and `response`.

    Text is passed on as it comes. The last chunk has the whole message of the rebuilt response,
    so a stream gives just what `from_response` gives.
    """

    is_whole = True
    """Start it False if the API has a closing event, and set it on that event."""

    def __init__(self) -> None:
        self.is_done = False
        self.head: Json = {"id": "", "object": "chat.completion.chunk", "created": 0, "model": ""}
        self._chunks: list[Json] = []
        self._sent: dict[int, _Sent] = {}
        self._count = 0
        self._has_own_event = False

    def read(self, event: Json) -> bool:
        """Take one event, and `send` what it adds. Return False if it is none of this API's."""
        raise NotImplementedError

    def response(self) -> Json:
        """Return the native response that the events so far add up to."""
        raise NotImplementedError

    def to_data(self, event: Any) -> Json:
        """Return an event as a dict."""
        return plain(event)

    def open(self, title: str, to_completion: Callable[[Json], Completion]) -> None:
        self._title, self._to_completion = title, to_completion

    def feed(self, event: Any) -> list[Json]:
        self._count += 1
        try:
            if self.read(self.to_data(event)):
                self._has_own_event = True
        except Exception as error:
            raise self._malformed(error) from error
        chunks, self._chunks = self._chunks, []
        return chunks

    def end(self) -> list[Json]:
        if self._count and not self._has_own_event:
            raise StreamError(f"These are not the events of {self._title}. Use their API's reader.")
        try:
            if self._count:
                self._send_whole_reply()
        except Exception as error:
            raise self._malformed(error) from error
        if not self.is_whole:
            self.fail({"message": "it ended before its closing event."})
        return self._chunks

    def _malformed(self, error: Exception) -> Exception:
        try:
            with at():  # Only now, so that a sound event pays nothing.
                raise error
        except MessageError as located:
            return StreamError(f"Event {self._count} is malformed: {located}")

    def fail(self, error: Any) -> None:
        """Pass on a server's error, for the accumulator to raise with the partial result."""
        self._chunks.append({**self.head, "choices": [], "error": error or "unknown error"})
        self.is_done = True

    def send(self, delta: Json, index: int = 0, **more: Any) -> None:
        """Pass on a Chat delta for the choice at `index`."""
        if index not in self._sent:
            self._sent[index] = _Sent()
            delta = {"role": "assistant", **delta}
        choice = {"index": index, "delta": delta, "finish_reason": None, **more}
        self._chunks.append({**self.head, "choices": [choice]})

    def send_text(self, text: str, index: int = 0) -> None:
        """Pass on more of the reply's text."""
        if not text:
            return
        if index in self._sent and self._sent[index].owes_gap:
            self._sent[index].owes_gap = False
            text = GAP + text
        self.send({"content": text}, index)
        self._sent[index].characters += len(text)

    def set_apart(self, index: int = 0, *, starts_answer: bool = True) -> None:
        """Put a gap before any more text, as `Reply.set_apart` does."""
        sent = self._sent.get(index)
        if sent is not None and sent.characters:
            sent.owes_gap = True
            if starts_answer:
                self.send({"provider_data": {"answer_at": sent.characters + len(GAP)}}, index)

    def send_reasoning(self, text: str, index: int = 0) -> None:
        """Pass on more of the reply's readable reasoning."""
        if text:
            self.send({"reasoning_content": text}, index)

    def open_call(
        self, key: Hashable, call_id: str, name: str, kind: str = "function", index: int = 0
    ) -> None:
        """Pass on the start of a call, which `send_arguments` then knows by `key`."""
        # Chat numbers calls alone, where the native formats number every block.
        position = len(self._sent[index].calls) if index in self._sent else 0
        body = {"name": name, CALL_TEXT_KEY[kind]: ""}
        call = {"index": position, "id": call_id, "type": kind, kind: body}
        self.send({"tool_calls": [call]}, index)
        calls = self._sent[index].calls
        if key in calls:  # The call that had this key was given up, and keeps its position.
            calls[key, position] = calls.pop(key)
        calls[key] = _OpenCall(position, call_id, kind)

    def send_arguments(self, key: Hashable, text: str, index: int = 0) -> None:
        """Pass on more of a call's arguments."""
        call = self._sent[index].calls.get(key) if index in self._sent else None
        if text and call is not None:
            call.has_arguments = True
            fragment = {"index": call.position, call.kind: {CALL_TEXT_KEY[call.kind]: text}}
            self.send({"tool_calls": [fragment]}, index)

    def _send_whole_reply(self) -> None:
        completion: Any = self._to_completion(self.response())
        self.head.update({key: completion[key] for key in ("id", "created", "model")})
        for choice in completion.pop("choices"):
            index, message = choice.pop("index"), choice.pop("message")
            self._send_what_never_streamed(message, index)
            self.send({}, index, **choice, **{WHOLE_MESSAGE: message})
        self._chunks[-1] = {**completion, **self._chunks[-1]}

    def _send_what_never_streamed(self, message: Json, index: int) -> None:
        sent = self._sent.get(index, _Sent())
        sent.owes_gap = False
        self.send_text((message["content"] or "")[sent.characters :], index)
        opened = {call.id: (key, call) for key, call in sent.calls.items()}
        calls = message.get("tool_calls", ())
        has_unopened = len(calls) > len(sent.calls)
        for position, call in enumerate(calls):
            if call["id"] in opened:
                key, known = opened[call["id"]]
                if not known.has_arguments:
                    self.send_arguments(key, call_text(call), index)
            elif has_unopened:
                self.open_call(("late", position), call["id"], call_name(call), call["type"], index)
                self.send_arguments(("late", position), call_text(call), index)
