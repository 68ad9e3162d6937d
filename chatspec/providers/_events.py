"""What every format's stream reader shares: native events to Chat chunks.

A stream is read for two ends at once. Its text, reasoning and calls are passed on as they come, for
display. And its events are added up to the native response, which is then read like any other.

- The last chunk of each choice holds that whole message, and the accumulator prefers it to the
  deltas. So a stream gives just what `from_response` gives, signatures and all.
- The deltas still add up to the message's text and calls: whatever never streamed is sent before
  that chunk. A gap, the blank line between texts that the reply kept apart, is put where `Reply`
  puts it.
- A stream that fails or is cut off ends with an error chunk, so it never passes for a whole reply.
- No chunk shares a container with an event.

`Events` is public. Its underscored members are hidden from other people's subclasses, and are for
`EventParser` and Chat's own reader.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import cast

from chatspec._core.chat import ChatCompletion, ChatMessage
from chatspec._core.content import call_name, call_text, calls_of, text_of
from chatspec._core.json_data import Json
from chatspec._core.shape import CALL_TEXT_KEY
from chatspec.errors import MessageError, StreamError
from chatspec.providers._raw import at, plain
from chatspec.providers._replies import GAP
from chatspec.stream._accumulator import WHOLE_MESSAGE
from chatspec.types import Completion


@dataclass(slots=True)
class _SentCall:
    position: int
    id: str
    kind: str
    has_arguments: bool = False


@dataclass(slots=True)
class _Sent:
    """What has been passed on of one choice."""

    has_role: bool = False
    characters: int = 0
    owes_gap: bool = False
    calls: list[_SentCall] = field(default_factory=list)
    call_by_key: dict[Hashable, _SentCall] = field(default_factory=dict)


class Events:
    """Reads one stream. A format's subclass writes `read` and `response`.

    The other methods are for `read` to call. Their `index` is the choice's, if there are several.
    """

    is_whole = True
    """The reply was not cut off. If the API has a closing event, it is False until that comes."""

    _title = ""  # What errors call the API, if not what its format is called.

    def __init__(self) -> None:
        self.head: Json = {"id": "", "object": "chat.completion.chunk", "created": 0, "model": ""}
        """The keys of every chunk. Set its `id` and `model` once they are known."""
        self._outbox: list[Json] = []
        self._sent: dict[int, _Sent] = defaultdict(_Sent)
        self._has_failed = False

    def read(self, event: Json) -> bool:
        """Take one event, and `send` what it adds. Return False if it is none of this API's."""
        raise NotImplementedError

    def response(self) -> Json:
        """Return the native response that the events so far add up to."""
        raise NotImplementedError

    def to_data(self, event: object) -> Json:
        """Return an event as the dict that `read` gets. By default it is a copy, to keep."""
        return plain(event)

    def fail(self, error: object) -> None:
        """Pass on a server's error, for the accumulator to raise with the partial result."""
        self._outbox.append({**self.head, "choices": [], "error": error or "unknown error"})
        self._has_failed = True

    def send(self, delta: Mapping[str, object], index: int = 0) -> None:
        """Pass on a Chat delta."""
        sent = self._sent[index]
        if not sent.has_role:
            sent.has_role = True
            delta = {"role": "assistant", **delta}
        chunk = self.head.copy()
        chunk["choices"] = [{"index": index, "delta": delta, "finish_reason": None}]
        self._outbox.append(chunk)

    def send_text(self, text: str, index: int = 0) -> None:
        """Pass on more of the reply's text."""
        if not text:
            return
        sent = self._sent[index]
        if sent.owes_gap:
            sent.owes_gap = False
            text = GAP + text
        sent.characters += len(text)
        self.send({"content": text}, index)

    def set_apart(self, index: int = 0, *, starts_answer: bool = True) -> None:
        """Put a gap before any more text. With `starts_answer`, all so far was commentary."""
        sent = self._sent[index]
        if not sent.characters:
            return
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
        sent = self._sent[index]
        # Chat numbers calls alone, where the native formats number every block.
        call = _SentCall(len(sent.calls), call_id, kind)
        sent.calls.append(call)
        sent.call_by_key[key] = call
        body = {"name": name, CALL_TEXT_KEY[kind]: ""}
        opening = {"index": call.position, "id": call_id, "type": kind, kind: body}
        self.send({"tool_calls": [opening]}, index)

    def send_arguments(self, key: Hashable, text: str, index: int = 0) -> None:
        """Pass on more of a call's arguments, if a call was opened under `key`."""
        call = self._sent[index].call_by_key.get(key)
        if call is not None:
            self._send_arguments(call, text, index)

    def _send_arguments(self, call: _SentCall, text: str, index: int) -> None:
        if text:
            call.has_arguments = True
            fragment = {"index": call.position, call.kind: {CALL_TEXT_KEY[call.kind]: text}}
            self.send({"tool_calls": [fragment]}, index)

    def _send_whole_reply(self, to_completion: Callable[[object], Completion]) -> None:
        completion = cast(ChatCompletion, to_completion(self.response()))
        self.head.update(
            id=completion["id"], created=completion["created"], model=completion["model"]
        )
        for choice in completion["choices"]:
            index, message = choice["index"], choice["message"]
            self._send_what_never_streamed(message, index)
            self.send({}, index)  # An empty chunk, to be filled with the finished choice.
            [ending] = self._outbox[-1]["choices"]
            ending.update(choice)
            ending[WHOLE_MESSAGE] = ending.pop("message")
        self._outbox[-1] = {**completion, **self._outbox[-1]}  # The usage goes on the last chunk.

    def _send_what_never_streamed(self, message: ChatMessage, index: int) -> None:
        sent = self._sent[index]
        sent.owes_gap = False  # The message's own text has its gaps.
        self.send_text(text_of(message)[sent.characters :], index)

        sent_by_id = {call.id: call for call in sent.calls}
        # The message may have given a call a new id, as it does if two share one. So an id that was
        # never sent means a call that was never sent only if some are missing.
        has_unopened = len(calls_of(message)) > len(sent.calls)
        for call in calls_of(message):
            opened = sent_by_id.get(call["id"])
            if opened is None and has_unopened:
                self.open_call(call["id"], call["id"], call_name(call), call["type"], index)
                opened = sent.calls[-1]
            if opened is not None and not opened.has_arguments:
                self._send_arguments(opened, call_text(call), index)


class EventParser:
    """Feeds a stream to its `Events`, and gives the chunks that those send."""

    def __init__(
        self, events: Events, title: str, to_completion: Callable[[object], Completion]
    ) -> None:
        self.is_done = False
        self._events = events
        self._title = events._title or title
        self._to_completion = to_completion
        self._count = 0
        self._has_own_event = False

    def feed(self, items: Iterable[object]) -> Iterator[Json]:
        """Yield the chunks for each event, until one reports an error."""
        events, outbox = self._events, self._events._outbox
        for event in items:
            self._count += 1
            try:
                if events.read(events.to_data(event)):
                    self._has_own_event = True
            except Exception as error:
                raise self._malformed(error) from error
            for chunk in outbox:  # noqa: UP028  It is faster than `yield from` on one chunk.
                yield chunk
            outbox.clear()
            if events._has_failed:
                self.is_done = True
                return

    def end(self) -> list[Json]:
        """Return the chunks that finish the reply."""
        events = self._events
        if self._count and not self._has_own_event:
            raise StreamError(f"These are not the events of {self._title}. Use their API's reader.")
        if self._count:
            try:
                events._send_whole_reply(self._to_completion)
            except Exception as error:
                raise self._malformed(error) from error
        if not events.is_whole:
            events.fail({"message": "it ended before its closing event."})
        return events._outbox

    def _malformed(self, error: Exception) -> StreamError:
        """Return the error for bad data. One that bad data cannot cause is raised as it is."""
        try:
            with at():  # It words the fault. Around every event, it would slow the sound ones.
                raise error
        except MessageError as located:
            return StreamError(f"Event {self._count} is malformed: {located}")
