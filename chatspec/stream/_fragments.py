"""Values that arrive in pieces. Each piece is kept until the end, so that adding one is cheap."""

from __future__ import annotations

import re
from typing import Any

from chatspec._core.content import parse_object
from chatspec._core.json_data import Json, copy_json, describe, encode
from chatspec._core.native import STREAM_LABELS, is_reasoning_fragment
from chatspec._core.shape import CALL_TEXT_KEY
from chatspec.errors import MessageError

MAX_INDEX = 65_535

_LABELS = {"id", "type", "name", "format", *STREAM_LABELS}
# Equal pieces may be text, as in "ha", "ha". Only the key can tell that they are a repeated label.
_NAMES_A_LABEL = re.compile(
    r"(^|[_.-])(id|type|kind|name|label|role|model|provider|status|phase|format|version)$",
    re.IGNORECASE,
)


def fields_of(value: Any) -> Json:
    """View a dict or an SDK object as a dict, far more cheaply than by dumping it."""
    if type(value) is dict:
        return value
    try:
        fields: Json = value.__dict__
        return fields | extra if (extra := value.__pydantic_extra__) else fields
    except AttributeError:
        data = copy_json(value)
    if not isinstance(data, dict):
        raise MessageError(f"expected an object; got {describe(data)}.")
    return data


def expect(value: Any, kind: type, key: str) -> Any:
    """Return the value of a key, having checked its type."""
    if not isinstance(value, kind):
        raise MessageError(f"expected {kind.__name__}; got {describe(value)}.", key)
    return value


def checked_index(index: Any) -> int:
    """Return an index from a chunk, if it is one that a real reply could have."""
    if type(index) is not int or abs(index) > MAX_INDEX:
        raise MessageError(f"expected an integer up to {MAX_INDEX:,}.", "index")
    return index


def merged(key: str, pieces: list[Any]) -> Any:
    """Join the successive values of a key whose meaning we may not know."""
    kind = type(pieces[-1])
    pieces = [piece for piece in pieces if type(piece) is kind]
    if kind is dict:
        by_key: dict[str, list[Any]] = {}
        for piece in pieces:
            for inner, value in piece.items():
                if value is not None:
                    by_key.setdefault(inner, []).append(value)
        return {inner: merged(inner, values) for inner, values in by_key.items()}
    if kind is list:
        return [item for piece in pieces for item in piece]
    if kind is not str:
        return pieces[-1]
    filled = [piece for piece in pieces if piece] or [""]
    is_label = key in _LABELS or (len(set(filled)) == 1 and _NAMES_A_LABEL.search(key))
    return filled[-1] if is_label else "".join(filled)


def merged_details(details: list[Any]) -> list[Any]:
    """Join the fragments of a reasoning list by type and index. Encrypted ones come whole."""
    groups: list[list[Any]] = []
    latest: dict[str, list[Any]] = {}
    for detail in details:
        fields = detail if isinstance(detail, dict) else {}
        key = repr((fields.get("type"), fields.get("index")))
        group = latest.get(key)
        is_fragment = is_reasoning_fragment(fields)
        # A signature closes its block, so text after it starts another.
        if not (group and is_fragment) or (group[-1].get("signature") and fields.get("text")):
            groups.append(group := [])
            latest[key] = group
        group.append(detail)
    return [merged("", group) if len(group) > 1 else group[0] for group in groups]


class Call:
    """One tool call, so far."""

    def __init__(self, order: tuple[int, int]) -> None:
        self.order = order
        self.id = self.name = ""
        self.kind = "function"
        self.text: list[str] = []
        self.others: list[Json] = []

    def is_followed_by(self, text: str) -> bool:
        """Tell whether `text` opens a second JSON object after this call's complete one."""
        closed = bool(self.text) and self.text[-1].endswith("}") and text.startswith("{")
        return closed and len(self.text) < 10_000 and parse_object(self._joined()) is not None

    def is_repeated_by(self, text: str) -> bool:
        """Tell whether `text` is this call's complete arguments over again."""
        if self.kind != "function" or not self.text:
            return False
        if not (text.rstrip().endswith("}") and self._ends_with_brace()):
            return False
        again = parse_object(text)
        # Compared as text, since 1 == True.
        return again is not None and repr(again) == repr(parse_object(self._joined()))

    def _ends_with_brace(self) -> bool:
        last = next((piece for piece in reversed(self.text) if piece.strip()), "")
        return last.rstrip().endswith("}")

    def _joined(self) -> str:
        """Join the pieces, without the `{}` that some servers send before the real arguments."""
        text = "".join(self.text)
        has_placeholder = text.startswith("{}") and text[2:].lstrip().startswith("{")
        return text[2:] if has_placeholder and self.kind == "function" else text

    def whole(self, finished: bool) -> Json:
        """Return the call. Arguments that never came are `{}` only if the reply is finished."""
        others: Json = merged("", self.others) if self.others else {}
        text = self._joined() if self.text or not finished else None
        body = {"name": self.name, CALL_TEXT_KEY[self.kind]: text, **others.pop(self.kind, {})}
        return {"id": self.id, "type": self.kind, self.kind: body, **others}


_CALL_KEYS = frozenset(("index", "id", "type", *CALL_TEXT_KEY))
_BODY_KEYS = frozenset(("name", "parsed_arguments", *CALL_TEXT_KEY.values()))


class Calls:
    """Sorts fragments into calls, whether or not a server's indexes and ids can be trusted."""

    def __init__(self) -> None:
        self.all: list[Call] = []
        self._by_index: dict[int | None, Call] = {}
        self._by_id: dict[tuple[int | None, str], Call] = {}

    def add(self, fragment: Json) -> tuple[Call, str]:
        """Take one fragment, and return its call and the text that it adds."""
        is_custom = "custom" in fragment and (
            fragment["custom"]
            and (fragment.get("type") == "custom" or not fragment.get("function"))
        )
        kind = "custom" if is_custom else "function"
        body = fields_of(fragment.get(kind) or {})
        name, text = body.get("name"), body.get("input" if is_custom else "arguments")
        if type(text) is not str and text is not None:
            text = encode(copy_json(text)).decode()
        index, call_id = fragment.get("index"), fragment.get("id")
        if name or call_id is not None or type(index) is not int or index not in self._by_index:
            index = None if index is None else checked_index(index)
            call_id = "" if call_id is None else str(copy_json(call_id))
            name = expect(name or "", str, "name")
            known = self._by_id.get((None, call_id))
            if known and text and name in ("", known.name) and known.is_repeated_by(text):
                call, text = known, ""
            else:
                call = self._find(index, call_id, name, text or "")
        else:
            call = self._by_index[None] = self._by_index[index]
        if is_custom:
            call.kind = kind
        if text or (text is not None and not call.text):
            call.text.append(text)
        if not (_CALL_KEYS.issuperset(fragment) and _BODY_KEYS.issuperset(body)):
            others = {key: fragment[key] for key in fragment if key not in _CALL_KEYS}
            others[kind] = {key: body[key] for key in body if key not in _BODY_KEYS}
            call.others.append(copy_json(others))
        return call, text or ""

    def _find(self, index: int | None, call_id: str, name: str, text: str) -> Call:
        call = self._by_id.get((index, call_id)) or self._by_index.get(index)
        if call and name and call.name:
            if call_id and call.id:
                is_new = name != call.name or (index, call_id) not in self._by_id
            else:
                is_new = name != call.name or call.is_followed_by(text)
            call = None if is_new else call
        if call is None:
            last = self.all[-1].order[0] if self.all else 0
            self.all.append(call := Call((last if index is None else index, len(self.all))))
        if call_id:
            call.id = call.id or call_id
            self._by_id[index, call_id] = self._by_id[None, call_id] = call
        call.name = call.name or name
        self._by_index[index] = self._by_index[None] = call
        return call
