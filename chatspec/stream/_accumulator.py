"""Chunks to a completion.

A chunk has three levels, and each has its own rule:

- Of a key beside `choices`, the last value wins, but the first `id`, `created` and `model` do.
- Of a key of a choice, the last value wins, but `logprobs` add up.
- A key of a delta adds to the message. Its pieces are kept in a list, and joined only when the
  completion is asked for, so a stream takes linear time.

At every level an empty value says nothing, since servers and SDKs fill unused keys with them. The
exception is a delta's empty string, which shows that the key is in use. Nothing that is kept or
returned is shared with a chunk or with an earlier completion.

A server may report an error at any of several places in a chunk. It is raised only once the rest of
that chunk has been added, so that the partial completion lacks nothing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, cast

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
from chatspec.stream._calls import CallDelta, Calls
from chatspec.stream._fields import checked_index, expect, fields_of
from chatspec.stream._fragments import merged, merged_details
from chatspec.types import Completion

WHOLE_MESSAGE = "provider_message"
"""The key under which `to_chunks` ends a stream with its finished message, signatures and all."""

_FIRST_WINS = ("id", "created", "model")
_NEVER_KEPT = ("choices", "object", "obfuscation")
_KEYS_WITHOUT_CHOICES = {*_FIRST_WINS, "object", "usage", "error", "type", "system_fingerprint"}
"""What a real chunk may have if it has no `choices`. Any other key suggests another API."""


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


def _sum_of(first: Delta, second: Delta) -> Delta:
    return Delta(
        first.text + second.text,
        first.reasoning + second.reasoning,
        first.refusal + second.refusal,
        first.tool_calls + second.tool_calls,
    )


class _Choice:
    """One reply, so far."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._reasoning: dict[str, list[str]] = defaultdict(list)
        self._signature = ""
        self._other_parts: list[object] = []
        self._calls = Calls()
        self._unknown_keys: dict[str, list[object]] = defaultdict(list)
        self._logprobs: list[object] = []
        self._fields: dict[str, object] = {}

    def set_field(self, key: str, value: object) -> None:
        """Take a key that stands beside a delta."""
        if key == "logprobs":
            self._logprobs.append(copy_json(value))
        else:
            self._fields[key] = copy_json(value)

    def add_delta(self, delta: Mapping[str, object]) -> Delta:
        """Take a delta, and return what it adds."""
        text = reasoning = refusal = ""
        calls: tuple[CallDelta, ...] = ()
        for key, value in delta.items():
            if value is None:
                continue
            if key == "content" and type(value) is str:
                text = value
                self._text.append(text)
            elif key == "role" or (not value and value != ""):  # An SDK's "unset" is false too.
                continue
            elif key == "tool_calls":
                calls = self._calls.add(expect(value, list, key))
            elif key in REASONING_KEYS and type(value) is str:
                self._reasoning[key].append(value)
                reasoning = reasoning or value  # Some servers send it under two keys.
            elif key == "content":
                added = self._add_parts(copy_json(expect(value, list, key)))
                text = added.text
                reasoning = reasoning or added.reasoning
            elif key == "refusal":
                refusal = expect(value, str, key)
                self._refusal.append(refusal)
            else:
                piece = copy_json(value)
                self._unknown_keys[key].append(piece)
                if key == REASONING_LIST_KEY and type(piece) is list and not reasoning:
                    reasoning = "".join(map(reasoning_in, piece))
        return _new(Delta, (text, reasoning, refusal, calls))

    def _add_parts(self, parts: list[object]) -> Delta:
        """Some servers switch from strings to lists of parts while they reason."""
        text = reasoning = ""
        for given in parts:
            part = expect(given, dict, "content")
            if part.get("type") == "text":
                text += expect(part.get("text"), str, "text")
            elif is_reasoning_part(part):
                reasoning += reasoning_in(part)
                self._signature = part.get("signature") or self._signature
            else:
                self._other_parts.append(part)
        self._text.append(text)
        if reasoning:
            self._reasoning["reasoning_content"].append(reasoning)
        return Delta(text, reasoning)

    def whole(self, index: int, reply_id: object) -> dict[str, object]:
        """Return the choice as a completion has it."""
        fields = copy_json(self._fields)
        finish_reason = fields.pop("finish_reason", None)
        message = fields.pop(WHOLE_MESSAGE, None)
        if not message:
            message = copy_json(self._message(is_finished=finish_reason is not None))
        message = expect(message, dict, "message")
        snapshot = fields.pop("message", None)  # Some servers put the message here, not in deltas.
        if snapshot and not any(message.values()):
            message = expect(snapshot, dict, "message")
        message = reply_message(message, reply_id)
        if self._logprobs:
            fields["logprobs"] = copy_json(merged("logprobs", self._logprobs))
        return {"index": index, "message": message, "finish_reason": finish_reason, **fields}

    def _message(self, is_finished: bool) -> dict[str, object]:
        text, refusal = "".join(self._text), "".join(self._refusal)
        reasoning = {key: "".join(pieces) for key, pieces in self._reasoning.items()}
        calls = self._calls.whole(is_finished)
        unknown = {key: merged(key, pieces) for key, pieces in self._unknown_keys.items()}
        details = unknown.get(REASONING_LIST_KEY)
        if isinstance(details, list):
            unknown[REASONING_LIST_KEY] = merged_details(details)

        content: str | list[object] | None = text
        if self._signature or self._other_parts:
            content = []
            if self._signature:  # It vouches for the part, which must therefore go back as one.
                signed = reasoning.pop("reasoning_content", "")
                content.append(reasoning_part(signed, self._signature))
            if text:
                content.append({"type": "text", "text": text})
            content += self._other_parts
        elif not text and (calls or refusal or not self._text):
            content = None  # As in the same reply when it is not streamed.
        return {"content": content, "refusal": refusal, **reasoning, "tool_calls": calls, **unknown}


class StreamAccumulator:
    """Adds up Chat chunks, as dicts or SDK objects, in time linear in their size.

    >>> accumulator = StreamAccumulator()
    >>> accumulator.feed({"choices": [{"delta": {"content": "Hi"}}]}).text
    'Hi'
    """

    def __init__(self) -> None:
        self._choices: dict[int, _Choice] = {}
        self._fields: dict[str, object] = {}
        self._ignored_keys = set(_NEVER_KEPT)  # Those of `_FIRST_WINS` join once they are set.
        self._report: object = None  # A server's error, until the chunk that has it is added.
        self._count = 0
        # To tell another API's stream, which has keys of its own and never has choices:
        self._has_choices = False
        self._foreign_keys: list[str] = []

    def feed(self, chunk: object) -> Delta:
        """Take one chunk and return what is new. A server's error raises `StreamError`."""
        self._count += 1
        new = _NOTHING
        try:
            data = fields_of(chunk)
            if "choices" in data:
                self._has_choices = True
            else:
                data = self._unwrapped(data)
            for key in data:
                if key not in self._ignored_keys:
                    value = data[key]
                    if value and value != self._fields.get(key):
                        self._set_field(key, value)
            if data.get("object") == "error":
                self._report = self._report or copy_json(data)

            choices = data.get("choices")
            if type(choices) is not list:
                choices = expect(choices or [], list, "choices")
            for choice in choices:
                added = self._add_choice(fields_of(choice), data)
                new = added if new is _NOTHING else _sum_of(new, added)
        except MessageError as problem:
            self._report = None
            raise failure(self, f"Chunk {self._count} is malformed: {problem}") from None
        if self._report:
            raise self._servers_failure()
        return new

    def _add_choice(self, given: Mapping[str, object], chunk: Mapping[str, object]) -> Delta:
        index = given.get("index") or 0
        if type(index) is not int or index not in self._choices:
            index = checked_index(index)
            self._choices[index] = _Choice()
        choice = self._choices[index]
        for key in given:  # Nearly every chunk has no other key with a value, and so pays nothing.
            if key != "delta" and key != "index" and given[key]:
                choice.set_field(key, given[key])
                self._lift_from_choice(given, chunk)
        delta = given.get("delta")
        if not delta:
            return _NOTHING
        added = choice.add_delta(fields_of(delta))
        return added if index == 0 else _NOTHING

    def _unwrapped(self, data: Json) -> Json:
        """Return the chunk in data that has no choices, and note any sign of another API."""
        inner = data.get("data")  # Some SDKs wrap each chunk in an event.
        if isinstance(inner, dict) or hasattr(inner, "model_dump"):
            data = fields_of(inner)
        if is_other_apis_event(data):
            raise MessageError("it is no Chat chunk. Pass the stream through to_chunks.")
        if "choices" in data:
            self._has_choices = True
        elif not self._foreign_keys and not _KEYS_WITHOUT_CHOICES.issuperset(data):
            self._foreign_keys = list(data)
        return data

    def _set_field(self, key: str, value: object) -> None:
        if key == "type" and value == "ping":
            return
        if key in _FIRST_WINS:
            self._ignored_keys.add(key)
        self._fields[key] = copy_json(value)
        self._fields |= extras_of_chunk(key, self._fields[key])
        if "error" in self._fields:
            self._report = self._fields.pop("error")

    def _lift_from_choice(self, choice: Mapping[str, object], chunk: Mapping[str, object]) -> None:
        """Take the usage or the error that some servers put inside a choice."""
        if choice.get("usage") and not chunk.get("usage"):
            self._set_field("usage", choice["usage"])
        self._report = self._report or choice.get("error")
        if not self._report and choice.get("finish_reason") == "error":
            self._report = "it gave no reason."

    def _servers_failure(self) -> StreamError:
        report, self._report = self._report, None
        detail = report.get("message") if isinstance(report, dict) else None
        return failure(self, f"The stream failed: {detail or report}", report)

    def completion(self) -> Completion:
        """Return the completion so far. `finish_reason` is None until a server gives one."""
        if self._foreign_keys and not self._has_choices:
            keys = ", ".join(map(str, self._foreign_keys[:8]))
            raise StreamError(f"These are not Chat chunks: they have {keys}, and no choices.")
        result = {"id": "", "object": "chat.completion", "created": 0, "model": ""}
        choices = self._choices or {0: _Choice()}
        try:
            result.update(copy_json(self._fields))
            reply_id = result["id"]
            result["choices"] = [choices[index].whole(index, reply_id) for index in sorted(choices)]
        except MessageError as problem:
            raise StreamError(f"The chunks do not add up to a message: {problem}") from None
        return cast(Completion, result)


def failure(accumulator: StreamAccumulator, message: str, report: object = None) -> StreamError:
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
        if isinstance(error, StreamError) and error.partial:  # The accumulator's own.
            raise
        # What the server said is the `error` of one of ours, and the `body` of an SDK's.
        report = getattr(error, "error", None) or getattr(error, "body", None)
        raise failure(accumulator, f"The stream failed: {error}", report) from error


def accumulate(chunks: Iterable[object]) -> Completion:
    """Read a stream to its end and return the completion, or raise `StreamError`."""
    if isinstance(chunks, (str, bytes)) or not isinstance(chunks, Iterable):
        way_out = "For event-stream text use iter_sse; for an async one, AssistantMessageStream."
        raise UsageError(f"accumulate takes an iterable of chunks. {way_out}")
    accumulator = StreamAccumulator()
    with reading(accumulator):
        for chunk in chunks:
            accumulator.feed(chunk)
    return accumulator.completion()
