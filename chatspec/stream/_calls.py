"""Sorting the fragments of tool calls into calls.

OpenAI gives each call an index, and sends its id and name once. Other servers leave the index out,
put every call at index 0, repeat the id and name, or send a finished call over again. So:

- A fragment belongs to the call with its index and id, or else to the latest at its index. With no
  index, it belongs to the call with its id, or else to the call of the fragment before.
- Only a name ends that call and starts another: a new name, a name with a new id, or, where ids
  are missing, a name with a second JSON object.
- A call keeps its first id and its first name.
- No text is dropped but a leading `{}` and a repeat of the complete arguments.
- Text is kept in pieces, and joined only when a fragment might be a new call or a repeat.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from chatspec._core.content import parse_object
from chatspec._core.json_data import copy_json, encode
from chatspec._core.shape import CALL_TEXT_KEY
from chatspec.stream._fields import checked_index, expect, fields_of
from chatspec.stream._fragments import merged_objects

_CALL_KEYS = frozenset(("index", "id", "type", *CALL_TEXT_KEY))
_BODY_KEYS = frozenset(("name", "parsed_arguments", *CALL_TEXT_KEY.values()))
_MAX_PIECES_TO_PARSE = 10_000  # Or a stream of "}" and "{" would take quadratic time.

_new = tuple.__new__  # Twice as fast as a named tuple's own constructor.


class CallDelta(NamedTuple):
    """New argument text for the call that was the `position`th to open."""

    position: int
    name: str
    arguments: str


class _Label(NamedTuple):
    """What a fragment says of its call. An id or name that it leaves out is empty."""

    at: int | None
    """The fragment's `index`. A field of that name would hide `tuple.index`."""
    id: str
    name: str


class _Call:
    """One tool call, so far."""

    def __init__(self, index: int, position: int) -> None:
        self.index = index
        self.position = position
        self.id = ""
        self.name = ""
        self.kind = "function"
        self.pieces: list[str] = []
        self.unknown_keys: list[dict[str, object]] = []

    def is_followed_by(self, text: str) -> bool:
        """Tell whether `text` opens a second JSON object after this call's complete one."""
        if not 0 < len(self.pieces) < _MAX_PIECES_TO_PARSE:
            return False
        braces_meet = self.pieces[-1].endswith("}") and text.startswith("{")
        return braces_meet and parse_object(self._text()) is not None

    def is_repeated_by(self, text: str) -> bool:
        """Tell whether `text` is this call's complete arguments over again."""
        if self.kind != "function" or not text.rstrip().endswith("}"):
            return False
        last_piece = next((piece for piece in reversed(self.pieces) if piece.strip()), "")
        if not last_piece.rstrip().endswith("}"):
            return False
        again = parse_object(text)
        # Compared as text, since 1 == True.
        return again is not None and repr(again) == repr(parse_object(self._text()))

    def _text(self) -> str:
        """Join the pieces, without the `{}` that some servers send before the real arguments."""
        text = "".join(self.pieces)
        has_placeholder = text.startswith("{}") and text[2:].lstrip().startswith("{")
        if has_placeholder and self.kind == "function":
            return text[2:]
        return text

    def whole(self, is_finished: bool) -> dict[str, object]:
        """Return the call as a message has it."""
        # `reply_message` turns None into `{}`. Until the reply ends, more text may yet come.
        text = None if is_finished and not self.pieces else self._text()
        body: dict[str, object] = {"name": self.name, CALL_TEXT_KEY[self.kind]: text}
        unknown = merged_objects(self.unknown_keys)
        body |= expect(unknown.pop(self.kind, {}), dict, self.kind)
        return {"id": self.id, "type": self.kind, self.kind: body, **unknown}


class Calls:
    """The calls of one choice, so far."""

    def __init__(self) -> None:
        self._calls: list[_Call] = []
        # Each call is also filed under the index None, for a fragment that has no index.
        self._latest_at: dict[int | None, _Call] = {}
        self._by_id: dict[tuple[int | None, str], _Call] = {}

    def add(self, fragments: list[object]) -> tuple[CallDelta, ...]:
        """Take the fragments of one delta, and return what each adds."""
        added = []
        for fragment in fragments:
            added.append(self._add(fields_of(fragment)))
        return tuple(added)

    def _add(self, fragment: Mapping[str, object]) -> CallDelta:
        kind = "function"
        if "custom" in fragment and _is_custom(fragment):
            kind = "custom"
        body = fields_of(fragment.get(kind) or {})
        text = body.get(CALL_TEXT_KEY[kind])
        if type(text) is not str and text is not None:  # Some servers send the object itself.
            text = encode(copy_json(text)).decode()

        index, call_id, name = fragment.get("index"), fragment.get("id"), body.get("name")
        if call_id is None and not name and type(index) is int and index in self._latest_at:
            # The usual fragment, which only continues a call. `_place` would agree, more slowly.
            call = self._latest_at[None] = self._latest_at[index]
        else:
            call, is_repeat = self._place(_checked_label(index, call_id, name), text or "")
            if is_repeat:
                text = ""

        if kind == "custom":
            call.kind = kind
        if text or (text is not None and not call.pieces):  # "" shows that the text has begun.
            call.pieces.append(text)
        if not (_CALL_KEYS.issuperset(fragment) and _BODY_KEYS.issuperset(body)):
            unknown = {key: fragment[key] for key in fragment if key not in _CALL_KEYS}
            unknown[kind] = {key: body[key] for key in body if key not in _BODY_KEYS}
            call.unknown_keys.append(copy_json(unknown))
        return _new(CallDelta, (call.position, call.name, text or ""))

    def _place(self, label: _Label, text: str) -> tuple[_Call, bool]:
        """Return the call of a fragment, and whether the fragment only repeats it."""
        index, call_id, name = label
        same_id = self._by_id.get((None, call_id))
        if same_id and name in ("", same_id.name) and same_id.is_repeated_by(text):
            return same_id, True

        call = self._by_id.get((index, call_id)) or self._latest_at.get(index)
        if call is None or self._starts_another(call, label, text):
            call = self._open(index)
        call.id = call.id or call_id
        call.name = call.name or name
        if call_id:
            self._by_id[index, call_id] = self._by_id[None, call_id] = call
        self._latest_at[index] = self._latest_at[None] = call
        return call, False

    def _starts_another(self, call: _Call, label: _Label, text: str) -> bool:
        if not (label.name and call.name):
            return False
        if label.name != call.name:
            return True
        if label.id and call.id:
            return (label.at, label.id) not in self._by_id
        return call.is_followed_by(text)

    def _open(self, index: int | None) -> _Call:
        if index is None:  # It sorts after the call that opened before it.
            index = self._calls[-1].index if self._calls else 0
        call = _Call(index, position=len(self._calls))
        self._calls.append(call)
        return call

    def whole(self, is_finished: bool) -> list[dict[str, object]]:
        """Return the calls by their indexes, and otherwise in the order that they opened."""
        in_order = sorted(self._calls, key=lambda call: call.index)
        return [call.whole(is_finished) for call in in_order]


def _checked_label(index: object, call_id: object, name: object) -> _Label:
    return _Label(
        None if index is None else checked_index(index),
        "" if call_id is None else str(copy_json(call_id)),
        expect(name or "", str, "name"),
    )


def _is_custom(fragment: Mapping[str, object]) -> bool:
    """Some servers send both bodies, and only a call's first fragment has its type."""
    if not fragment["custom"]:
        return False
    return fragment.get("type") == "custom" or not fragment.get("function")
