"""Anthropic's stream events. Each block has a start, deltas and a stop, under its index."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from chatspec._core.content import parse_object
from chatspec._core.json_data import Json
from chatspec.providers._events import Events
from chatspec.providers._raw import other_keys, plain, without_nulls
from chatspec.providers.anthropic._blocks import SERVER_CALLS
from chatspec.stream._fields import checked_index, fields_of

_KEPT_EVENTS = ("message_start", "content_block_start", "message_delta", "error")


class _Block:
    """One block of content, so far."""

    def __init__(self, start: Json) -> None:
        self.kind: str = start["type"]
        self.fields = start
        self.pieces: dict[str, list[str]] = defaultdict(list)

    def update(self, delta: Mapping[str, object]) -> None:
        """Take a delta that is not shown. Strings grow, but a signature and the rest replace."""
        for key, value in other_keys(delta, "type").items():
            if isinstance(value, str) and key != "signature":
                self.pieces[key].append(value)
            else:
                self.fields[key] = value

    def whole(self, may_be_cut_off: bool) -> Mapping[str, object]:
        """Return the block. Input that was cut off stays text, so that it is never run."""
        block = self.fields.copy()
        texts = {key: "".join(pieces) for key, pieces in self.pieces.items()}
        input_text = texts.pop("partial_json", "")
        if input_text:
            parsed = parse_object(input_text)
            block["input"] = input_text if parsed is None else parsed
        elif may_be_cut_off and self.kind == "tool_use" and not block.get("input"):
            block["input"] = ""  # Its start said `{}`, which would pass for no arguments.
        for key, text in texts.items():
            block[key] = (block.get(key) or "") + text
        return block


class AnthropicEvents(Events):
    """Adds the events up to a message."""

    is_whole = False

    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._blocks: dict[int, _Block] = {}

    def to_data(self, event: object) -> Json:
        """Copy only the events that are kept. The others are read in place."""
        fields = fields_of(event)
        return plain(event) if fields.get("type") in _KEPT_EVENTS else fields

    def read(self, event: Json) -> bool:
        kind = event.get("type")
        if kind == "content_block_delta":
            self._read_delta(event["index"], fields_of(event["delta"]))
        elif kind == "content_block_start":
            self._start_block(checked_index(event["index"]), event["content_block"])
        elif kind == "content_block_stop":
            if event.get("incomplete"):  # The server has given the block up.
                self._blocks.pop(checked_index(event["index"]), None)
        elif kind == "message_start":
            self._start_message(event["message"])
        elif kind == "message_delta":
            self._update_message(event)
        elif kind == "message_stop":
            self.is_whole = True
        elif kind == "error":
            self.fail(event.get("error"))
        else:
            return kind == "ping"
        return True

    def _start_message(self, message: Json) -> None:
        if message.get("id") != self._message.get("id"):  # The first, or a gateway starts over.
            self._blocks = {}
            self.is_whole = False
        self._message = message
        self.head |= without_nulls({"id": message.get("id"), "model": message.get("model")})
        for index, block in enumerate(message.get("content") or ()):
            self._start_block(index, block)

    def _update_message(self, event: Json) -> None:
        """Its counts are running totals, and one that it leaves out has not changed."""
        counts = (self._message.get("usage") or {}) | without_nulls(event.get("usage") or {})
        self._message |= without_nulls(event["delta"])
        self._message |= other_keys(event, "type", "delta")
        self._message["usage"] = counts

    def _start_block(self, index: int, start: Json) -> None:
        block = self._blocks[index] = _Block(start)
        if block.kind == "tool_use":
            self.open_call(index, start["id"], start["name"])
        elif block.kind == "text":
            self.send_text(start["text"])
        elif block.kind in SERVER_CALLS:
            self.set_apart()

    def _read_delta(self, index: int, delta: Json) -> None:
        """Other keys of a known delta, such as `estimated_tokens`, are no part of its block."""
        kind = delta["type"]
        block = self._blocks[index]  # Its index was checked when it started.
        if kind == "text_delta":
            text = delta["text"] or ""
            block.pieces["text"].append(text)
            if block.kind == "text":
                self.send_text(text)
        elif kind == "input_json_delta":
            text = delta["partial_json"] or ""
            block.pieces["partial_json"].append(text)
            if block.kind == "tool_use":
                self.send_arguments(index, text)
        elif kind == "thinking_delta":
            text = delta["thinking"] or ""
            block.pieces["thinking"].append(text)
            self.send_reasoning(text)
        elif kind == "citations_delta":
            block.fields["citations"] = block.fields.get("citations") or []
            block.fields["citations"].append(plain(delta["citation"]))
        else:
            block.update(delta)

    def response(self) -> Json:
        is_cut_off = self._message.get("stop_reason") in (None, "max_tokens")
        last = max(self._blocks, default=None)
        content = [
            self._blocks[index].whole(may_be_cut_off=is_cut_off and index == last)
            for index in sorted(self._blocks)
        ]
        return {**self._message, "content": content}
