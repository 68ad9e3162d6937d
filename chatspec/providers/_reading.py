"""What every provider's reader shares: native data to Chat messages and completions."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from datetime import datetime
from keyword import iskeyword
from typing import Any, NamedTuple, cast

from pydantic_core import to_jsonable_python

from chatspec._core.json_data import Json, NoJSONForm, copy_json, describe, dump_sdk, encode
from chatspec._core.layout import checksum
from chatspec._core.media import AUDIO_FORMATS, data_url
from chatspec._core.packing import pack
from chatspec._core.provider_data import ProviderData, Slot, attach
from chatspec._core.replies import reply_message
from chatspec._core.shape import CALL_TEXT_KEY
from chatspec.errors import ChatSpecError, LocatedError, MessageError
from chatspec.types import Completion

GAP = "\n\n"
"""Keeps apart the texts of a reply that its provider shows apart."""


class at:  # Reads as `with at("messages", 3):`.
    """Gives a place to any fault in the data that is read within."""

    def __init__(self, *steps: str | int) -> None:
        self._steps = steps

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, LocatedError):
            error.under(*self._steps)
        elif isinstance(error, KeyError):
            raise MessageError(f"the key {error} is missing.", *self._steps) from error
        elif isinstance(error, _BAD_VALUES) and not isinstance(error, ChatSpecError):
            raise MessageError(f"a value has the wrong type ({error}).", *self._steps) from error


_NEVER_NULL = ("status", "created_by", "caller", "async_", "text", "citations")
_BAD_VALUES = (TypeError, AttributeError, IndexError, ValueError, OverflowError)


def plain(value: Any) -> Json:
    """Return a dict or an SDK object as JSON data that the caller owns."""
    try:
        data = (
            dump_sdk(value, keep_nulls=True) if hasattr(value, "model_dump") else copy_json(value)
        )
    except NoJSONForm as error:
        if not isinstance(error.value, datetime):  # As an SDK's model_dump() leaves them.
            raise
        data = copy_json(to_jsonable_python(value))
    if not isinstance(data, dict):
        raise MessageError(f"expected an object; got {describe(data)}.")
    return data


def listed(holder: Json, key: str) -> list[Any]:
    """Return a list that must be there."""
    value = holder.get(key)
    if not isinstance(value, list):
        reason = f"expected a list; got {describe(value)}."
        error = holder.get("error")
        raise MessageError(f"{reason} The server said: {error}" if error else reason, key)
    return value


def rest(native: Json, *taken: str) -> Json:
    """Return the keys of a native object that have no other place."""
    return {key: value for key, value in native.items() if key not in taken and value is not None}


def undumped(block: Json) -> Json:
    """Undo what an SDK's `model_dump()` adds to a block, which its own API would refuse."""
    cleaned = {}
    for key, value in block.items():
        if value is not None or key not in _NEVER_NULL:
            is_escaped = key.endswith("_") and iskeyword(key[:-1])  # As `async_` and `from_` are.
            cleaned[key[:-1] if is_escaped else key] = value
    if isinstance(cleaned.get("tools"), list):
        cleaned["tools"] = [
            undumped(one) if isinstance(one, dict) else one for one in block["tools"]
        ]
    return cleaned


def native(provider: str, block: Json) -> Json:
    """Wrap a part, tool or choice that only one provider understands."""
    return {"type": "native", "provider_data": {"provider": provider, "block": block}}


def simplest(parts: list[Json]) -> str | list[Json]:
    """Write content that is one bare text as a string."""
    if len(parts) == 1 and parts[0].keys() == {"type", "text"} and parts[0]["type"] == "text":
        return cast(str, parts[0]["text"])
    return parts or ""


def inline_part(media_type: str, data: str, filename: str | None = None) -> Json:
    """Return the Chat part for base64 data of any type."""
    if media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": data_url(media_type, data)}}
    if media_type in AUDIO_FORMATS:
        audio = {"data": data, "format": AUDIO_FORMATS[media_type]}
        return {"type": "input_audio", "input_audio": audio}
    return {
        "type": "file",
        "file": rest({"file_data": data_url(media_type, data), "filename": filename}),
    }


def function_tool(provider: str, source: Json, schema: Any, *taken: str) -> Json:
    """Return a native function tool in Chat's form."""
    body = {key: source.get(key) for key in ("name", "description", "strict")}
    function = rest({**body, "parameters": schema})
    extra = rest(source, "name", "description", "strict", *taken)
    return attach(
        {"type": "function", "function": function}, provider, {"extra": extra, "own": True}
    )


def named_choice(name: str, kind: str = "function") -> Json:
    """Return the Chat choice that forces one tool."""
    return {"type": kind, kind: {"name": name}}


def schema_format(provider: str, body: Json) -> Json:
    """Return a native output schema as Chat's `response_format`."""
    wrapped = {"type": "json_schema", "json_schema": {"name": "response", **body}}
    return attach(wrapped, provider, {"own": True})


def keywords(messages: Any, **others: Any) -> dict[str, Any]:
    """Return the result of `from_request`."""
    given = {key: value for key, value in others.items() if value is not None and value != []}
    return {"messages": pack(messages), **given}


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
        "prompt_tokens_details": rest({"cached_tokens": cached, "cache_write_tokens": written}),
        "completion_tokens_details": rest({"reasoning_tokens": reasoning}),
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
            **rest({"native_finish_reason": reason}),
        }
        if reason in self.failed:
            attach(choice, self.provider, {"ending": "failed"})
        elif reason in self.paused:
            attach(choice, self.provider, {"ending": "paused"})
        return choice


def completion(choices: Iterable[Json], reply_id: Any, model: Any, **others: Any) -> Json:
    """Return a Chat completion."""
    head = {"id": reply_id or "", "object": "chat.completion", "created": 0, "model": model or ""}
    return head | rest(others) | {"choices": list(choices)}


def as_completion(read: Mapping[str, Any]) -> Completion:
    """Complete what a format's `read_reply` gave, which may be just a choice or a message."""
    if "choices" in read:
        return cast(Completion, {**completion((), None, None), **read})
    choice = read if "message" in read else {"message": read}
    message = reply_message(copy_json(choice["message"]), None)
    whole = {"index": 0, "finish_reason": None, **choice, "message": message}
    return cast(Completion, completion([whole], None, None))
