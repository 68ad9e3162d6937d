"""Remove or copy part of a thread, without forgetting that a call has started."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from chatspec._core.chat import ChatMessage
from chatspec._core.ids import reply_id_of
from chatspec.errors import ConflictError, UsageError
from chatspec.state._calls import Claims, last_reply, wait_note
from chatspec.state._entries import APPROVAL, CLAIM, QUESTIONS, REPLIES, RESULT, SYSTEM, note_entry
from chatspec.state._log import Log, Rewritten, Tail, steadily
from chatspec.state._store import ABSENT, Change, Entry


def clear(log: Log) -> None:
    """Remove every entry."""
    while True:
        page = log.read()
        if not page.size or log.write(Change(expect=page.version, keep=0)) is not None:
            return


def undo(log: Log, record_id: str | None) -> list[ChatMessage]:
    """Remove a record and all after it, or else the last turn. Return the messages."""
    return steadily(partial(_undo, Tail(log, 16), record_id))


def _undo(tail: Tail, record_id: str | None) -> list[ChatMessage]:
    start = _last_turn(tail) if record_id is None else _find(tail, record_id)
    later = tail.since(start)
    if not later:
        return []
    staying = _about_earlier_calls(later)
    if later[0].kind == RESULT:  # Results are removed on purpose, and only their claims stay.
        staying = [entry for entry in staying if entry.message is None]
    staying_ids = {entry.id for entry in staying}
    removed = tail.messages([entry for entry in later if entry.id not in staying_ids])
    notes = _claims_for_lost_results(tail, start) + _waits_for_withdrawn_calls(tail, start)
    if not tail.write(staying + notes, keep=start):
        raise Rewritten
    return removed


def _claims_for_lost_results(tail: Tail, cut: int) -> list[Entry]:
    """A result that was imported or added by hand has no claim to show that its call has run."""
    reply = last_reply(tail, cut)
    if reply is None or not any(entry.kind == RESULT for entry in tail.since(cut)):
        return []
    answered = filter(reply.is_answered, range(len(reply.calls)))
    return [note_entry(CLAIM, reply.key(at)) for at in answered if not reply.has_started(at)]


def _waits_for_withdrawn_calls(tail: Tail, cut: int) -> list[Entry]:
    """The message that withdrew an approved call is going. That does not approve it again."""
    reply = last_reply(tail, cut)
    if reply is None or not reply.is_closed:
        return []
    approved = {key: pause for key, pause in reply.pauses.items() if pause.is_approved}
    return [wait_note(key, approved[key]) for key in approved if not reply.claims.has_started(key)]


def _about_earlier_calls(entries: list[Entry]) -> list[Entry]:
    """Return the notes and late results among entries whose reply is not."""
    ids = {entry.id for entry in entries}
    return [one for one in entries if one.call is not None and reply_id_of(one.call) not in ids]


def _find(tail: Tail, record_id: str) -> int:
    for seq, entry in tail.backwards():
        if entry.id == record_id and entry.message is not None:
            return seq
    raise UsageError(f"Thread {tail.log.thread_id!r} has no record {record_id!r}.")


def _last_turn(tail: Tail) -> int:
    """Return the place of the last question that parts no call from a result that pairs by id."""
    awaited: set[str] = set()  # The ids of results whose calls have not been passed yet.
    last_question = None
    first = tail.size  # Of the messages that are not system ones.
    for seq, entry in tail.backwards():
        if entry.kind in QUESTIONS:
            if not awaited:
                return seq
            if last_question is None:
                last_question = seq
        elif entry.kind == RESULT and entry.call is None:
            awaited.add(tail.message(entry).get("tool_call_id", ""))
        elif entry.kind in REPLIES and awaited:
            awaited -= {call["id"] for call in tail.message(entry).get("tool_calls") or ()}
        if entry.message is not None and entry.kind != SYSTEM:
            first = seq
    if awaited and last_question is not None:  # Those results have no call at all.
        return last_question
    return first


def fork(source: Log, target: Log, record_id: str | None) -> None:
    """Copy a thread, up to and including a record, to one that does not exist yet."""
    tail = Tail(source)
    stop = tail.size if record_id is None else _find(tail, record_id) + 1
    notes = [entry for entry in _about_earlier_calls(tail.since(stop)) if entry.message is None]
    entries = without_holders([*tail.entries[:stop], *notes, *_claims_for_lost_results(tail, stop)])
    entries = _without_unused_approvals(entries)
    if target.write(Change(entries, ABSENT, settings=tail.settings)) is None:
        raise ConflictError(f"Thread {target.thread_id!r} exists already. Fork to a new id.")


def _without_unused_approvals(entries: list[Entry]) -> list[Entry]:
    """One approval must not let a call run in two threads."""
    claims = Claims(entries)
    return [one for one in entries if one.kind != APPROVAL or claims.has_started(one.call or "")]


def without_holders(entries: Iterable[Entry]) -> list[Entry]:
    """No result will come to a copy, so there a running call is an interrupted one."""
    return [entry._replace(meta=None) if entry.kind == CLAIM else entry for entry in entries]
