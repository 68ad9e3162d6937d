"""Chat data to an Anthropic request."""

from __future__ import annotations

from functools import cached_property
from itertools import takewhile

from chatspec._core.blocks import native_blocks
from chatspec._core.content import parse_object
from chatspec._core.json_data import Json
from chatspec._core.layout import Piece, is_edited
from chatspec._core.native import needs_its_prefix
from chatspec._core.provider_data import ProviderData, data_of
from chatspec.providers._marks import lifetime_asked_for
from chatspec.providers._media import Media, media_in
from chatspec.providers._raw import without_nulls
from chatspec.providers._request import Request
from chatspec.providers._walk import EMPTY, Turn
from chatspec.providers.anthropic._blocks import (
    SERVER_CALLS,
    answered_ids,
    calling_code_id,
    is_blank_text,
    trim_end,
    with_a_sound_end,
)
from chatspec.providers.anthropic._marks import settle_marks
from chatspec.providers.anthropic._prefix import Freshness
from chatspec.providers.anthropic._tools import strict_output_schema, write_choice, write_tools

_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_NO_ERROR_TEXT = "The call failed, and gave no reason."


def write(request: Request) -> Json:
    """Return a request body."""
    tools = write_tools(request)
    writer = _Writer(request, tools)
    turns = writer.turns()
    if tools or writer.has_marks or request.cache:
        settle_marks(tools, writer.system, turns, request.cache, turns_have_marks=writer.has_marks)
    schema = strict_output_schema(request)
    body = {
        "system": writer.system_prompt(),
        "messages": turns,
        "tools": tools or None,
        "tool_choice": write_choice(request),
        "output_config": schema and {"format": {"type": "json_schema", "schema": schema}},
        "container": writer.container,
    }
    return without_nulls(body)


class _Writer:
    def __init__(self, request: Request, tools: list[Json]) -> None:
        self._request = request
        self.has_marks = False
        self.container: str | None = None
        """Where code that is still waiting for a result runs."""
        self.system = [block for turn in request.system for block in self._blocks(turn)]
        self._tools = tools
        self._abandoned: set[str] | None = None

    @cached_property
    def _freshness(self) -> Freshness:
        return Freshness(self.system, self._tools, self._request.thread)

    def system_prompt(self) -> str | list[Json] | None:
        given = [turn.message["content"] for turn in self._request.system]
        is_one_string = len(self.system) == 1 and given[0] == self.system[0].get("text")
        is_one_string = is_one_string and "cache_control" not in self.system[0]
        return given[0] if is_one_string else self.system or None

    def turns(self) -> list[Json]:
        written: list[Json] = []
        for turn in self._request.turns:
            role = turn.role
            if role == "assistant":
                self._add_reply(turn, written)
            elif role == "user":
                self.container = None
                blocks = self._blocks(turn) or [{"type": "text", "text": EMPTY}]
                if turn.joins_previous:
                    written[-1]["content"] += blocks
                else:
                    written.append({"role": role, "content": blocks})
            else:
                blocks, extra = self._blocks(turn), self._request.own(turn.message).get("extra", {})
                if blocks or extra:
                    written.append(
                        {"role": "system", **without_nulls({"content": blocks or None}), **extra}
                    )
        if written and written[-1]["role"] == "assistant":
            trim_end(written[-1]["content"])
        return written

    def _add_reply(self, turn: Turn, written: list[Json]) -> None:
        self.container = None
        own = self._request.own(turn.message) if "provider_data" in turn.message else None
        if own:
            blocks = self._own_reply(turn, own, written)
        else:
            blocks = list(filter(None, map(self._said, self._request.pieces(turn))))
            trim_end(blocks)  # Wherever it stands, so that a new turn changes nothing.
        if blocks:
            written.append({"role": "assistant", "content": blocks})
        if turn.results:
            results = list(map(self._result, turn.results))
            if own:
                _echo_toolsets(blocks, results)
            written.append({"role": "user", "content": results})

    def _said(self, piece: Piece) -> Json | None:
        """Return the block for a text, a refusal or a call."""
        kind, value, slot = piece
        if kind == "call":
            function = value["function"]
            use = {"type": "tool_use", "id": value["id"], "name": function["name"]}
            use["input"] = parse_object(function["arguments"])
            return self._with_extra(use, slot["extra"]) if "extra" in slot else use
        text = value[value["type"]]
        if not text or (not slot and text.isspace()):
            return None
        block = {"type": "text", "text": text}
        if "extra" in slot:
            return self._with_extra(block, slot["extra"])
        return block if value.keys() == block.keys() else self._with_mark(block, value)

    def _with_extra(self, block: Json, extra: Json) -> Json:
        self.has_marks = self.has_marks or "cache_control" in extra
        return block | extra

    def _own_reply(self, turn: Turn, own: ProviderData, written: list[Json]) -> list[Json]:
        message, layout = turn.message, own.get("layout", [])
        is_fresh = self._freshness.is_fresh(message, own.get("bound_to"), written)
        has_new_text = is_edited(message)
        pieces = self._request.pieces(turn)
        if has_new_text:  # Thinking that followed the old text has lost its prefix.
            unchanged = len(list(takewhile(lambda slot: "text" not in slot, layout)))
            blocks = self._own_blocks(pieces[:unchanged], is_fresh)
            blocks += self._own_blocks(pieces[unchanged:], False)
            trim_end(blocks)
        else:
            blocks = self._own_blocks(pieces, is_fresh)
        self.container = own.get("container")
        return with_a_sound_end(blocks)

    def _own_blocks(self, pieces: list[Piece], keeps_thinking: bool) -> list[Json]:
        blocks = []
        for piece in pieces:
            kind, block, _ = piece
            if kind != "block":
                said = self._said(piece)
                if said is None:
                    continue
                if "caller" in said and self._is_abandoned(calling_code_id(said)):
                    del said["caller"]
                blocks.append(said)
            elif needs_its_prefix(block):
                if keeps_thinking and (block.get("signature") or block.get("data")):
                    blocks.append(block)
            elif self._may_go_back(block):
                self.has_marks = self.has_marks or "cache_control" in block
                blocks.append(block)
            else:
                keeps_thinking = False
        return blocks

    def _may_go_back(self, block: Json) -> bool:
        if block.get("type") not in SERVER_CALLS:
            return True
        was_cut_off = isinstance(block.get("input"), str)
        return not was_cut_off and not self._is_abandoned(block.get("id"))

    def _is_abandoned(self, call_id: object) -> bool:
        """Tell a server-run call that never got its result, and that a user's turn has passed."""
        if self._abandoned is None:
            self._abandoned, answered, is_passed = set(), set[str](), False
            for turn in reversed(self._request.turns):
                blocks = list(native_blocks(turn.message)) if turn.role == "assistant" else []
                is_passed = is_passed or turn.role == "user"
                answered |= answered_ids(blocks)
                if is_passed:
                    made = {str(one.get("id")) for one in blocks if one.get("type") in SERVER_CALLS}
                    self._abandoned |= made - answered
        return str(call_id) in self._abandoned

    def _result(self, turn: Turn) -> Json:
        message = turn.message
        call_id, content = message["tool_call_id"], message["content"]
        result = {"type": "tool_result", "tool_use_id": call_id}
        if type(content) is not str:
            content = self._blocks(turn)
        if content:
            result["content"] = content
        if "provider_data" in message:
            result = self._with_extra(result, self._request.own(message).get("extra", {}))
            if data_of(message).get("is_error") and "status" not in result:
                is_blank = not content or (type(content) is str and content.isspace())
                result |= {"content": _NO_ERROR_TEXT if is_blank else content, "is_error": True}
        return result

    def _blocks(self, turn: Turn) -> list[Json]:
        text = turn.message["content"]
        if type(text) is str:
            return [{"type": "text", "text": text}] if text and not text.isspace() else []
        self.has_marks = True  # A part may have one, so they must be counted.
        convert = self._text if turn.role in ("system", "developer") else self._part
        return [block for block in self._request.parts(turn, convert) if not is_blank_text(block)]

    def _text(self, part: Json) -> Json | None:
        if part["type"] != "text":
            return None
        return self._with_mark({"type": "text", "text": part["text"]}, part)

    def _part(self, part: Json) -> Json | None:
        media = media_in(part)
        if media is None:
            return self._text(part)
        is_image = part["type"] == "image_url" or media.media_type.startswith("image/")
        source = _source(media, is_image)
        if source is None:
            return None
        block = {"type": "image" if is_image else "document", "source": source}
        if media.filename and not is_image:
            block["title"] = media.filename
        return self._with_mark(block, part)

    def _with_mark(self, block: Json, part: Json) -> Json:
        """Add a part's native keys, and its cache mark unless the user has taken that off."""
        extra = dict(self._request.own(part).get("extra", {}))
        own_mark, lifetime = extra.pop("cache_control", None), lifetime_asked_for(part)
        if lifetime is not None:
            given = part.get("cache_control") or own_mark
            extra["cache_control"] = given or {"type": "ephemeral", **lifetime}
        return self._with_extra(block, extra)


def _echo_toolsets(blocks: list[Json], results: list[Json]) -> None:
    toolsets = {str(use.get("id")): use["toolset_name"] for use in blocks if "toolset_name" in use}
    for result in results if toolsets else ():
        if result["tool_use_id"] in toolsets:
            result["toolset_name"] = toolsets[result["tool_use_id"]]


def _source(media: Media, is_image: bool) -> Json | None:
    is_pdf = media.media_type == "application/pdf"
    if media.url:
        can_fetch = media.url.startswith("http") and (is_image or is_pdf or not media.media_type)
        return {"type": "url", "url": media.url} if can_fetch else None
    if media.data is not None and (media.media_type in _IMAGE_TYPES or is_pdf):
        return {"type": "base64", "media_type": media.media_type, "data": media.data}
    text = media.as_text()
    return None if text is None else {"type": "text", "media_type": "text/plain", "data": text}
