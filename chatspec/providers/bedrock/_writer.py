"""Chat data to a Converse request."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any

from chatspec._core.blocks import native_blocks
from chatspec._core.content import call_name, parse_object
from chatspec._core.json_data import Json, decode, encode
from chatspec._core.layout import Piece
from chatspec._core.provider_data import data_of
from chatspec.providers._definitions import Definition, only_allowed
from chatspec.providers._marks import MAX_MARKS, keep_legal, lifetime_asked_for, turns_to_mark
from chatspec.providers._media import media_in
from chatspec.providers._raw import without_nulls
from chatspec.providers._request import Request
from chatspec.providers._walk import EMPTY, Turn
from chatspec.providers.anthropic._tools import strict_output_schema
from chatspec.providers.bedrock._media import BLOCK_OF

_MARK = "_mark"  # On a block, until its cache point has been put after it.
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9()\[\]-]+")


def fits_in_result(part: Json, result: Json) -> bool:
    """Some families take no media but images there."""
    is_own = bool(data_of(result, "bedrock")) or part["type"] == "native"
    return is_own or part["type"] == "image_url"


def write(request: Request) -> Json:
    """Return the REST body."""
    writer = _Writer(request)
    system = [block for turn in request.system for block in writer.blocks(turn)]
    messages = writer.messages()
    config = writer.tool_config()
    is_caching = request.cache is True  # Never by default: some families refuse a cache point.
    has_marks = writer.may_have_marks or is_caching
    contents = [message["content"] for message in messages] if has_marks else []
    if is_caching and messages:
        last, *others = (contents[at] for at in turns_to_mark(messages))
        _add_marks([last, system, *others], [config.get("tools", []), system, *contents])
    _keep_marks_legal([config.get("tools", []), system, *contents])
    if request.parallel_tool_calls is False:
        request.lose("a ban on parallel calls", "parallel_tool_calls")
    body = {"system": system or None, "messages": messages, "toolConfig": config or None}
    schema = strict_output_schema(request)
    if schema is not None and request.response_format is not None:
        named = {
            "name": request.response_format.body.get("name"),
            "schema": encode(schema).decode(),
        }
        text_format = {"type": "json_schema", "structure": {"jsonSchema": without_nulls(named)}}
        body["outputConfig"] = {"textFormat": text_format}
    return without_nulls(body)


class _Writer:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._document_names: dict[str, int] = {}
        self._called: dict[str, None] = {}
        self.may_have_marks = False

    def messages(self) -> list[Json]:
        written: list[Json] = []
        for turn in self._request.turns:
            blocks = self._reply(turn) if turn.role == "assistant" else self._user_blocks(turn)
            if turn.joins_previous:
                written[-1]["content"] += blocks
            else:
                written.append({"role": turn.role, "content": blocks})
            if turn.results:
                results = [block for result in turn.results for block in self._result(result)]
                written.append({"role": "user", "content": results})
        return written

    def _user_blocks(self, turn: Turn) -> list[Json]:
        blocks = self.blocks(turn)
        if blocks and "text" in blocks[0]:
            return blocks
        needs_text = not blocks or any("document" in block for block in blocks)
        if needs_text and not any("text" in block for block in blocks):
            blocks.insert(0, {"text": EMPTY})
        return blocks

    def _reply(self, turn: Turn) -> list[Json]:
        blocks = []
        for piece in self._request.pieces(turn):
            blocks += self._said(piece)
        while blocks and "reasoningContent" in blocks[-1]:  # It was cut off while reasoning.
            blocks.pop()
        if not blocks:
            return [{"text": EMPTY}]
        last = next((block for block in reversed(blocks) if not _is_cache_point(block)), {})
        if "text" in last:  # A last reply is a prefill, which may not end in whitespace.
            last["text"] = str(last["text"]).rstrip()
        return blocks

    def _said(self, piece: Piece) -> list[Json]:
        kind, value, slot = piece
        if kind == "block":
            return self._own_block(value)
        if kind == "call":
            self._called[call_name(value)] = None
            use = {"toolUseId": value["id"], "name": call_name(value)}
            use["input"] = parse_object(value["function"]["arguments"])
            return [{"toolUse": use | slot.get("extra", {})}]
        text = value[value["type"]]
        if "citations" in slot.get("extra", {}):
            content = {"content": [{"text": text}]} if text else {}
            return [{"citationsContent": content | slot["extra"]}]
        return [{"text": text}, *self._cache_points(value)] if text.strip() else []

    def _own_block(self, block: Json) -> list[Json]:
        self.may_have_marks = True
        if _is_unsigned_reasoning(block):
            return []
        match block:
            case {"toolUse": dict(use)}:  # The server's own call.
                was_cut_off = isinstance(use.get("input"), str)
                if was_cut_off or str(use.get("toolUseId")) in self._abandoned:
                    return []
                self._called[str(use.get("name"))] = None
        return [self._named_apart(block)]

    @cached_property
    def _abandoned(self) -> set[str]:
        """The server-run calls that never got a result, and that a user's turn has passed."""
        abandoned: set[str] = set()
        waiting: set[str] = set()
        for turn in self._request.turns:
            if turn.role == "user":
                abandoned |= waiting
                waiting.clear()
            for block in native_blocks(turn.message):
                match block:
                    case {"toolUse": {"toolUseId": str(call_id)}}:
                        waiting.add(call_id)
                    case {"toolResult": {"toolUseId": str(call_id)}}:
                        waiting.discard(call_id)
                        abandoned.discard(call_id)
        return abandoned

    def _result(self, turn: Turn) -> list[Json]:
        blocks, own = self.blocks(turn), self._request.own(turn.message)
        content = [block for block in blocks if "cachePoint" not in block]
        result = {
            "toolUseId": turn.message["tool_call_id"],
            "content": content or [{"text": EMPTY}],
        }
        if data_of(turn.message).get("is_error"):
            result["status"] = "error"
        # A result cannot hold a cache point, so one follows it.
        points = [block for block in blocks if "cachePoint" in block][-1:]
        if "cache_point" in own:
            self.may_have_marks = True
            points = [{"cachePoint": own["cache_point"]}]
        return [{"toolResult": result | own.get("extra", {})}, *points]

    def blocks(self, turn: Turn) -> list[Json]:
        text = turn.message["content"]
        if type(text) is str:
            return [{"text": text}] if text.strip() else []
        self.may_have_marks = True
        blocks = []
        for block in self._request.parts(turn, lambda part: self._marked_block(part, turn.role)):
            points = block.pop(_MARK, [])
            if str(block.get("text", "-")).strip():
                blocks += [self._named_apart(block), *points]
        return blocks

    def _marked_block(self, part: Json, role: str) -> Json | None:
        block = self._block(part, role)
        if block is not None and block.get("document", {}).get("format", "pdf") == "pdf":
            block[_MARK] = self._cache_points(part)  # None may follow another kind of document.
        return block

    def _cache_points(self, holder: Json) -> list[Json]:
        lifetime = lifetime_asked_for(holder)
        if lifetime is None:
            return []
        self.may_have_marks = True
        given = self._request.own(holder).get("cache_point")
        return [{"cachePoint": given or {"type": "default", **lifetime}}]

    def _block(self, part: Json, role: str) -> Json | None:
        own = self._request.own(part)
        if part["type"] == "text":
            is_json = own.get("object") and parse_object(f'{{"value":{part["text"]}}}') is not None
            return {"json": decode(part["text"])} if is_json else {"text": part["text"]}
        media = media_in(part)
        if media is None or role not in ("user", "tool"):
            return None
        media_type = own.get("media_type") or media.media_type
        if media_type not in BLOCK_OF and media.as_text() is not None:
            media_type = "text/plain"
        is_in_s3 = media.url is not None and media.url.startswith("s3://")
        if media_type not in BLOCK_OF or (media.data is None and not is_in_s3):
            return None
        kind, name = BLOCK_OF[media_type]
        source = {"s3Location": {"uri": media.url}} if is_in_s3 else {"bytes": media.data}
        body = {"format": name, "source": source, **own.get("extra", {})}
        if kind == "document":
            given = media.filename or ""
            stem = given if own else _NOT_IN_A_NAME.sub(" ", given)[:190].strip()
            body["name"] = stem or "document"
        return {kind: body}

    def _named_apart(self, block: Json) -> Json:
        """No two documents in a request may have the same name."""
        document = block.get("document")
        if not isinstance(document, dict) or not isinstance(document.get("name"), str):
            return block
        return {**block, "document": {**document, "name": self._distinct_name(document["name"])}}

    def _distinct_name(self, stem: str) -> str:
        name = stem
        while name in self._document_names:
            self._document_names[stem] += 1
            name = f"{stem} ({self._document_names[stem]})"
        self._document_names[name] = 1
        return name

    def tool_config(self) -> Json:
        """Converse cannot turn tools off, and refuses a thread that has calls but no tools."""
        choice = self._request.tool_choice
        mode = choice and choice.mode
        if mode == "none" and not self._called:
            return {}
        offered = only_allowed(self._request.tools, choice)
        tools = [block for tool in offered for block in self._tool(tool)]
        if all("cachePoint" in tool for tool in tools):
            tools = [_stand_in_for(name) for name in self._called]
            return {"tools": tools} if tools else {}
        chosen: Any = {"auto": {"auto": {}}, "required": {"any": {}}}.get(str(mode))
        if choice and choice.mode == "named" and choice.allowed:
            chosen = {"tool": {"name": choice.allowed[0]["name"]}}
        return without_nulls({"tools": tools, "toolChoice": chosen or (choice and choice.native)})

    def _tool(self, tool: Definition) -> list[Json]:
        if tool.kind == "native":
            return [tool.body]
        schema = self._request.schema(tool)
        spec = {
            "name": tool.body["name"],
            "description": tool.body.get("description") or None,
            "inputSchema": {"json": schema},
            "strict": tool.body.get("strict") or None,
        }
        extra = self._request.own(tool.whole).get("extra", {})
        return [{"toolSpec": without_nulls(spec) | extra}, *self._cache_points(tool.whole)]


def _is_unsigned_reasoning(block: Json) -> bool:
    """Claude refuses it, and the families that write it do without."""
    match block:
        case {"reasoningContent": {"reasoningText": dict(thought)}}:
            return not thought.get("signature")
    return False


def _stand_in_for(name: str) -> Json:
    schema = {"json": {"type": "object", "properties": {}}}
    return {"toolSpec": {"name": name, "description": "Not available now.", "inputSchema": schema}}


def _is_cache_point(block: Json) -> bool:
    return isinstance(block.get("cachePoint"), dict)


def _add_marks(wanted: list[list[Json]], everywhere: list[list[Json]]) -> None:
    room = MAX_MARKS - sum(_is_cache_point(block) for blocks in everywhere for block in blocks)
    for blocks in wanted:
        end = len(blocks)
        while end and blocks[end - 1].get("document", {}).get("format", "pdf") != "pdf":
            end -= 1
        if room > 0 and end and not _is_cache_point(blocks[end - 1]):
            blocks.insert(end, {"cachePoint": {"type": "default"}})
            room -= 1


def _keep_marks_legal(lists: list[list[Json]]) -> None:
    marked = [(blocks, block) for blocks in lists for block in blocks if _is_cache_point(block)]
    for blocks, point in marked[: keep_legal([block["cachePoint"] for _, block in marked])]:
        blocks[:] = [block for block in blocks if block is not point]
