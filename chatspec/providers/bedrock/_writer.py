"""Chat data to a Converse request.

What is written must suit every model family: no blank text and no empty content, some text beside
a document, and no two documents of one name. A cache mark is a block of its own here, a *point*.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import cast

from chatspec._core.chat import ChatMessage, ChatPart
from chatspec._core.json_data import Json, decode_at
from chatspec._core.layout import CallPiece, PartPiece
from chatspec._core.provider_data import ProviderData, data_of
from chatspec.errors import MessageError
from chatspec.providers._media import Media, media_in
from chatspec.providers._request import Request
from chatspec.providers._walk import EMPTY, Turn
from chatspec.providers._writing import abandoned_calls, arguments_of, with_extra, words_of
from chatspec.providers.bedrock._marks import (
    add_points,
    is_point,
    keep_points_legal,
    may_precede_a_point,
    point_asked_for,
)
from chatspec.providers.bedrock._media import BLOCK_OF
from chatspec.providers.bedrock._tools import output_config, tool_config
from chatspec.providers.bedrock._wire import (
    Block,
    Body,
    CitedText,
    MediaBlock,
    Message,
    Source,
    ToolResult,
    ToolUse,
)

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9()\[\]-]+")
_MAX_NAME_STEM = 190  # A name may have 200 characters, and a number may have to follow.


class _MarkedBlock(Block, total=False):
    """A block with the cache point to put after it. `Request.parts` gives one block to a part."""

    point_after: Block


def fits_in_result(part: ChatPart, result: ChatMessage) -> bool:
    """Some families take no media but images there."""
    is_own = bool(data_of(result, "bedrock")) or part["type"] == "native"
    return is_own or part["type"] == "image_url"


def write(request: Request) -> Body:
    """Return the REST body."""
    writer = _Writer(request)
    system = [block for turn in request.system for block in writer.blocks(turn)]
    messages = writer.messages()
    config = tool_config(request, writer.called_names)
    tools = config.get("tools", [])
    is_caching = request.cache is True  # Never by default: some families refuse a cache point.
    if is_caching:
        add_points(tools, system, messages)
    keep_points_legal(tools, system, messages)
    if request.parallel_tool_calls is False:
        request.lose("a ban on parallel calls", "parallel_tool_calls")

    body: Body = {"system": system} if system else {}
    body["messages"] = messages
    if config:
        body["toolConfig"] = config
    output = output_config(request)
    if output:
        body["outputConfig"] = output
    return body


class _Writer:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._uses_of_name: dict[str, int] = {}
        self.called_names: dict[str, None] = {}
        """The tools that the thread has called, as an ordered set."""

    def messages(self) -> list[Message]:
        written: list[Message] = []
        for turn in self._request.turns:
            blocks = self._reply(turn) if turn.role == "assistant" else self._user_blocks(turn)
            if turn.joins_previous:
                written[-1]["content"] += blocks
            else:
                written.append({"role": turn.role, "content": blocks})
            if turn.results:
                results: list[Block] = []
                for result in turn.results:
                    results += self._result(result)
                written.append({"role": "user", "content": results})
        return written

    def _user_blocks(self, turn: Turn) -> list[Block]:
        """Return a user's content, with stand-in text if it is empty or a document has none."""
        blocks = self.blocks(turn)
        for block in blocks:
            if "text" in block:
                return blocks
        if not blocks or any("document" in block for block in blocks):
            blocks.insert(0, {"text": EMPTY})
        return blocks

    def _reply(self, turn: Turn) -> list[Block]:
        blocks: list[Block] = []
        for piece in self._request.pieces(turn):
            if piece.kind == "part":
                blocks += self._said(piece)
            elif piece.kind == "call":
                blocks.append(self._call(piece))
            else:
                blocks += self._stored(cast(Block, piece.value))
        while blocks and "reasoningContent" in blocks[-1]:  # It was cut off while reasoning.
            blocks.pop()
        _trim_end(blocks)
        return blocks or [{"text": EMPTY}]

    def _said(self, piece: PartPiece) -> list[Block]:
        text, extra = words_of(piece.value), piece.slot.get("extra")
        if extra and "citations" in extra:
            cited: CitedText = {"content": [{"text": text}]} if text else {}
            return [{"citationsContent": with_extra(cited, extra)}]
        if not text or text.isspace():
            return []
        point = point_asked_for(piece.value, self._request)
        return [{"text": text}, point] if point else [{"text": text}]

    def _call(self, piece: CallPiece) -> Block:
        call = piece.value
        name = call["function"]["name"]
        self.called_names[name] = None
        use: ToolUse = {"toolUseId": call["id"], "name": name, "input": arguments_of(call)}
        return {"toolUse": with_extra(use, piece.slot.get("extra"))}

    def _stored(self, block: Block) -> list[Block]:
        """Return one of a reply's own blocks, unless it would be refused."""
        if _is_unsigned_reasoning(block):
            return []
        server_call: object = block.get("toolUse")
        if isinstance(server_call, dict):
            was_cut_off = isinstance(server_call.get("input"), str)
            if was_cut_off or str(server_call.get("toolUseId")) in self._abandoned_ids:
                return []
            self.called_names[str(server_call.get("name"))] = None
        return [self._named_apart(block)]

    @cached_property
    def _abandoned_ids(self) -> set[str]:
        calls_in, results_in = partial(_ids_of, "toolUse"), partial(_ids_of, "toolResult")
        return abandoned_calls(self._request.turns, calls_in, results_in)

    def _result(self, turn: Turn) -> list[Block]:
        """Return a result. It cannot hold a cache point, so its last one follows it."""
        message = turn.message
        content: list[Block] = []
        point: Block | None = None
        for block in self.blocks(turn):
            if "cachePoint" in block:
                point = block
            else:
                content.append(block)
        result: ToolResult = {
            "toolUseId": message["tool_call_id"],
            "content": content or [{"text": EMPTY}],
        }
        if "provider_data" in message:
            if data_of(message).get("is_error"):
                result["status"] = "error"
            own = self._request.own(message)
            result = with_extra(result, own.get("extra"))
            if "cache_point" in own:
                point = {"cachePoint": own["cache_point"]}
        return [{"toolResult": result}, point] if point else [{"toolResult": result}]

    def blocks(self, turn: Turn) -> list[Block]:
        """Return the content of any turn but a reply, less its blank text."""
        content = turn.message["content"]
        if isinstance(content, str):
            return [{"text": content}] if content and not content.isspace() else []
        takes_media = turn.role in ("user", "tool")
        blocks: list[Block] = []
        for block in self._request.parts(turn, partial(self._marked_block, takes_media)):
            point = block.pop("point_after", None)
            if "text" in block and not str(block["text"]).strip():
                continue
            blocks.append(self._named_apart(block))
            if point:
                blocks.append(point)
        return blocks

    def _marked_block(self, takes_media: bool, part: ChatPart) -> _MarkedBlock | None:
        own = self._request.own(part)
        if part["type"] == "text":
            block: _MarkedBlock | None = _text_block(part["text"], own)
        else:
            media = media_in(part)
            block = _media_block(media, own) if media and takes_media else None
        if block is None:
            return None
        point = point_asked_for(part, self._request)
        if point and may_precede_a_point(block):
            block["point_after"] = point
        return block

    def _named_apart(self, block: Block) -> Block:
        """Return any block, but a document under a name that no earlier one has."""
        document = block.get("document")
        if not isinstance(document, dict) or not isinstance(document.get("name"), str):
            return block
        return {**block, "document": {**document, "name": self._distinct_name(document["name"])}}

    def _distinct_name(self, stem: str) -> str:
        name = stem
        while name in self._uses_of_name:
            self._uses_of_name[stem] += 1
            name = f"{stem} ({self._uses_of_name[stem]})"
        self._uses_of_name[name] = 1
        return name


def _text_block(text: str, own: ProviderData) -> _MarkedBlock:
    """Text that came as a `json` block goes back as one, unless an edit has left it no JSON."""
    if own.get("object"):
        with suppress(MessageError):
            return {"json": decode_at(text)}
    return {"text": text}


def _media_block(media: Media, own: ProviderData) -> _MarkedBlock | None:
    media_type = own.get("media_type") or media.media_type
    if media_type not in BLOCK_OF and media.as_text() is not None:
        media_type = "text/plain"
    source = _source(media)
    if media_type not in BLOCK_OF or source is None:
        return None
    kind, format_name = BLOCK_OF[media_type]
    body = with_extra(MediaBlock(format=format_name, source=source), own.get("extra"))
    if kind == "document":
        name = media.filename or ""
        if not own:
            name = _NOT_IN_A_NAME.sub(" ", name)[:_MAX_NAME_STEM].strip()
        body["name"] = name or "document"
    return cast(_MarkedBlock, {kind: body})


def _source(media: Media) -> Source | None:
    if media.url is not None and media.url.startswith("s3://"):
        return {"s3Location": {"uri": media.url}}
    if media.data is not None:
        return {"bytes": media.data}
    return None


def _ids_of(kind: str, blocks: list[Json]) -> set[str]:
    bodies = [block.get(kind) for block in blocks]
    return {str(body.get("toolUseId")) for body in bodies if isinstance(body, dict)}


def _is_unsigned_reasoning(block: Mapping[str, object]) -> bool:
    """Claude refuses it, and the families that write it do without."""
    match block:
        case {"reasoningContent": {"reasoningText": dict(thought)}}:
            return not thought.get("signature")
    return False


def _trim_end(reply: list[Block]) -> None:
    """A last reply is a prefill, which may not end in whitespace. Any reply may be the last."""
    for block in reversed(reply):
        if "text" in block:
            block["text"] = str(block["text"]).rstrip()
            return
        if not is_point(block):
            return
