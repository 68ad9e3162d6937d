"""The one walk from a repaired thread to turns that are grouped, paired and legal.

What it does to a message depends only on those before it, so a thread that grows keeps its prefix.
It changes no message in place.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from chatspec._core.blocks import holds_compaction
from chatspec._core.content import SYSTEM_ROLES, parts_of, text_of
from chatspec._core.json_data import Json, encode
from chatspec._core.packing import pack
from chatspec._core.provider_data import data_of
from chatspec._core.replies import is_blank, made_id
from chatspec.errors import ConversionError, MessageError
from chatspec.messages._media import with_images_as_parts
from chatspec.providers._raw import at
from chatspec.providers._rules import OR_DROP, Target
from chatspec.thread._repair import Review, review

EMPTY = "(empty)"
_SYSTEM_MARK = "[SYSTEM]: "
_MOVED = {"type": "text", "text": "The result is in the next user message."}
_LOSSY_REPAIRS = ("pending_call", "unanswered_call", "orphan_result")

_Placed: TypeAlias = tuple[Json, tuple[int, int]]


@dataclass(slots=True)
class Turn:
    """One Chat message. A reply holds its `results`, in the order that they came."""

    role: str
    message: Json
    index: int
    """Its place in the caller's own list, for errors."""
    results: Sequence[Turn] = ()
    call: Json | None = None
    """On a result: the call that it answers, unless the server holds that."""
    joins_previous: bool = False
    """This turn must be merged into the one before it, or into the results before it."""
    places: Sequence[tuple[int, int]] | None = None
    """Where each part came from, if parts were moved: a message's index, and a position in it."""


def walk(thread: Review, target: Target) -> tuple[list[Turn], list[Turn]]:
    """Return the leading system messages, and the turns after them."""
    for finding in thread.findings:
        if finding.code in _LOSSY_REPAIRS and not target.drops:
            way_out = f"Add the result, use repair_messages, {OR_DROP}"
            raise ConversionError(f"{finding.fault} {way_out}", finding.at)
    state = _Walk(target)
    messages = thread.messages
    if not target.rules.takes_legacy_calls:
        messages = _with_legacy_calls_upgraded(messages, thread.origins)
    for index, message in zip(thread.origins, messages, strict=True):
        if "provider_data" in message and not state.can_send(message, index):
            continue
        if "images" in message:
            message = _with_listed_images(message, index, target)
        role = message["role"]
        if role == "tool":
            state.add_result(message, index)
        elif role == "assistant":
            state.add_reply(message, index)
        elif role in SYSTEM_ROLES:
            state.add_system(message, index)
        else:
            state.add(Turn(role, message, index))
    state.flush_moved_media()
    return state.system, state.turns


def _with_listed_images(message: Json, index: int, target: Target) -> Json:
    try:
        return with_images_as_parts(message)
    except MessageError:
        target.lose("images that are neither URLs nor base64", index, "images")
        return {key: value for key, value in message.items() if key != "images"}


class _Walk:
    def __init__(self, target: Target) -> None:
        self._target, self._rules = target, target.rules
        self.system: list[Turn] = []
        self.turns: list[Turn] = []
        self._last_role: str | None = None
        self._results: list[Turn] = []
        self._open_calls: dict[str, Json] = {}  # By the id that their results have.
        self._used_ids: set[str] = set()
        self._names: dict[str, str] = {}
        self._moved: list[_Placed] = []

    def can_send(self, message: Json, index: int) -> bool:
        """Refuse another provider's message that means nothing without its server."""
        data = data_of(message)
        if data.get("provider") == self._target.name:
            return True
        is_held = "continues" in data or "call_is_held" in data
        if is_held or (not self.turns and holds_compaction(message)):
            self._target.lose("a thread whose earlier turns only its provider has", index)
        return "call_is_held" not in data

    def add(self, turn: Turn) -> None:
        if self._moved:
            self.flush_moved_media()
        role = turn.role
        if role == "user" and self._last_role == "tool":
            if self._target.own(turn.message).get("joined"):
                turn.joins_previous = True
            elif self._rules.reply_after_results:
                self.add(Turn("assistant", {"role": "assistant", "content": "OK"}, turn.index))
        elif role == self._last_role:
            turn.joins_previous = self._rules.alternates
        self.turns.append(turn)
        self._last_role = role

    def add_system(self, message: Json, index: int) -> None:
        if not self.turns:
            joins = self._rules.alternates and bool(self.system)
            self.system.append(Turn(message["role"], message, index, joins_previous=joins))
            return
        self.flush_moved_media()
        last_role = "system" if self._last_role in SYSTEM_ROLES else self._last_role
        if last_role in self._rules.system_after or self._target.own(message).get("inline"):
            self.add(Turn(message["role"], message, index))
        elif text_of(message).strip() or any(part["type"] != "text" for part in parts_of(message)):
            self.add(Turn("user", _as_marked_user(message), index))

    def add_reply(self, message: Json, index: int) -> None:
        calls = message.get("tool_calls")
        if not message.keys() <= _USUAL_KEYS and not self._is_own_and_usual(message):
            message = self._without_foreign_media(message, index)
            if not self._says_anything(message):
                return
        if self._moved:
            self.flush_moved_media()
        is_first = self._last_role is None
        follows_no_user = is_first or self._last_role == "assistant"
        if (is_first and self._rules.starts_with_user) or (
            calls and follows_no_user and self._rules.calls_follow_user
        ):
            self.add(Turn("user", {"role": "user", "content": EMPTY}, index))
        turn = Turn("assistant", message, index)
        self._open_calls = {}
        if calls:
            turn.results = self._results = []
            legal = []
            for number, call in enumerate(calls):
                legal.append(self._legal(call, index, number))
            if legal != calls:
                turn.message = {**message, "tool_calls": legal}
        self.add(turn)

    def _is_own_and_usual(self, message: Json) -> bool:
        return message.keys() <= _USUAL_OWN_KEYS and "layout" in self._target.own(message)

    def _without_foreign_media(self, message: Json, index: int) -> Json:
        data = data_of(message)
        if data.get("provider") != self._target.name:
            for position, slot in enumerate(data.get("layout", ())):
                if slot.get("is_content"):
                    path = (index, "provider_data", "layout", position)
                    self._target.lose("media or an item that only its provider has", *path)
        if message.get("images") and "images" not in self._rules.reply_media:
            self._target.lose("images that a model made", index, "images")
            message = {key: value for key, value in message.items() if key != "images"}
        if not is_blank(message.get("audio")) and "audio" not in self._rules.reply_media:
            message = self._with_transcript(message, index)
        return message

    def _with_transcript(self, message: Json, index: int) -> Json:
        """Only the server that spoke a reply can look its audio up."""
        message = dict(message)
        transcript = message.pop("audio").get("transcript")
        if not message.get("content"):
            if transcript and isinstance(transcript, str):
                message["content"] = transcript
            else:
                self._target.lose("a spoken reply with no transcript", index, "audio")
        return message

    def _says_anything(self, message: Json) -> bool:
        if message.get("content") or message.get("tool_calls"):
            return True
        others = ("refusal", "audio", "function_call", "images")
        has_layout = "layout" in self._target.own(message)
        return has_layout or not all(is_blank(message.get(key)) for key in others)

    def _legal(self, call: Json, index: int, number: int) -> Json:
        """Return a call with a legal name and a legal id that no earlier call has."""
        call_id, kind = call["id"], call["type"]
        while call_id in self._used_ids or not self._rules.is_legal_id(call_id):
            call_id = made_id(call_id, len(self._used_ids))[-(self._rules.made_id_length or 0) :]
        self._used_ids.add(call_id)
        name = call[kind]["name"]
        if name not in self._names:
            self._names[name] = self._rules.legal_name(name)
        legal = call
        if kind == "custom" and not self._rules.takes_custom_tools:
            self._target.lose("a custom tool call", index, "tool_calls", number)
            arguments = encode({"input": call[kind]["input"]}).decode()
            function = {"name": self._names[name], "arguments": arguments}
            legal = {"id": call_id, "type": "function", "function": function}
        elif call_id != call["id"] or name != self._names[name]:
            legal = {**call, "id": call_id, kind: {**call[kind], "name": self._names[name]}}
        self._open_calls[call["id"]] = legal
        return legal

    def add_result(self, message: Json, index: int) -> None:
        call = self._open_calls.pop(message["tool_call_id"], None)
        if call is not None and call["id"] != message["tool_call_id"]:
            message = {**message, "tool_call_id": call["id"]}
        turn = Turn("tool", message, index, (), call)
        if type(message["content"]) is list:
            self._move_media(turn)
        (self.turns if call is None else self._results).append(turn)
        self._last_role = "tool"

    def _move_media(self, result: Turn) -> None:
        staying, moving = list[_Placed](), list[_Placed]()
        for position, part in enumerate(result.message["content"]):
            placed = part, (result.index, position)
            fits = part["type"] == "text" or self._rules.fits_in_result(part, result.message)
            (staying if fits else moving).append(placed)
        if not moving:
            return
        first = moving[0][1]
        heading = {"type": "text", "text": f"From call {result.message['tool_call_id']}:"}
        self._moved += [(heading, first), *moving]
        staying = staying or [(dict(_MOVED), first)]
        result.message = {**result.message, "content": [part for part, _ in staying]}
        result.places = [place for _, place in staying]

    def flush_moved_media(self) -> None:
        """Media that no result can hold follow the last result, as a user turn."""
        if self._moved:
            moved, self._moved = self._moved, []
            message = {"role": "user", "content": [part for part, _ in moved]}
            places = [place for _, place in moved]
            self.add(Turn("user", message, places[0][0], places=places))


_USUAL_KEYS = frozenset(("role", "content", "tool_calls"))
_USUAL_OWN_KEYS = _USUAL_KEYS | {"provider_data"}


def _as_marked_user(message: Json) -> Json:
    """Restate a late system message, for a target that has no place for one."""
    content = message["content"]
    if type(content) is str:
        return {"role": "user", "content": _SYSTEM_MARK + content}
    first, *others = content
    if first["type"] != "text":
        first, others = {"type": "text", "text": ""}, content
    return {"role": "user", "content": [{**first, "text": _SYSTEM_MARK + first["text"]}, *others]}


def _with_legacy_calls_upgraded(messages: list[Json], origins: list[int]) -> list[Json]:
    upgraded = messages
    for position, message in enumerate(messages):
        if "function_call" in message or message["role"] == "function":
            if upgraded is messages:
                upgraded = list(messages)
            if upgraded[position] is message:
                _upgrade_legacy_call(upgraded, position, origins[position])
    return upgraded


def _upgrade_legacy_call(thread: list[Json], position: int, index: int) -> None:
    """Turn a `function_call` and its `function` message into a call and its result."""
    message, following = dict(thread[position]), thread[position + 1 : position + 2]
    if message["role"] == "function":
        raise ConversionError("the function message follows no function_call.", index)
    thread[position] = message
    call = message.pop("function_call")
    if is_blank(call):
        return
    if [one["role"] for one in following] != ["function"] or message["role"] != "assistant":
        raise ConversionError("the function_call has no result. Add it.", index)
    call_id = made_id(position)
    reply = {"role": "assistant", "tool_calls": [{"id": call_id, "function": call}]}
    result = {"role": "tool", "tool_call_id": call_id, "content": following[0].get("content") or ""}
    with at(index):
        reply, thread[position + 1] = review(pack([reply, result])).messages
    message["tool_calls"] = reply["tool_calls"]
