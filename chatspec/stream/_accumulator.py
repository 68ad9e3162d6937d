"""Chunks to a completion."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from operator import add
from typing import Any, NamedTuple, cast

from chatspec._core.json_data import Json, copy_json
from chatspec._core.native import (
    REASONING_KEYS,
    REASONING_LIST_KEY,
    extras_of_chunk,
    is_other_apis_event,
    is_reasoning_part,
    reasoning_in,
    reasoning_part,
)
from chatspec._core.replies import reply_message
from chatspec.errors import MessageError, StreamError, UsageError
from chatspec.stream._fragments import (
    Calls,
    checked_index,
    expect,
    fields_of,
    merged,
    merged_details,
)
from chatspec.types import Completion

WHOLE_MESSAGE = "provider_message"
"""The key under which `to_chunks` ends a stream with its finished message, signatures and all."""

_FIRST_WINS = ("id", "created", "model")
_ENVELOPE_KEYS = {*_FIRST_WINS, "object", "usage", "error", "type", "system_fingerprint"}


class CallDelta(NamedTuple):
    """New argument text for the call that was the `position`th to open."""

    position: int
    name: str
    arguments: str


class Delta(NamedTuple):
    """What a chunk adds to the first choice, for display."""

    text: str = ""
    reasoning: str = ""
    refusal: str = ""
    tool_calls: tuple[CallDelta, ...] = ()

    def __bool__(self) -> bool:
        return any(self)


_NOTHING = Delta()
_new = tuple.__new__  # Twice as fast as a named tuple's own constructor.


class _Choice:
    def __init__(self) -> None:
        self.text: list[str] = []
        self.reasoning: dict[str, list[str]] = {}
        self.signature = ""
        self.refusal: list[str] = []
        self.calls = Calls()
        self.others: dict[str, list[Any]] = {}
        self.logprobs: list[Any] = []
        self.fields: Json = {}

    def add(self, choice: Json) -> Delta:
        delta = None
        for key, value in choice.items():
            if not value or key == "index":
                continue
            if key == "delta":
                delta = value
            elif key == "logprobs":
                self.logprobs.append(copy_json(value))
            else:
                self.fields[key] = copy_json(value)
        return _NOTHING if delta is None else self._add_delta(fields_of(delta))

    def _add_delta(self, delta: Json) -> Delta:
        text = reasoning = refusal = ""
        calls = []
        for key, value in delta.items():
            if (not value and value != "") or key == "role":  # An SDK's own "unset" is false too.
                continue
            if key == "content":
                if type(value) is not str:
                    value, thought = self._add_parts(copy_json(expect(value, list, key)))
                    reasoning = reasoning or thought
                self.text.append(text := value)
            elif key == "tool_calls":
                for fragment in value if type(value) is list else expect(value, list, key):
                    call, new = self.calls.add(fields_of(fragment))
                    calls.append(_new(CallDelta, (call.order[1], call.name, new)))
            elif key in REASONING_KEYS and type(value) is str:
                self.reasoning.setdefault(key, []).append(value)
                reasoning = reasoning or value
            elif key == "refusal":
                self.refusal.append(refusal := expect(value, str, key))
            else:
                self.others.setdefault(key, []).append(value := copy_json(value))
                if key == REASONING_LIST_KEY and type(value) is list:
                    reasoning = reasoning or "".join(map(reasoning_in, value))
        return _new(Delta, (text, reasoning, refusal, tuple(calls)))

    def _add_parts(self, parts: list[Any]) -> tuple[str, str]:
        """Some servers switch from strings to lists of parts while they reason."""
        text = thought = ""
        for part in parts:
            kind = expect(part, dict, "content").get("type")
            if kind == "text":
                text += expect(part.get("text"), str, "text")
            elif is_reasoning_part(part):
                thought += reasoning_in(part)
                self.signature = part.get("signature") or self.signature
            else:
                self.others.setdefault("content", []).append([part])
        if thought:
            self.reasoning.setdefault("reasoning_content", []).append(thought)
        return text, thought

    def whole(self, index: int, reply_id: Any) -> Json:
        fields = copy_json(self.fields)
        finish = fields.pop("finish_reason", None)
        snapshot = fields.pop("message", None)  # Some servers put the message here, not in deltas.
        message = fields.pop(WHOLE_MESSAGE, None) or self._message(finish is not None)
        if snapshot and not any(message.values()):
            message = snapshot
        message = reply_message(copy_json(expect(message, dict, "message")), reply_id)
        if self.logprobs:
            fields["logprobs"] = copy_json(merged("logprobs", self.logprobs))
        return {"index": index, "message": message, "finish_reason": finish, **fields}

    def _message(self, finished: bool) -> Json:
        calls = sorted(self.calls.all, key=lambda call: call.order)
        text, refusal = "".join(self.text), "".join(self.refusal)
        others = {key: merged(key, pieces) for key, pieces in self.others.items()}
        if isinstance(others.get(REASONING_LIST_KEY), list):
            others[REASONING_LIST_KEY] = merged_details(others[REASONING_LIST_KEY])
        content: Any = text or ("" if self.text and not (calls or refusal) else None)
        reasoning = {key: "".join(pieces) for key, pieces in self.reasoning.items()}
        if "content" in others or self.signature:
            content = [{"type": "text", "text": text}] if text else []
            content += others.pop("content", [])
        if self.signature:  # It vouches for the part, which must therefore go back as one.
            content.insert(
                0, reasoning_part(reasoning.pop("reasoning_content", ""), self.signature)
            )
        return {
            "content": content,
            "refusal": refusal,
            **reasoning,
            "tool_calls": [call.whole(finished) for call in calls],
            **others,
        }


class StreamAccumulator:
    """Adds up Chat chunks, as dicts or SDK objects, in time linear in their size.

    >>> accumulator = StreamAccumulator()
    >>> accumulator.feed({"choices": [{"delta": {"content": "Hi"}}]}).text
    'Hi'
    """

    def __init__(self) -> None:
        self._choices: dict[int, _Choice] = {}
        self._fields: Json = {}
        self._settled = {"choices", "object", "obfuscation"}
        self._count = 0
        self._has_choices = False
        self._foreign_keys: list[str] = []

    def feed(self, chunk: Any) -> Delta:
        """Take one chunk and return what is new. A server's error raises `StreamError`."""
        self._count += 1
        new = _NOTHING
        try:
            data = fields_of(chunk)
            if "choices" in data:
                self._has_choices = True
            else:
                data = self._unwrapped(data)
            for key, value in data.items():
                if value and key not in self._settled and value != self._fields.get(key):
                    self._set_field(key, value)
            error = self._fields.get("error") or (data.get("object") == "error" and copy_json(data))
            choices = data.get("choices")
            if type(choices) is not list:
                choices = expect(choices or [], list, "choices")
            for choice in choices:
                choice = fields_of(choice)
                index = choice.get("index") or 0
                if type(index) is not int or index not in self._choices:
                    self._choices[checked_index(index)] = _Choice()
                added = self._choices[index].add(choice)
                if index == 0:
                    new = added if new is _NOTHING else Delta(*map(add, new, added))
                if "usage" in choice and choice["usage"] and not data.get("usage"):
                    self._set_field("usage", choice["usage"])
                error = error or choice.get("error")
                if not error and choice.get("finish_reason") == "error":
                    error = "it gave no reason."
        except MessageError as problem:
            raise _failure(self, f"Chunk {self._count} is malformed: {problem}") from None
        if error:
            error = self._fields.pop("error", error)
            detail = error.get("message") or error if isinstance(error, dict) else error
            raise _failure(self, f"The stream failed: {detail}", error)
        return new

    def _unwrapped(self, data: Json) -> Json:
        """Look at a chunk with no choices. Some SDKs wrap each chunk in an event."""
        inner = data.get("data")
        if isinstance(inner, dict) or hasattr(inner, "model_dump"):
            data = fields_of(inner)
        if is_other_apis_event(data):
            raise MessageError("it is no Chat chunk. Pass the stream through to_chunks.")
        if "choices" in data:
            self._has_choices = True
        elif not self._foreign_keys and not data.keys() <= _ENVELOPE_KEYS:
            self._foreign_keys = list(data)
        return data

    def _set_field(self, key: str, value: Any) -> None:
        if key == "type" and value == "ping":
            return
        value = self._fields[key] = copy_json(value)
        if key in _FIRST_WINS:
            self._settled.add(key)
        self._fields |= extras_of_chunk(key, value)

    def completion(self) -> Completion:
        """Return the completion so far. `finish_reason` is None until a server gives one."""
        if self._foreign_keys and not self._has_choices:
            keys = ", ".join(map(str, self._foreign_keys[:8]))
            raise StreamError(f"These are not Chat chunks: they have {keys}, and no choices.")
        result = {"id": "", "object": "chat.completion", "created": 0, "model": ""}
        try:
            result.update(copy_json(self._fields))
            choices = sorted((self._choices or {0: _Choice()}).items())
            result["choices"] = [choice.whole(index, result["id"]) for index, choice in choices]
        except MessageError as problem:
            raise StreamError(f"The chunks do not add up to a message: {problem}") from None
        return cast(Completion, result)


def _failure(accumulator: StreamAccumulator, message: str, report: object = None) -> StreamError:
    """Return an error that carries the completion so far, if the chunks add up to one."""
    try:
        return StreamError(message, accumulator.completion(), report)
    except StreamError:
        return StreamError(message, None, report)


@contextmanager
def reading(accumulator: StreamAccumulator) -> Iterator[None]:
    """Turn a failure of the source, such as a lost connection, into a `StreamError`."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        if isinstance(error, StreamError) and error.partial:
            raise
        report = getattr(error, "error", None) or getattr(error, "body", None)
        raise _failure(accumulator, f"The stream failed: {error}", report) from error


def accumulate(chunks: Iterable[Any]) -> Completion:
    """Read a stream to its end and return the completion, or raise `StreamError`."""
    if isinstance(chunks, (str, bytes)) or not isinstance(chunks, Iterable):
        way_out = "For event-stream text use iter_sse; for an async one, AssistantMessageStream."
        raise UsageError(f"accumulate takes an iterable of chunks. {way_out}")
    accumulator = StreamAccumulator()
    with reading(accumulator):
        for chunk in chunks:
            accumulator.feed(chunk)
    return accumulator.completion()
