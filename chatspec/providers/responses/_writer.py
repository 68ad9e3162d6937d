"""Chat data to a Responses request."""

from __future__ import annotations

from typing import Any

from chatspec._core.blocks import native_blocks
from chatspec._core.content import parse_object, text_of
from chatspec._core.json_data import Json
from chatspec._core.layout import Piece
from chatspec._core.media import filename_for, media_body
from chatspec._core.provider_data import Slot
from chatspec._core.shape import CALL_TEXT_KEY
from chatspec.providers._definitions import Choice, Definition
from chatspec.providers._media import media_in
from chatspec.providers._raw import other_keys, without_nulls
from chatspec.providers._request import Request
from chatspec.providers._walk import EMPTY, Turn
from chatspec.providers.responses import _client_calls as client

CALL_TYPES = {"function": "function_call", "custom": "custom_tool_call"}
_NOT_A_CHOICE = ("local_shell", "tool_search")  # The API has no `tool_choice` of these types.
_OWN_TOOL_KEYS = ("defer_loading", "output_schema", "allowed_callers")


def write(request: Request) -> Json:
    """Return a body, with any `instructions` or `previous_response_id` that came from here."""
    writer = _Writer(request)
    body = writer.body()
    options = {
        "tools": [writer.tool(tool) for tool in request.tools] or None,
        "tool_choice": request.tool_choice and _tool_choice(request.tool_choice, request.tools),
        "parallel_tool_calls": request.parallel_tool_calls,
        "text": request.response_format and writer.text(request.response_format),
    }
    return body | without_nulls(options)


class _Writer:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._answered: set[object] | None = None

    def body(self) -> Json:
        body: Json = {}
        items: list[Json] = []
        for turn in (*self._request.system, *self._request.turns):
            own = self._request.own(turn.message)
            if "continues" in own:
                body |= own["continues"]
            if turn.role == "assistant":
                self._add_group(turn, items)
            elif turn.role == "tool":
                items.append(self._held_output(turn))
            elif own.get("instructions") and not items and "instructions" not in body:
                body["instructions"] = text_of(turn.message)
            elif own.get("is_item"):
                items += self._request.parts(turn, lambda part: None)
            else:
                content = self._content(turn)
                said = {"role": turn.role, "content": EMPTY if content == [] else content}
                items.append(said | own["extra"] if "extra" in own else said)
        body["input"] = items
        return body

    def _content(self, turn: Turn) -> Any:
        content = turn.message["content"]
        return content if type(content) is str else self._request.parts(turn, self._part)

    def _add_group(self, turn: Turn, items: list[Json]) -> None:
        """Add a reply's items and then its outputs."""
        outputs, restated = {}, set()
        for result in turn.results:
            call_id = result.message["tool_call_id"]
            output = self._client_output(result)
            if output is None:
                output = self._output(result)
                if result.call is not None and self._must_be_restated(result.call):
                    restated.add(call_id)
            outputs[call_id] = output
        pieces = self._request.pieces(turn)
        layout = self._request.own(turn.message).get("layout", ())
        if layout:
            pieces = [piece for piece in pieces if not self._is_unanswered_block(piece)]
            for _, value, slot in pieces:
                if "call" in slot and slot.get("extra", {}).get("caller"):
                    outputs[value["id"]].setdefault("caller", slot["extra"]["caller"])
        items += self._reply(pieces, layout, restated)
        items += outputs.values()

    def _item_type(self, call: Json) -> str | None:
        return self._request.own(call).get("item_type")

    def _must_be_restated(self, call: Json) -> bool:
        """A result that its own kind of item cannot hold goes as a plain function's."""
        return self._item_type(call) not in (None, "tool_search_call")  # That takes either.

    def _client_output(self, result: Turn) -> Json | None:
        item_type = result.call and self._item_type(result.call)
        extra = self._request.own(result.message).get("extra", {})
        if not item_type or extra.get("type") == "function_call_output":
            return None
        item = client.output_item(item_type, result.message)
        return item and item | extra

    def _output(self, result: Turn) -> Json:
        kind = result.call["type"] if result.call else "function"
        output = {
            "type": CALL_TYPES[kind] + "_output",
            "call_id": result.message["tool_call_id"],
            "output": self._content(result) or "",
        }
        own = self._request.own(result.message)
        is_plain = "extra" in own and "item_type" not in own
        return output | own["extra"] if is_plain else output

    def _held_output(self, result: Turn) -> Json:
        """Return the output for a call that only the server has."""
        own = self._request.own(result.message)
        item = "item_type" in own and client.output_item(own["item_type"], result.message)
        return item | own.get("extra", {}) if item else self._output(result)

    def _is_unanswered_block(self, piece: Piece) -> bool:
        if piece.kind != "block" or not client.awaits_output(piece.value):
            return False
        if self._answered is None:
            blocks = [one for turn in self._request.turns for one in native_blocks(turn.message)]
            self._answered = {
                str(client.call_id_of(one)) for one in blocks if client.is_output(one)
            }
        return str(client.call_id_of(piece.value)) not in self._answered

    def _reply(self, pieces: list[Piece], layout: Any, restated: set[str]) -> list[Json]:
        # Reasoning and item ids vouch for each other: if an item is gone, both must go.
        has_ids = keeps_blocks = True
        if layout:
            kept = sum(_opens_item(piece.slot) for piece in pieces)
            has_ids = not restated and kept >= sum(map(_opens_item, layout))
            keeps_blocks = has_ids or not any(_is_reasoning(piece.value) for piece in pieces)
        items: list[Json] = []
        open_message: Json | None = None
        for piece in pieces:
            kind, value, slot = piece
            if kind == "part" or slot.get("inside"):
                if open_message is None or "item" in slot:
                    open_message = _message_item(slot.get("item", {}), has_ids)
                    _insert_message(open_message, items)
                _add_content(open_message, piece)
                continue
            open_message = None
            if kind == "call":
                items.append(self._call(value, slot, has_ids, value["id"] in restated))
            elif keeps_blocks:
                items.append(other_keys(value, "created_by") if "created_by" in value else value)
        # Reasoning with an id needs the item that it led to, which was never finished.
        while items and _is_reasoning(items[-1]) and "id" in items[-1]:
            items.pop()
        return items

    def _call(self, call: Json, slot: Slot, has_ids: bool, is_restated: bool) -> Json:
        kind, extra = call["type"], slot.get("extra", {})
        if extra and (not has_ids or "created_by" in extra):
            extra = other_keys(extra, "created_by", *(() if has_ids else ("id",)))
        item_type = self._item_type(call) if "provider_data" in call else None
        if item_type and not is_restated:
            arguments = parse_object(call["function"]["arguments"]) or {}
            return client.call_item(item_type, call["id"], arguments, extra)
        text_key = CALL_TEXT_KEY[kind]
        item = {"type": CALL_TYPES[kind], "call_id": call["id"], "name": call[kind]["name"]}
        item[text_key] = call[kind][text_key]
        return item | extra if extra and not is_restated else item

    def _part(self, part: Json) -> Json | None:
        more = without_nulls({"prompt_cache_breakpoint": part.get("prompt_cache_breakpoint")})
        more |= self._request.own(part).get("extra", {})
        if part["type"] == "text":
            return {"type": "input_text", "text": part["text"], **more}
        media = media_in(part)
        if media is None or media.media_type.startswith("video/"):
            return None
        url = media.as_url()
        if part["type"] == "image_url":
            detail = media_body(part).get("detail") or "auto"
            return {"type": "input_image", "image_url": url, "detail": detail, **more}
        if part["type"] == "input_audio" or media.media_type.startswith("audio/"):
            is_inline = media.data is not None  # The API fetches no sound.
            return {"type": "input_audio", "audio_url": url, **more} if is_inline else None
        if media.data is not None and url:
            file = {"file_data": url, "filename": media.filename or filename_for(url)}
        else:
            file = without_nulls({"file_url": url, "file_id": media.file_id})
        return {"type": "input_file", **file, **more} if file else None

    def tool(self, tool: Definition) -> Json:
        if tool.kind == "native":
            return tool.body
        body, own = tool.body, self._request.own(tool.whole)
        written = without_nulls(
            {"type": tool.kind, "name": body["name"], "description": body.get("description")}
        )
        if tool.kind == "function":
            has_schema = "parameters" in body or not own
            written["parameters"] = self._request.schema(tool) if has_schema else None
            # Left out, strict is on wherever the schema allows it; in Chat it is off.
            written["strict"] = body.get("strict") if own else bool(body.get("strict"))
        elif body.get("format"):
            grammar = body["format"].get("grammar")
            is_nested = isinstance(grammar, dict)
            written["format"] = {"type": "grammar", **grammar} if is_nested else body["format"]
        written |= {key: body[key] for key in _OWN_TOOL_KEYS if key in body}
        return written | own.get("extra", {})

    def text(self, wanted: Definition) -> Json:
        if wanted.kind != "json_schema":
            return {"format": {"type": wanted.kind}}
        schema = self._request.schema(wanted)
        return {"format": {"type": "json_schema", **wanted.body, "schema": schema}}


def _tool_choice(choice: Choice, tools: list[Definition]) -> Any:
    if choice.native is not None:
        return choice.native
    if choice.allowed is None:
        return choice.mode
    allowed = [sent for named in choice.allowed for sent in _as_sent(named, tools)]
    if choice.mode != "named":
        return {"type": "allowed_tools", "mode": choice.mode, "tools": allowed}
    if len(allowed) == 1 and allowed[0]["type"] not in _NOT_A_CHOICE:
        return allowed[0]
    return {"type": "allowed_tools", "mode": "required", "tools": allowed}


def _as_sent(named: Json, tools: list[Definition]) -> list[Json]:
    """A handler is not sent, so its name stands for the API's own tools that it answers."""
    natives = [tool.body for tool in tools if tool.kind == "native"]
    handled = [tool for tool in natives if client.handler_name(tool) == named["name"]]
    if not handled:
        return [named]
    return [
        without_nulls({key: tool.get(key) for key in ("type", "server_label")}) for tool in handled
    ]


def _is_reasoning(item: Json) -> bool:
    return item.get("type") == "reasoning"


def _opens_item(slot: Slot) -> bool:
    return "item" in slot or "call" in slot


def _message_item(own: Json, has_ids: bool) -> Json:
    """Only a message with its id may have parts. Any other is written as a string."""
    if not own:
        return {"role": "assistant", "content": ""}
    if has_ids and "id" in own:
        return {"type": "message", "role": "assistant", **own, "content": []}
    return {"role": "assistant", **other_keys(own, "id", "status"), "content": ""}


def _insert_message(message: Json, items: list[Json]) -> None:
    """Some servers refuse words between calls and their outputs. One with an id keeps its place."""
    position = len(items)
    while (
        position and "id" not in message and items[position - 1].get("type") in CALL_TYPES.values()
    ):
        position -= 1
    items.insert(position, message)


def _add_content(item: Json, piece: Piece) -> None:
    kind, value, slot = piece
    if isinstance(item["content"], str):
        if kind == "part":
            item["content"] += value[value["type"]]
    elif kind == "part" and value["type"] == "text":
        part = {"type": "output_text", "text": value["text"], "annotations": []}
        item["content"].append(part | slot.get("extra", {}))
    else:
        item["content"].append(value)
