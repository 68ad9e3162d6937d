"""What a log says about calls that wait: for a person's decision, or for a result from outside."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from chatspec._core.chat import ChatCall
from chatspec.schema import CallInfo
from chatspec.schema._call_info import WaitsFor
from chatspec.schema._shape import parse_arguments
from chatspec.state._entries import APPROVAL, WAIT, Meta, meta_of, note_entry
from chatspec.state._store import Entry


class Pause(NamedTuple):
    """Why a call has waited, and with which arguments."""

    waits_for: WaitsFor
    tool: str
    arguments: str
    is_approved: bool = False

    def describe(self, call: ChatCall, key: str) -> CallInfo:
        is_custom = call["type"] == "custom"
        arguments = self.arguments if is_custom else parse_arguments(self.arguments)
        return CallInfo(call["id"], self.tool, arguments, key, self.waits_for)


def wait_note(key: str, pause: Pause) -> Entry:
    """Return the note that makes a call wait."""
    meta: Meta = {"waits_for": pause.waits_for, "tool": pause.tool, "arguments": pause.arguments}
    return note_entry(WAIT, key, meta)


class Pauses(dict[str, Pause]):
    """The newest pause of each call, by its key."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        for entry in entries:
            self.note(entry)

    def note(self, entry: Entry) -> None:
        if entry.call is None:
            return
        if entry.kind == WAIT:
            meta = meta_of(entry)
            waits_for: WaitsFor = "result" if meta.get("waits_for") == "result" else "approval"
            self[entry.call] = Pause(waits_for, meta.get("tool", ""), meta.get("arguments", "{}"))
        elif entry.kind == APPROVAL and entry.call in self:
            self[entry.call] = self[entry.call]._replace(is_approved=True)

    def awaited_by(self, key: str) -> WaitsFor | None:
        """Return what a call with no result still waits for."""
        pause = self.get(key)
        return None if pause is None or pause.is_approved else pause.waits_for
