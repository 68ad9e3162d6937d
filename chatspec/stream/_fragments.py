"""Joining the pieces of a value whose meaning we may not know.

Servers stream keys of their own, and do not say whether a piece continues the last or replaces it.

- The last piece decides the type. Pieces of another type were placeholders, and are dropped.
- Objects merge key by key, and lists grow. Of numbers and booleans, the last wins.
- Strings join, unless the key names a label, which each piece only repeats.
- The pieces are never changed, so they can be joined again when more have come.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from chatspec._core.native import STREAM_LABELS, is_reasoning_fragment

_LABELS = {"id", "type", "name", "format", *STREAM_LABELS}
_SOUNDS_LIKE_A_LABEL = re.compile(
    r"(^|[_.-])(id|type|kind|name|label|role|model|provider|status|phase|format|version)$",
    re.IGNORECASE,
)


def merged(key: str, pieces: Sequence[object]) -> object:
    """Join the successive values of a key. They are plain JSON, and there is at least one."""
    last = pieces[-1]
    if isinstance(last, dict):
        return merged_objects(piece for piece in pieces if isinstance(piece, dict))
    if isinstance(last, list):
        return [item for piece in pieces if isinstance(piece, list) for item in piece]
    if isinstance(last, str):
        return _merged_strings(key, [piece for piece in pieces if isinstance(piece, str) and piece])
    return last


def merged_objects(pieces: Iterable[Mapping[str, object]]) -> dict[str, object]:
    """Join objects key by key. A null adds nothing."""
    values_by_key: dict[str, list[object]] = {}
    for piece in pieces:
        for key, value in piece.items():
            if value is not None:
                values_by_key.setdefault(key, []).append(value)
    return {key: merged(key, values) for key, values in values_by_key.items()}


def _merged_strings(key: str, pieces: list[str]) -> str:
    if pieces and key in _LABELS:
        return pieces[-1]
    # Equal pieces may be text, as in "ha", "ha". Only the key can tell that they are one label.
    are_all_equal = len(set(pieces)) == 1
    if are_all_equal and _SOUNDS_LIKE_A_LABEL.search(key):
        return pieces[-1]
    return "".join(pieces)


def merged_details(details: list[object]) -> list[object]:
    """Join the fragments of a reasoning list by type and index. Encrypted ones come whole."""
    blocks: list[list[object]] = []
    open_blocks: dict[str, list[object]] = {}
    for detail in details:
        if not (isinstance(detail, dict) and is_reasoning_fragment(detail)):
            blocks.append([detail])
            continue
        key = repr((detail["type"], detail.get("index")))  # An index may not be hashable.
        block = open_blocks.get(key)
        # A signature closes its block, so text after it starts another.
        if block is None or (_is_signed(block[-1]) and detail.get("text")):
            block = open_blocks[key] = []
            blocks.append(block)
        block.append(detail)
    return [block[0] if len(block) == 1 else merged("", block) for block in blocks]


def _is_signed(detail: object) -> bool:
    return isinstance(detail, dict) and bool(detail.get("signature"))
