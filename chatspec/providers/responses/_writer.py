"""Chat data to a Responses request.

A reply becomes a run of items, and the outputs of its calls follow. The API checks such a run:

- Reasoning and item ids vouch for each other. If an item is gone or restated, both must go.
- Reasoning with an id needs the item that it led to.
- A call needs its output. A client's own kind of call needs its own kind of output, so if the
  result does not fit that, the two are restated as a plain function's. A tool search alone
  takes a plain output too.

`_reader` says what *plain*, *client* and *held* mean.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from functools import cached_property
from typing import cast

from chatspec._core.blocks import native_blocks
from chatspec._core.chat import ChatCall, ChatPart
from chatspec._core.content import text_of
from chatspec._core.layout import CallPiece, Piece
from chatspec._core.media import filename_for, media_body
from chatspec._core.provider_data import Slot
from chatspec.providers._media import Media, media_in
from chatspec.providers._raw import other_keys
from chatspec.providers._request import Request
from chatspec.providers._walk import EMPTY, Turn
from chatspec.providers._writing import with_extra, words_of
from chatspec.providers.responses import _client_calls as client
from chatspec.providers.responses._client_outputs import output_item
from chatspec.providers.responses._tools import text_config, written_choice, written_tool
from chatspec.providers.responses._wire import CALL_TYPES, Body, Item, Part

_TAKES_PLAIN_OUTPUT = "tool_search_call"


def write(request: Request) -> Body:
    """Return a body, with any `instructions` or `previous_response_id` that came from here."""
    body = _Writer(request).body()
    if request.tools:
        body["tools"] = [written_tool(tool, request) for tool in request.tools]
    if request.tool_choice is not None:
        body["tool_choice"] = written_choice(request.tool_choice, request.tools)
    if request.parallel_tool_calls is not None:
        body["parallel_tool_calls"] = request.parallel_tool_calls
    if request.response_format is not None:
        body["text"] = text_config(request.response_format, request)
    return body


class _Writer:
    def __init__(self, request: Request) -> None:
        self._request = request

    def body(self) -> Body:
        body: Body = {}
        items: list[Item] = []
        for turn in (*self._request.system, *self._request.turns):
            own = self._request.own(turn.message)
            if "continues" in own:
                body = with_extra(body, own["continues"])
            if turn.role == "assistant":
                self._add_group(turn, own.get("layout"), items)
            elif turn.role == "tool":
                items.append(self._held_output(turn))
            elif own.get("instructions") and not items and "instructions" not in body:
                body["instructions"] = text_of(turn.message)
            elif own.get("is_item"):  # Its native parts are items. Any part added since is lost.
                items += self._request.parts(turn, lambda part: None)
            else:
                content = self._content(turn)
                said: Item = {"role": turn.role, "content": EMPTY if content == [] else content}
                items.append(with_extra(said, own.get("extra")))
        body["input"] = items
        return body

    def _add_group(self, turn: Turn, layout: list[Slot] | None, items: list[Item]) -> None:
        """Add a reply's items and then its outputs. Only one of this API's own has a `layout`."""
        outputs: dict[str, Item] = {}
        restated_ids: list[str] = []  # Of the client's calls that must go as plain ones.
        for result in turn.results:
            call_id = result.message["tool_call_id"]
            call_type = self._client_type(result.call)
            output = self._client_output(call_type, result) if call_type else None
            if call_type and output is None and call_type != _TAKES_PLAIN_OUTPUT:
                restated_ids.append(call_id)
            outputs[call_id] = output or self._plain_output(result)
        pieces = self._request.pieces(turn)
        keeps_ids = True
        if layout:
            pieces = [piece for piece in pieces if not self._is_unanswered_block(piece)]
            _pass_on_callers(pieces, outputs)
            has_lost_an_item = _count_items(piece.slot for piece in pieces) < _count_items(layout)
            keeps_ids = not has_lost_an_item and not restated_ids
        items += self._reply(pieces, keeps_ids, restated_ids)
        items += outputs.values()

    def _client_type(self, call: ChatCall | None) -> str | None:
        """Return the type of the item that a call stands for, unless it is a plain call."""
        if call is None or "provider_data" not in call:
            return None
        return self._request.own(call).get("item_type")

    def _client_output(self, call_type: str, result: Turn) -> Item | None:
        extra = self._request.own(result.message).get("extra", {})
        came_as_plain_output = extra.get("type") == "function_call_output"
        item = None if came_as_plain_output else output_item(call_type, result.message)
        return None if item is None else with_extra(item, extra)

    def _plain_output(self, result: Turn) -> Item:
        is_custom = result.call is not None and result.call["type"] == "custom"
        output: Item = {
            "type": "custom_tool_call_output" if is_custom else "function_call_output",
            "call_id": result.message["tool_call_id"],
            "output": self._content(result) or "",
        }
        own = self._request.own(result.message)
        if "extra" in own and "item_type" not in own:  # Otherwise they are another kind's keys.
            return with_extra(output, own["extra"])
        return output

    def _held_output(self, result: Turn) -> Item:
        """Return the output for a call that only the server has."""
        own = self._request.own(result.message)
        item = output_item(own["item_type"], result.message) if "item_type" in own else None
        if item is None:
            return self._plain_output(result)
        return with_extra(item, own.get("extra"))

    def _is_unanswered_block(self, piece: Piece) -> bool:
        """Tell a call that the server was to run, and that would be refused with no output."""
        if piece.kind != "block" or not client.awaits_output(piece.value):
            return False
        return str(client.call_id_of(piece.value)) not in self._answered_by_server

    @cached_property
    def _answered_by_server(self) -> set[str]:
        blocks = [block for turn in self._request.turns for block in native_blocks(turn.message)]
        return {str(client.call_id_of(block)) for block in blocks if client.is_output(block)}

    def _reply(
        self, pieces: list[Piece], keeps_ids: bool, restated_ids: Container[str]
    ) -> list[Item]:
        """Return a reply's items. Without `keeps_ids`, their ids and the reasoning are left out."""
        # The server's own items depend on the reasoning before them, so they are left out with it.
        keeps_blocks = keeps_ids or not any(_is_reasoning(piece.value) for piece in pieces)
        items: list[Item] = []
        open_message: Item | None = None
        for piece in pieces:
            if piece.kind == "part" or piece.slot.get("inside"):
                if open_message is None or "item" in piece.slot:
                    open_message = _message_item(piece.slot, keeps_ids)
                    _insert_message(open_message, items)
                _add_content(open_message, piece)
                continue
            open_message = None
            if piece.kind == "call":
                items.append(self._call(piece, keeps_ids, piece.value["id"] in restated_ids))
            elif keeps_blocks:
                items.append(_stored_item(piece.value))
        while items and "id" in items[-1] and _is_reasoning(items[-1]):  # It led to nothing.
            items.pop()
        return items

    def _call(self, piece: CallPiece, keeps_ids: bool, is_restated: bool) -> Item:
        call = piece.value
        if is_restated:
            return _plain_call(call)
        extra = piece.slot.get("extra", {})
        if extra and not keeps_ids:
            extra = other_keys(extra, "created_by", "id")
        elif "created_by" in extra:
            extra = other_keys(extra, "created_by")
        call_type = self._client_type(call)
        if call_type:
            return client.call_item(call_type, call, extra)
        return with_extra(_plain_call(call), extra)

    def _content(self, turn: Turn) -> str | list[Part]:
        content = turn.message["content"]
        if isinstance(content, str):
            return content
        return self._request.parts(turn, self._part)

    def _part(self, part: ChatPart) -> Part | None:
        written = _input_part(part)
        if written is None:
            return None
        if part.get("prompt_cache_breakpoint") is not None:
            written["prompt_cache_breakpoint"] = part["prompt_cache_breakpoint"]
        return with_extra(written, self._request.own(part).get("extra"))


def _input_part(part: ChatPart) -> Part | None:
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    media = media_in(part)
    if media is None or media.media_type.startswith("video/"):
        return None
    if part["type"] == "image_url":
        detail = media_body(part).get("detail") or "auto"
        return {"type": "input_image", "image_url": media.as_url(), "detail": detail}
    if part["type"] == "input_audio" or media.media_type.startswith("audio/"):
        if media.data is None:  # The API fetches no sound.
            return None
        return {"type": "input_audio", "audio_url": media.as_url()}
    return _input_file(media)


def _input_file(media: Media) -> Part | None:
    url = media.as_url()
    if url is not None and media.data is not None:
        filename = media.filename or filename_for(url)
        return {"type": "input_file", "file_data": url, "filename": filename}
    if url is not None:
        return {"type": "input_file", "file_url": url}
    if media.file_id is not None:
        return {"type": "input_file", "file_id": media.file_id}
    return None


def _plain_call(call: ChatCall) -> Item:
    if call["type"] == "custom":
        name, text = call["custom"]["name"], call["custom"]["input"]
        return {"type": "custom_tool_call", "call_id": call["id"], "name": name, "input": text}
    name, text = call["function"]["name"], call["function"]["arguments"]
    return {"type": "function_call", "call_id": call["id"], "name": name, "arguments": text}


def _stored_item(block: Mapping[str, object]) -> Item:
    if "created_by" in block:  # Responses have it, and requests may not.
        block = other_keys(block, "created_by")
    return cast(Item, block)


def _pass_on_callers(pieces: list[Piece], outputs: dict[str, Item]) -> None:
    """The output of a call that the server's code made must name that code too."""
    for piece in pieces:
        if piece.kind == "call":
            caller = piece.slot.get("extra", {}).get("caller")
            if caller:
                outputs[piece.value["id"]].setdefault("caller", caller)


def _is_reasoning(item: Mapping[str, object]) -> bool:
    return item.get("type") == "reasoning"


def _count_items(slots: Iterable[Slot]) -> int:
    """Count the messages and calls that some slots stand for."""
    return sum("item" in slot or "call" in slot for slot in slots)


def _message_item(slot: Slot, keeps_ids: bool) -> Item:
    """Return an empty message. Only one with its id may have parts; any other has a string."""
    stored = slot.get("item")
    if not stored:
        return {"role": "assistant", "content": ""}
    if keeps_ids and "id" in stored:
        message = with_extra(Item(type="message", role="assistant"), stored)
        message["content"] = []
    else:
        message = with_extra(Item(role="assistant"), other_keys(stored, "id", "status"))
        message["content"] = ""
    return message


def _insert_message(message: Item, items: list[Item]) -> None:
    """Some servers refuse words between calls and their outputs. One with an id keeps its place."""
    position = len(items)
    if "id" not in message:
        while position and items[position - 1].get("type") in CALL_TYPES.values():
            position -= 1
    items.insert(position, message)


def _add_content(message: Item, piece: Piece) -> None:
    content = message["content"]
    if isinstance(content, str):
        if piece.kind == "part":
            message["content"] = content + words_of(piece.value)
    elif piece.kind == "part" and piece.value["type"] == "text":
        text: Part = {"type": "output_text", "text": piece.value["text"], "annotations": []}
        content.append(with_extra(text, piece.slot.get("extra")))
    else:  # A refusal is spelt as in Chat, and a stored part goes back as it came.
        content.append(cast(Part, piece.value))
