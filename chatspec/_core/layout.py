"""The order of a reply's blocks, kept without a second copy of its text or calls.

A provider's reply may interleave reasoning, text and calls. Chat has one `content` and one list of
calls, so the order is stored beside them as a layout: a list of `Slot`s that point into the
message. A thought, "Let me see.", a call and "Done." are stored as:

    [{"block": {...}}, {"text": 11}, {"call": "a"}, {"gap": 2}, {"text": 5}]

`laid_out` turns that back into *pieces*. Users may have edited the message, and it always wins:

- Every part and call of the message comes out once, and nothing else but the stored blocks.
- Blocks stay where they are.
- A checksum shows whether the text was edited. Edited text has no slots: it takes the first place
  that text could have, and the citations of the old text are void.
- Calls keep the message's order. A slot whose call was removed is skipped, and a call that was
  added comes last. If as many calls remain, they fill the slots even under new ids.
"""

from __future__ import annotations

import zlib
from typing import Literal, NamedTuple, TypeAlias

from chatspec._core.chat import ChatCall, ChatMessage, ChatPart
from chatspec._core.content import text_of
from chatspec._core.json_data import Json
from chatspec._core.provider_data import Slot, data_of

NO_SLOT: Slot = {}
"""The slot of a piece that the layout does not know."""


class PartPiece(NamedTuple):
    """A content part of a reply."""

    kind: Literal["part"]
    value: ChatPart
    slot: Slot


class CallPiece(NamedTuple):
    """A call of a reply."""

    kind: Literal["call"]
    value: ChatCall
    slot: Slot


class BlockPiece(NamedTuple):
    """A native block of a reply."""

    kind: Literal["block"]
    value: Json
    slot: Slot


Piece: TypeAlias = PartPiece | CallPiece | BlockPiece

_new = tuple.__new__  # Twice as fast as a named tuple's own constructor.


def checksum(text: str) -> int:
    """Return the number by which a later edit of the text is noticed."""
    return zlib.crc32(text.encode("utf-8", "surrogatepass"))


def is_edited(message: ChatMessage) -> bool:
    """Tell whether the text is not what the provider wrote."""
    content = message.get("content") or ""
    if not isinstance(content, str):
        return True
    # The checksum of no text is 0, which is not stored.
    return checksum(content) != data_of(message).get("checksum", 0)


def answer_of(message: ChatMessage) -> str:
    """Return a reply's text, less any commentary that came before its final answer."""
    data = data_of(message)
    is_still_streaming = "checksum" not in data
    if "answer_at" in data and (is_still_streaming or not is_edited(message)):
        return text_of(message)[data["answer_at"] :]
    return text_of(message)


def laid_out(message: ChatMessage, provider: str | None = None) -> list[Piece]:
    """Return a message's pieces in order, with the slots of `provider` alone."""
    if "provider_data" in message:
        layout = data_of(message, provider).get("layout")
        if layout:
            return _in_stored_order(message, layout)
    pieces = _slotless_pieces(message.get("content"), message.get("refusal"))
    for call in message.get("tool_calls") or ():
        pieces.append(_new(CallPiece, ("call", call, NO_SLOT)))
    return pieces


def _in_stored_order(message: ChatMessage, layout: list[Slot]) -> list[Piece]:
    """Walk the slots. `unplaced` is what no slot measures out: a refusal, and edited content."""
    text_is_intact = not is_edited(message)
    if text_is_intact:
        text = text_of(message)
        unplaced = _slotless_pieces(None, message.get("refusal"))
    else:
        text = ""
        unplaced = _slotless_pieces(message.get("content"), message.get("refusal"))
    calls = message.get("tool_calls")
    call_at = _place_calls(layout, calls) if calls else {}

    pieces: list[Piece] = []
    offset = 0
    for position, slot in enumerate(layout):
        if "block" in slot:
            pieces.append(_new(BlockPiece, ("block", slot["block"], slot)))
        elif "gap" in slot:
            offset += slot["gap"]
        elif "text" in slot and text_is_intact:
            end = offset + slot["text"]
            part = {"type": "text", "text": text[offset:end]}
            pieces.append(_new(PartPiece, ("part", part, slot)))
            offset = end
        elif "call" in slot:  # The call itself is added below, if one fills this place.
            if not text_is_intact:  # New text goes before the first call.
                pieces += unplaced
                unplaced = []
        elif unplaced:  # The place of a refusal, or of the text that was edited.
            first, *others = unplaced
            pieces += [first._replace(slot=_opener_of_last_message(layout)), *others]
            unplaced = []
        if position in call_at:
            pieces.append(call_at[position])

    pieces += unplaced
    if calls:
        for added_call in calls[len(call_at) :]:
            pieces.append(_new(CallPiece, ("call", added_call, NO_SLOT)))
    return pieces


def _slotless_pieces(content: str | list[ChatPart] | None, refusal: str | None) -> list[Piece]:
    """Return the pieces for content that no text slot stands for, and then for a refusal."""
    pieces: list[Piece] = []
    if isinstance(content, list):
        for part in content:
            is_empty_text = part["type"] == "text" and not part["text"]
            if not is_empty_text:
                pieces.append(PartPiece("part", part, NO_SLOT))
    elif content:
        pieces.append(_new(PartPiece, ("part", {"type": "text", "text": content}, NO_SLOT)))
    if refusal:
        pieces.append(PartPiece("part", {"type": "refusal", "refusal": refusal}, NO_SLOT))
    return pieces


def _opener_of_last_message(layout: list[Slot]) -> Slot:
    """Return a slot that puts new text in the last native message, which has the final answer."""
    for slot in reversed(layout):
        if "item" in slot:
            return {"item": slot["item"]}
    return NO_SLOT


def _place_calls(layout: list[Slot], calls: list[ChatCall]) -> dict[int, CallPiece]:
    """Return the first calls of a message, each by the position in the layout that it fills.

    Calls fill the places in the message's order. A slot has its call's native keys, such as a
    signature, so it goes wherever that call does. With slots for the calls `a` and `b`:

        calls now   in a's place        in b's place
        b, a        b, with b's slot    a, with a's slot
        x, b        x, with a's slot    b, with b's slot    (x is taken for a, under a new id)
        b           nothing             b, with b's slot
        x, a, b     x, with no slot     a, with a's slot    (b is left over)
    """
    places = {position: slot for position, slot in enumerate(layout) if "call" in slot}
    slot_by_id = {slot["call"]: slot for slot in places.values()}
    ids_now = {call["id"] for call in calls}
    ids_repeat = len(slot_by_id) < len(places)
    is_same_count = len(places) == len(calls)
    if not is_same_count:
        places = {position: slot for position, slot in places.items() if slot["call"] in ids_now}

    placed = {}
    for (position, slot_here), call in zip(places.items(), calls, strict=False):
        if ids_repeat:  # Only its position can say which call this is.
            slot = slot_here if is_same_count else NO_SLOT
        elif call["id"] in slot_by_id:
            slot = slot_by_id[call["id"]]
        elif slot_here["call"] not in ids_now:  # The call was given a new id.
            slot = slot_here
        else:
            slot = NO_SLOT
        placed[position] = _new(CallPiece, ("call", call, slot))
    return placed
