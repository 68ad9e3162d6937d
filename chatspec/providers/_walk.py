"""The one walk from a repaired thread to turns that are grouped, paired and legal.

It is given a thread in which each call is followed by its one result. It gives writers this:

- Leading system messages are apart from the turns. A later one stands only where the `Rules`
  allow it, and is otherwise marked user text.
- A result is no turn: its reply holds it. The exception is one whose call the server holds.
- Every call has a legal name, and a legal id that no earlier call has. Its result has that id.
- Media that a result cannot hold follow the reply's last result, as one user turn.
- Short turns are put in wherever the API refuses one role after another.

And it keeps to this:

- What it does to a message depends only on those before it, so a thread that grows keeps its
  prefix, and with that its cache and its signed reasoning.
- It changes no message in place. A changed copy shares the `provider_data` of its original, by
  which a writer can find the original.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from chatspec._core.chat import ChatCall, ChatMessage, ChatPart, Role
from chatspec._core.content import SYSTEM_ROLES
from chatspec._core.json_data import encode
from chatspec._core.replies import made_id
from chatspec.errors import ConversionError
from chatspec.providers._restating import (
    as_marked_user,
    can_stand_alone,
    says_anything_else,
    with_legacy_calls_upgraded,
    with_listed_images,
    without_foreign_media,
)
from chatspec.providers._rules import OR_DROP, Target, name_under
from chatspec.thread._repair import Review

EMPTY = "(empty)"
"""Stands where an API needs text and the thread has none."""

_MOVED = "The result is in the next user message."
_LOSSY_REPAIRS = ("pending_call", "unanswered_call", "orphan_result")


class Place(NamedTuple):
    """Where a part is in the caller's own list."""

    message: int
    part: int


@dataclass(slots=True)
class Turn:
    """One Chat message. A reply holds its `results`, in the order that they came."""

    role: Role
    message: ChatMessage
    index: int
    """Its place in the caller's own list, for errors."""
    results: Sequence[Turn] = ()
    call: ChatCall | None = None
    """On a result: the call that it answers, unless the server holds that."""
    joins_previous: bool = False
    """This turn must be merged into the one before it, or into the results before it."""
    places: Sequence[Place] | None = None
    """Where each part came from, if parts were moved."""


class _PlacedPart(NamedTuple):
    part: ChatPart
    place: Place


def walk(thread: Review, target: Target) -> tuple[list[Turn], list[Turn]]:
    """Return the leading system messages, and the turns after them."""
    for finding in thread.findings:
        if finding.code in _LOSSY_REPAIRS and not target.drops:
            way_out = f"Add the result, use repair_messages, {OR_DROP}"
            raise ConversionError(f"{finding.fault} {way_out}", finding.at)
    messages = thread.messages
    if not target.rules.takes_legacy_calls:
        messages = with_legacy_calls_upgraded(messages, thread.origins)

    walked = _Walk(target)
    for index, message in zip(thread.origins, messages, strict=True):
        if "provider_data" in message:
            is_first = not walked.turns
            if not can_stand_alone(message, index, target, is_first):
                continue
        if "images" in message:
            message = with_listed_images(message, index, target)
        role = message["role"]
        if role == "tool":
            walked.add_result(message, index)
        elif role == "assistant":
            walked.add_reply(message, index)
        elif role in SYSTEM_ROLES:
            walked.add_system(message, index)
        else:
            walked.add(Turn(role, message, index))
    walked.flush_moved_media()
    return walked.system, walked.turns


class _Walk:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._rules = target.rules
        self.system: list[Turn] = []
        self.turns: list[Turn] = []
        self._last_role: Role | None = None
        self._is_legal_id = re.compile(target.rules.id_pattern).fullmatch
        self._used_ids: set[str] = set()
        self._legal_names: dict[str, str] = {}
        # The newest reply's legal calls, by their original ids, which its results still have.
        self._open_calls: dict[str, ChatCall] = {}
        self._results: list[Turn] = []
        self._moved: list[_PlacedPart] = []

    def add(self, turn: Turn) -> None:
        if self._moved:
            self.flush_moved_media()
        role = turn.role
        if role == self._last_role:
            turn.joins_previous = self._rules.alternates
        elif role == "user" and self._last_role == "tool":
            if self._target.own(turn.message).get("joined"):
                turn.joins_previous = True  # It came from this API in one turn with the results.
            elif self._rules.reply_after_results:
                self._add_filler("assistant", "OK", turn.index)
        self.turns.append(turn)
        self._last_role = role

    def _add_filler(self, role: Role, text: str, index: int) -> None:
        self.add(Turn(role, {"role": role, "content": text}, index))

    def add_system(self, message: ChatMessage, index: int) -> None:
        turn = Turn(message["role"], message, index)
        if not self.turns:
            turn.joins_previous = self._rules.alternates and bool(self.system)
            self.system.append(turn)
            return
        self.flush_moved_media()
        last_role = "system" if self._last_role == "developer" else self._last_role
        if last_role in self._rules.system_after or self._target.own(message).get("inline"):
            self.add(turn)
            return
        marked = as_marked_user(message)
        if marked is not None:
            self.add(Turn("user", marked, index))

    def add_reply(self, message: ChatMessage, index: int) -> None:
        if "provider_data" in message or "images" in message or "audio" in message:
            message = without_foreign_media(message, index, self._target)
        calls = message.get("tool_calls")
        has_content = calls or message.get("content")
        if not has_content and not says_anything_else(message, self._target):
            return
        if self._moved:
            self.flush_moved_media()
        if self._last_role in (None, "assistant") and self._needs_user_first(bool(calls)):
            self._add_filler("user", EMPTY, index)

        turn = Turn("assistant", message, index)
        self._open_calls = {}
        if calls:
            turn.results = self._results = []
            legal_calls = []
            for position, call in enumerate(calls):
                legal = self._open_calls[call["id"]] = self._legal(call, index, position)
                legal_calls.append(legal)
            if legal_calls != calls:
                turn.message = {**message, "tool_calls": legal_calls}
        self.add(turn)

    def _needs_user_first(self, has_calls: bool) -> bool:
        """Judge a reply that starts the thread or follows another."""
        if self._last_role is None and self._rules.starts_with_user:
            return True
        return has_calls and self._rules.calls_follow_user

    def _legal(self, call: ChatCall, index: int, position: int) -> ChatCall:
        """Return the call, or a copy of it that has a kind, a name and an id that the API takes."""
        call_id = call["id"]
        while call_id in self._used_ids or not self._is_legal_id(call_id):
            call_id = self._made_id(call_id)
        self._used_ids.add(call_id)

        kind = call["type"]
        given_name = call[kind]["name"]
        name = self._legal_names.get(given_name)
        if name is None:
            name = self._legal_names[given_name] = name_under(self._rules, given_name)

        if kind == "custom" and not self._rules.takes_custom_tools:
            self._target.lose("a custom tool call", index, "tool_calls", position)
            arguments = encode({"input": call["custom"]["input"]}).decode()
            return {
                "id": call_id,
                "type": "function",
                "function": {"name": name, "arguments": arguments},
            }
        if call_id == call["id"] and name == given_name:
            return call
        if kind == "custom":
            return {**call, "id": call_id, "custom": {**call["custom"], "name": name}}
        return {**call, "id": call_id, "function": {**call["function"], "name": name}}

    def _made_id(self, refused_id: str) -> str:
        call_id = made_id(refused_id, len(self._used_ids))
        length = self._rules.made_id_length
        return call_id[-length:] if length else call_id

    def add_result(self, message: ChatMessage, index: int) -> None:
        call = self._open_calls.pop(message["tool_call_id"], None)
        if call is not None and call["id"] != message["tool_call_id"]:
            message = {**message, "tool_call_id": call["id"]}
        result = Turn("tool", message, index, call=call)
        content = message["content"]
        if type(content) is list:
            self._move_media(result, content)
        if call is None:  # The server holds it.
            self.turns.append(result)
        else:
            self._results.append(result)
        self._last_role = "tool"

    def _move_media(self, result: Turn, parts: list[ChatPart]) -> None:
        staying, moving = [], []
        for position, part in enumerate(parts):
            placed = _PlacedPart(part, Place(result.index, position))
            if part["type"] == "text" or self._rules.fits_in_result(part, result.message):
                staying.append(placed)
            else:
                moving.append(placed)
        if not moving:
            return
        place = moving[0].place
        heading = f"From call {result.message['tool_call_id']}:"
        self._moved += [_PlacedPart({"type": "text", "text": heading}, place), *moving]
        if not staying:
            staying.append(_PlacedPart({"type": "text", "text": _MOVED}, place))
        result.message = {**result.message, "content": [placed.part for placed in staying]}
        result.places = [placed.place for placed in staying]

    def flush_moved_media(self) -> None:
        """Add the media that the newest results could not hold, as a user turn."""
        if not self._moved:
            return
        parts = [placed.part for placed in self._moved]
        places = [placed.place for placed in self._moved]
        self._moved = []
        self.add(Turn("user", {"role": "user", "content": parts}, places[0].message, places=places))
