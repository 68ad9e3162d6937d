"""Anthropic's stream events."""

from __future__ import annotations

from typing import Any

from chatspec._core.content import parse_object
from chatspec._core.json_data import Json
from chatspec.providers._events import Events
from chatspec.providers._raw import other_keys, plain, without_nulls
from chatspec.providers.anthropic._blocks import SERVER_CALLS
from chatspec.stream._fields import checked_index, fields_of


class AnthropicEvents(Events):
    is_whole = False

    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[int, dict[str, list[str]]] = {}

    def to_data(self, event: Any) -> Json:
        """Deltas that only bring text are read in place, which is far cheaper than a dump."""
        fields = fields_of(event)
        if fields.get("type") == "content_block_delta":
            delta = fields_of(fields["delta"])
            if "citation" not in delta:
                return {**fields, "delta": delta}
        return plain(event)

    def read(self, event: Json) -> bool:
        kind = event.get("type")
        if kind == "content_block_delta":
            self._read_delta(checked_index(event["index"]), event["delta"])
        elif kind == "content_block_start":
            self._start_block(checked_index(event["index"]), event["content_block"])
        elif kind == "content_block_stop":
            if event.get("incomplete"):
                self._blocks.pop(checked_index(event["index"]), None)
        elif kind == "message_start":
            self._start_message(event["message"])
        elif kind == "message_delta":
            counts = (self._message.get("usage") or {}) | without_nulls(event.get("usage") or {})
            self._message |= (
                without_nulls(event["delta"])
                | other_keys(event, "type", "delta")
                | {"usage": counts}
            )
        elif kind == "message_stop":
            self.is_whole = True
        elif kind == "error":
            self.fail(event.get("error"))
        else:
            return kind == "ping"
        return True

    def _start_message(self, message: Json) -> None:
        if message.get("id") != self._message.get("id"):  # A gateway has started over.
            self._blocks, self.is_whole = {}, False
        self._message = message
        self.head.update(without_nulls({key: message.get(key) for key in ("id", "model")}))
        for index, block in enumerate(message.get("content") or ()):
            self._start_block(index, block)

    def _start_block(self, index: int, block: Json) -> None:
        self._blocks[index], self._pieces[index] = block, {}
        if block["type"] == "tool_use":
            self.open_call(index, block["id"], block["name"])
        elif block["type"] == "text":
            self.send_text(block["text"])
        elif block["type"] in SERVER_CALLS:
            self.set_apart()

    def _read_delta(self, index: int, delta: Json) -> None:
        kind, block = delta["type"], self._blocks[index]
        if kind == "citations_delta":
            block["citations"] = block.get("citations") or []
            block["citations"].append(delta["citation"])
            return
        # Blocks that we have never seen stream like the others: strings grow, the rest is replaced.
        for key, value in delta.items():
            if value is None or key == "type":
                continue
            if isinstance(value, str) and key != "signature":
                self._pieces[index].setdefault(key, []).append(value)
            else:
                block[key] = value
        if kind == "text_delta" and block["type"] == "text":
            self.send_text(delta["text"])
        elif kind == "thinking_delta":
            self.send_reasoning(delta["thinking"])
        elif kind == "input_json_delta" and block["type"] == "tool_use":
            self.send_arguments(index, delta["partial_json"])

    def response(self) -> Json:
        blocks = [self._whole_block(index) for index in sorted(self._blocks)]
        is_finished = self._message.get("stop_reason") not in (None, "max_tokens")
        if blocks and blocks[-1]["type"] == "tool_use" and not is_finished:
            has_input = any(self._pieces[max(self._blocks)].get("partial_json", ()))
            if not has_input and not blocks[-1].get("input"):
                blocks[-1]["input"] = ""  # It was cut off before its input began.
        return {**self._message, "content": blocks}

    def _whole_block(self, index: int) -> Json:
        block = self._blocks[index]
        for key, pieces in self._pieces[index].items():
            text = "".join(pieces)
            if key != "partial_json":
                block[key] = (block.get(key) or "") + text
            elif text:  # Input that was cut off stays text, so that it is never run.
                parsed = parse_object(text)
                block["input"] = text if parsed is None else parsed
        return block
