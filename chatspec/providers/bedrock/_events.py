"""Converse's stream events. Text and reasoning have no start event."""

from __future__ import annotations

import base64
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from chatspec._core.content import parse_object
from chatspec._core.json_data import Json
from chatspec.providers._events import Events
from chatspec.providers._raw import other_keys, without_nulls
from chatspec.providers.bedrock._reader import is_server_run
from chatspec.providers.bedrock._sdk import with_base64
from chatspec.stream._fields import checked_index


@dataclass
class _Block:
    start: Json = field(default_factory=dict)
    deltas: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    is_closed: bool = False

    def whole(self) -> Json | None:
        deltas = self.deltas
        if "toolUse" in self.start:
            text = "".join(piece["input"] for piece in deltas["toolUse"])
            parsed = {} if self.is_closed and not text else parse_object(text)
            # Input that was cut off stays text, so that it is never run.
            return {
                "toolUse": {**self.start["toolUse"], "input": text if parsed is None else parsed}
            }
        if "toolResult" in self.start:
            content = [block for piece in deltas["toolResult"] for block in piece]
            return {"toolResult": {**self.start["toolResult"], "content": content}}
        if "image" in self.start:
            data = _joined_base64([piece["source"]["bytes"] for piece in deltas["image"]])
            return {"image": {**self.start["image"], "source": {"bytes": data}}}
        if deltas["reasoningContent"]:
            return {"reasoningContent": _reasoning(deltas["reasoningContent"])}
        text = "".join(deltas["text"])
        if deltas["citation"]:
            cited = {"content": [{"text": text}]} if text else {}
            return {"citationsContent": {**cited, "citations": deltas["citation"]}}
        return {"text": text} if text else None


def _reasoning(pieces: list[Json]) -> Json:
    if redacted := [piece["redactedContent"] for piece in pieces if "redactedContent" in piece]:
        return {"redactedContent": _joined_base64(redacted)}
    text, signature = ("".join(one.get(key, "") for one in pieces) for key in ("text", "signature"))
    return {"reasoningText": without_nulls({"text": text, "signature": signature or None})}


def _joined_base64(pieces: list[str]) -> str:
    return base64.b64encode(b"".join(map(base64.b64decode, pieces))).decode()


class BedrockEvents(Events):
    is_whole = False

    def __init__(self) -> None:
        super().__init__()
        self._response: Json = {}
        self._blocks: dict[int, _Block] = defaultdict(_Block)

    def to_data(self, event: Any) -> Json:
        return with_base64(event)

    def read(self, event: Json) -> bool:
        kind = next(iter(event), "")
        if kind.startswith("contentBlock"):
            self._read_block_event(kind, event[kind])
        elif kind in ("messageStop", "metadata"):
            self._response |= other_keys(event[kind], "p")  # That one is padding.
            self.is_whole = self.is_whole or kind == "messageStop"
        elif kind.endswith("Exception"):
            self.fail({"type": kind, **event[kind]})
        else:
            return kind == "messageStart"
        return True

    def _read_block_event(self, kind: str, body: Json) -> None:
        index = checked_index(body["contentBlockIndex"])
        block = self._blocks[index]
        if kind == "contentBlockStop":
            block.is_closed = True
        elif kind == "contentBlockStart":
            block.start = body["start"]
            use = block.start.get("toolUse")
            if use and is_server_run(use):
                self.set_apart()
            elif use:
                self.open_call(index, use["toolUseId"], use["name"])
        else:
            delta = body["delta"]
            for key, piece in delta.items():
                block.deltas[key].append(piece)
            self.send_text(delta.get("text", ""))
            self.send_reasoning(delta.get("reasoningContent", {}).get("text", ""))
            self.send_arguments(index, delta.get("toolUse", {}).get("input", ""))

    def response(self) -> Json:
        blocks = (self._blocks[index].whole() for index in sorted(self._blocks))
        message = {"role": "assistant", "content": [block for block in blocks if block]}
        return {**self._response, "output": {"message": message}}
