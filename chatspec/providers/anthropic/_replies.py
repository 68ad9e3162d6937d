"""A reply's blocks, less those that Anthropic would refuse to be sent back.

Another provider's reply is only text and calls. One of Anthropic's own goes back as it came, but:

- Thinking goes back only with its signature, and after the very prefix that it was written for.
  That prefix includes the blocks before it in the same reply, so once one of those is edited or
  left out, so is all later thinking.
- A reply does not end in thinking, as one does that was cut off.
- A server-run call goes back only if it is whole, and has its result or may still get it.
"""

from __future__ import annotations

from functools import cached_property
from typing import cast

from chatspec._core.layout import CallPiece, PartPiece, Piece, is_edited
from chatspec._core.native import PREFIX_BOUND_TYPES
from chatspec._core.provider_data import ProviderData, Slot
from chatspec.providers._request import Request
from chatspec.providers._walk import Turn
from chatspec.providers._writing import abandoned_calls, arguments_of, with_extra, words_of
from chatspec.providers.anthropic._blocks import (
    SERVER_CALLS,
    answered_ids,
    calling_code_id,
    server_call_ids,
)
from chatspec.providers.anthropic._parts import with_keys_of
from chatspec.providers.anthropic._prefix import Freshness
from chatspec.providers.anthropic._wire import Block, WireTool, WireTurn, is_blank_text


class ReplyWriter:
    """Writes the replies of one request, in order."""

    def __init__(self, request: Request, system: list[Block], tools: list[WireTool]) -> None:
        self._request = request
        self._system = system
        self._tools = tools

    def foreign_blocks(self, turn: Turn) -> list[Block]:
        """Return a reply that has no data of Anthropic's."""
        blocks = self._blocks(self._request.pieces(turn), keeps_thinking=False)
        trim_end(blocks)  # Wherever it stands, so that a new turn changes nothing.
        return blocks

    def own_blocks(self, turn: Turn, own: ProviderData, before: list[WireTurn]) -> list[Block]:
        """Return one of Anthropic's own replies, to follow the turns that are written."""
        is_fresh = self._freshness.is_fresh(turn.message, own.get("bound_to"), before)
        pieces = self._request.pieces(turn)
        if is_edited(turn.message):
            # The edit changed the prefix of all the thinking that follows the first text.
            unchanged = _count_before_text(own.get("layout", []))
            blocks = self._blocks(pieces[:unchanged], keeps_thinking=is_fresh)
            blocks += self._blocks(pieces[unchanged:], keeps_thinking=False)
            trim_end(blocks)
        else:
            blocks = self._blocks(pieces, keeps_thinking=is_fresh)
        return _with_a_sound_end(blocks)

    def _blocks(self, pieces: list[Piece], keeps_thinking: bool) -> list[Block]:
        blocks = []
        for piece in pieces:
            if piece.kind == "call":
                blocks.append(self._tool_use(piece))
            elif piece.kind == "part":
                text = self._text(piece)
                if text is not None:
                    blocks.append(text)
            else:
                block = cast(Block, piece.value)
                if block.get("type") in PREFIX_BOUND_TYPES:
                    is_signed = block.get("signature") or block.get("data")
                    if keeps_thinking and is_signed:
                        blocks.append(block)
                elif self._may_go_back(block):
                    blocks.append(block)
                else:
                    keeps_thinking = False
        return blocks

    def _text(self, piece: PartPiece) -> Block | None:
        part, slot = piece.value, piece.slot
        text = words_of(part)
        # Blank text of Anthropic's own has a slot. It stays, since later thinking is signed on it.
        if not text or (not slot and text.isspace()):
            return None
        block: Block = {"type": "text", "text": text}
        if "extra" in slot:
            return with_extra(block, slot["extra"])
        return with_keys_of(self._request, part, block)

    def _tool_use(self, piece: CallPiece) -> Block:
        call, slot = piece.value, piece.slot
        block: Block = {
            "type": "tool_use",
            "id": call["id"],
            "name": call["function"]["name"],
            "input": arguments_of(call),
        }
        if "extra" not in slot:
            return block
        block = with_extra(block, slot["extra"])
        if "caller" in block and str(calling_code_id(block)) in self._abandoned_ids:
            del block["caller"]
        return block

    def _may_go_back(self, block: Block) -> bool:
        if block.get("type") not in SERVER_CALLS:
            return True
        was_cut_off = isinstance(block.get("input"), str)
        return not was_cut_off and str(block.get("id")) not in self._abandoned_ids

    @cached_property
    def _freshness(self) -> Freshness:
        return Freshness(self._system, self._tools, self._request.thread)

    @cached_property
    def _abandoned_ids(self) -> set[str]:
        return abandoned_calls(self._request.turns, server_call_ids, answered_ids)


def _count_before_text(layout: list[Slot]) -> int:
    for position, slot in enumerate(layout):
        if "text" in slot:
            return position
    return len(layout)


def _with_a_sound_end(blocks: list[Block]) -> list[Block]:
    """Drop thinking that led to nothing, and all of a reply that has nothing else."""
    end = len(blocks)
    for position in reversed(range(end)):
        if blocks[position].get("type") in PREFIX_BOUND_TYPES:
            end = position
        elif not is_blank_text(blocks[position]):
            return blocks[:end]
    return []


def trim_end(blocks: list[Block]) -> None:
    """A final assistant message is a prefill, which may not end in whitespace."""
    while blocks and blocks[-1].get("type") == "text":
        text = str(blocks[-1].get("text")).rstrip()
        if text:
            blocks[-1]["text"] = text
            return
        blocks.pop()
