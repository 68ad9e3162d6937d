"""The order of a reply's blocks, kept without a second copy of its text or calls.

A layout is a list of `Slot`s that point into the message. The message always wins:

- Text that was edited has no slots. It takes the first place that text could have, and the
  citations of the old text are void.
- Calls keep the message's order. A slot whose call was removed is skipped, and a call that was
  added comes last. If as many calls remain, they fill the slots even under new ids.
- Blocks stay where they are.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

from chatspec._core.content import parts_of, text_of
from chatspec._core.json_data import Json
from chatspec._core.provider_data import Slot, data_of


class Piece(NamedTuple):
    """A content part, a call or a native block, and its slot, which is empty if it has none."""

    kind: Literal["part", "call", "block"]
    value: Json
    slot: Slot


NO_SLOT: Slot = {}
new_piece: Callable[[tuple[str, Json, Slot]], Piece] = partial(tuple.__new__, Piece)
"""Twice as fast as a named tuple's own constructor."""


def checksum(text: str) -> int:
    """Return the number by which a later edit of the text is noticed."""
    return zlib.crc32(text.encode("utf-8", "surrogatepass"))


def is_edited(message: Json) -> bool:
    """Tell whether the text is not what the provider wrote."""
    content = message.get("content") or ""
    return type(content) is not str or checksum(content) != data_of(message).get("checksum", 0)


def answer_of(message: Json) -> str:
    """Return a reply's text, less any commentary that came before its final answer."""
    data = data_of(message)
    is_still_streaming = "checksum" not in data
    if "answer_at" in data and (is_still_streaming or not is_edited(message)):
        return text_of(message)[data["answer_at"] :]
    return text_of(message)


def laid_out(message: Json, provider: str | None = None) -> list[Piece]:
    """Return a message's pieces in order, with the slots of `provider` alone."""
    layout = data_of(message, provider).get("layout", [])
    has_own_text = bool(layout) and not is_edited(message)
    if has_own_text and (pieces := as_written(message, layout)) is not None:
        return pieces
    text = (message.get("content") or "") if has_own_text else ""
    loose_parts = _loose_parts(message, has_own_text)
    calls = message.get("tool_calls") or []
    placed_calls = _place_calls(layout, calls)

    pieces = []
    offset = 0
    for position, slot in enumerate(layout):
        if "block" in slot:
            pieces.append(Piece("block", slot["block"], slot))
        elif "gap" in slot:
            offset += slot["gap"]
        elif "text" in slot and has_own_text:
            end = offset + slot["text"]
            pieces.append(Piece("part", {"type": "text", "text": text[offset:end]}, slot))
            offset = end
        elif loose_parts and ("call" not in slot or not has_own_text):
            pieces += _unslotted(loose_parts, NO_SLOT if "call" in slot else _last_item(layout))
            loose_parts = []
        if position in placed_calls:
            pieces.append(placed_calls[position])
    pieces += _unslotted(loose_parts, NO_SLOT)
    return pieces + [Piece("call", call, NO_SLOT) for call in calls[len(placed_calls) :]]


def as_written(message: Json, layout: list[Slot]) -> list[Piece] | None:
    """Fill the slots of a message with unedited text. None means that it takes more care."""
    if "refusal" in message:
        return None
    pieces, offset = [], 0
    calls = (message.get("tool_calls") or [])[::-1]
    for slot in layout:
        if "block" in slot:
            pieces.append(new_piece(("block", slot["block"], slot)))
        elif "text" in slot:
            text = (message.get("content") or "")[offset : offset + slot["text"]]
            pieces.append(new_piece(("part", {"type": "text", "text": text}, slot)))
            offset += slot["text"]
        elif calls and slot.get("call") == calls[-1]["id"]:
            pieces.append(new_piece(("call", calls.pop(), slot)))
        else:
            return None
    return None if calls else pieces


def _loose_parts(message: Json, has_own_text: bool) -> list[Json]:
    """Return the parts that no text slot stands for."""
    parts = []
    if not has_own_text:
        parts = [part for part in parts_of(message) if part["type"] != "text" or part["text"]]
    if message.get("refusal"):
        parts.append({"type": "refusal", "refusal": message["refusal"]})
    return parts


def _unslotted(parts: list[Json], first_slot: Slot) -> list[Piece]:
    return [Piece("part", part, NO_SLOT if at else first_slot) for at, part in enumerate(parts)]


def _last_item(layout: list[Slot]) -> Slot:
    """New text goes into the last native message, which is the one with the final answer."""
    items = [slot["item"] for slot in layout if "item" in slot]
    return {"item": items[-1]} if items else NO_SLOT


def _place_calls(layout: list[Slot], calls: list[Json]) -> dict[int, Piece]:
    """Return the first calls of a message, each by the position of the slot that it fills."""
    if not layout or not calls:
        return {}
    positions = [position for position, slot in enumerate(layout) if "call" in slot]
    slots = {layout[position]["call"]: layout[position] for position in positions}
    ids = {call["id"] for call in calls}
    none_removed = len(positions) == len(calls)
    if not none_removed:
        positions = [position for position in positions if layout[position]["call"] in ids]
    are_ids_distinct = len(slots) == sum("call" in slot for slot in layout)
    placed = {}
    for position, call in zip(positions, calls, strict=False):
        if are_ids_distinct and call["id"] in slots:
            slot = slots[call["id"]]
        elif none_removed and (not are_ids_distinct or layout[position]["call"] not in ids):
            slot = layout[position]  # The call was renamed.
        else:
            slot = NO_SLOT
        placed[position] = Piece("call", call, slot)
    return placed
