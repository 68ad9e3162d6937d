"""Converse's stream events. Each has one key, its kind. Text and reasoning have no start event."""

from __future__ import annotations

import base64
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from typing_extensions import TypedDict

from chatspec._core.content import parse_object
from chatspec._core.json_data import Json
from chatspec.providers._events import Events
from chatspec.providers._raw import other_keys
from chatspec.providers.bedrock._reader import is_server_run
from chatspec.providers.bedrock._sdk import with_base64
from chatspec.stream._fields import checked_index


class _ReasoningDelta(TypedDict, total=False):
    text: str
    signature: str
    redactedContent: str


class _Delta(TypedDict, total=False):
    """The keys of a delta that are shown as they come."""

    text: str
    reasoningContent: _ReasoningDelta
    toolUse: dict[str, str]


class _BlockEvent(TypedDict, total=False):
    contentBlockIndex: int
    start: Json
    delta: _Delta


class _Block:
    """One block of content, so far."""

    def __init__(self) -> None:
        self.start: Json = {}
        self.deltas: dict[str, list[Any]] = defaultdict(list)
        self.is_closed = False

    def whole(self) -> Mapping[str, object] | None:
        """Return the block, unless there is nothing in it."""
        start, deltas = self.start, self.deltas
        if "toolUse" in start:
            return {"toolUse": {**start["toolUse"], "input": self._input()}}
        if "toolResult" in start:
            content = [block for piece in deltas["toolResult"] for block in piece]
            return {"toolResult": {**start["toolResult"], "content": content}}
        if "image" in start:
            data = _joined_base64(piece["source"]["bytes"] for piece in deltas["image"])
            return {"image": {**start["image"], "source": {"bytes": data}}}
        if deltas["reasoningContent"]:
            return {"reasoningContent": _joined_reasoning(deltas["reasoningContent"])}
        text = "".join(deltas["text"])
        if deltas["citation"]:
            cited = {"content": [{"text": text}]} if text else {}
            return {"citationsContent": {**cited, "citations": deltas["citation"]}}
        return {"text": text} if text else None

    def _input(self) -> object:
        """Input that was cut off stays text, so that it is never run."""
        text = "".join(piece.get("input", "") for piece in self.deltas["toolUse"])
        if self.is_closed and not text:
            return {}
        parsed = parse_object(text)
        return text if parsed is None else parsed


def _joined_reasoning(pieces: list[_ReasoningDelta]) -> Mapping[str, object]:
    redacted = [piece["redactedContent"] for piece in pieces if "redactedContent" in piece]
    if redacted:
        return {"redactedContent": _joined_base64(redacted)}
    reasoning = {"text": "".join(piece.get("text", "") for piece in pieces)}
    signature = "".join(piece.get("signature", "") for piece in pieces)
    if signature:
        reasoning["signature"] = signature
    return {"reasoningText": reasoning}


def _joined_base64(pieces: Iterable[str]) -> str:
    return base64.b64encode(b"".join(map(base64.b64decode, pieces))).decode()


class BedrockEvents(Events):
    """Adds the events up to a response."""

    is_whole = False

    def __init__(self) -> None:
        super().__init__()
        self._response: Json = {}
        self._blocks: dict[int, _Block] = defaultdict(_Block)

    def to_data(self, event: object) -> Json:
        """A delta is read in place, and `_read_delta` copies what it must."""
        if type(event) is dict and event.keys() == {"contentBlockDelta"}:
            return event
        return with_base64(event)

    def read(self, event: Json) -> bool:
        kind = next(iter(event), "")
        if kind.startswith("contentBlock"):
            self._read_block_event(kind, event[kind])
        elif kind in ("messageStop", "metadata"):
            self._response |= other_keys(event[kind], "p")  # That one is padding.
            if kind == "messageStop":
                self.is_whole = True
        elif kind.endswith("Exception"):
            self.fail({"type": kind, **event[kind]})
        else:
            return kind == "messageStart"
        return True

    def _read_block_event(self, kind: str, body: _BlockEvent) -> None:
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
            self._read_delta(index, body["delta"])

    def _read_delta(self, index: int, delta: _Delta) -> None:
        for key, piece in delta.items():
            if type(piece) is not str:  # Copy it, and encode any bytes that boto3 put in it.
                piece = with_base64({key: piece})[key]
            self._blocks[index].deltas[key].append(piece)
        if "text" in delta:
            self.send_text(delta["text"])
        if "reasoningContent" in delta:
            self.send_reasoning(delta["reasoningContent"].get("text", ""))
        if "toolUse" in delta:
            self.send_arguments(index, delta["toolUse"].get("input", ""))

    def response(self) -> Json:
        blocks = (self._blocks[index].whole() for index in sorted(self._blocks))
        message = {"role": "assistant", "content": [block for block in blocks if block]}
        return {**self._response, "output": {"message": message}}
