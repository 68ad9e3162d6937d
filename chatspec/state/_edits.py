"""Remove or copy part of a thread, without forgetting that a call has started.

An undo or a fork makes a *cut*, and drops the entries from there on. But a call from before the cut
may have notes after it, so those are carried over. No edit then lets a call run twice, or run on an
approval that a later message withdrew.
"""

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

_USUAL_TURN = 16  # Entries.


def clear(log: Log) -> None:
    """Remove every entry."""
    while True:
        page = log.read()
        if not page.size or log.write(Change(expect=page.version, keep=0)) is not None:
            return


def undo(log: Log, record_id: str | None) -> list[ChatMessage]:
    """Remove a record and all after it, or else the last turn. Return the messages."""
    return steadily(partial(_undo, Tail(log, _USUAL_TURN), record_id))


def _undo(tail: Tail, record_id: str | None) -> list[ChatMessage]:
    cut = _last_turn(tail) if record_id is None else _find(tail, record_id)
    later = tail.since(cut)
    if not later:
        return []
    staying = _about_earlier_calls(later)
    if later[0].kind == RESULT:  # Results are removed on purpose, and only their claims stay.
        staying = [entry for entry in staying if entry.message is None]
    staying_ids = {entry.id for entry in staying}
    removed = tail.messages([entry for entry in later if entry.id not in staying_ids])
    notes = _claims_for_lost_results(tail, cut) + _waits_for_withdrawn_calls(tail, cut)
    if not tail.write(staying + notes, keep=cut):
        raise Rewritten
    return removed


def _claims_for_lost_results(tail: Tail, cut: int) -> list[Entry]:
    """A result that was imported or added by hand has no claim to show that its call has run."""
    reply = last_reply(tail, cut)
    if reply is None or not any(entry.kind == RESULT for entry in tail.since(cut)):
        return []
    claims = []
    for index in range(len(reply.calls)):
        if reply.is_answered(index) and not reply.has_started(index):
            claims.append(note_entry(CLAIM, reply.key(index)))
    return claims


def _waits_for_withdrawn_calls(tail: Tail, cut: int) -> list[Entry]:
    """An undo may reopen a reply that a message closed. Its unused approvals must be asked anew."""
    reply = last_reply(tail, cut)
    if reply is None or not reply.is_closed:
        return []
    waits = []
    for key, pause in reply.pauses.items():
        if pause.is_approved and not reply.claims.has_started(key):
            waits.append(wait_note(key, pause))
    return waits


def _about_earlier_calls(entries: list[Entry]) -> list[Entry]:
    """Return the notes and results that are about a reply from before these entries."""
    ids = {entry.id for entry in entries}
    return [one for one in entries if one.call is not None and reply_id_of(one.call) not in ids]


def _find(tail: Tail, record_id: str) -> int:
    for seq, entry in tail.backwards():
        if entry.id == record_id and entry.message is not None:
            return seq
    raise UsageError(f"Thread {tail.log.thread_id!r} has no record {record_id!r}.")


def _last_turn(tail: Tail) -> int:
    """Return the place of the last question, or with none, of the first non-system message.

    A question is passed over if it lies between a call and a result that was added by hand. Such a
    result names no call, so it could not be carried over the cut.
    """
    awaited: set[str] = set()  # The call ids of such results, until their calls are passed.
    last_question = None
    first = tail.size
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
    cut = tail.size if record_id is None else _find(tail, record_id) + 1
    notes = [entry for entry in _about_earlier_calls(tail.since(cut)) if entry.message is None]
    entries = tail.entries[:cut] + notes + _claims_for_lost_results(tail, cut)
    entries = _without_unused_approvals(without_holders(entries))
    if target.write(Change(entries, ABSENT, settings=tail.settings)) is None:
        raise ConflictError(f"Thread {target.thread_id!r} exists already. Fork to a new id.")


def _without_unused_approvals(entries: list[Entry]) -> list[Entry]:
    """One approval must not let a call run in two threads."""
    claims = Claims(entries)
    return [one for one in entries if one.kind != APPROVAL or claims.has_started(one.call or "")]


def without_holders(entries: Iterable[Entry]) -> list[Entry]:
    """No result will come to a copy, so there a running call is an interrupted one."""
    return [entry._replace(meta=None) if entry.kind == CLAIM else entry for entry in entries]
