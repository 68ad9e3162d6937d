"""Find a turn by its record ids, or by the id that a page gave its user message.

A page names a message before it is stored. So an alias is a note about the next user message.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from chatspec._core.json_data import Json
from chatspec.state._entries import ALIAS, REPLIES, USER, meta_of, note_entry
from chatspec.state._log import Log, Tail, steadily
from chatspec.state._store import Change, Entry

_FIRST_PAGE = 32


class Turn(NamedTuple):
    """A stored user message. `next_id` is the record id of the first reply or question after it."""

    question: Json
    question_id: str
    ids: set[str]
    next_id: str | None
    has_alias: bool


class _Found(NamedTuple):
    question: Entry
    ids: set[str]
    next_id: str | None
    has_alias: bool = False


def add_alias(log: Log, alias: str) -> None:
    """Give the next user message a second id."""
    log.write(Change([note_entry(ALIAS, None, {"alias": alias})]))


def find_turn(log: Log, *ids: object) -> Turn | None:
    """Return the newest turn that has one of these as its alias, or as a record id."""
    tail = Tail(log, _FIRST_PAGE)
    wanted = {one for one in ids if isinstance(one, str)}

    def find() -> Turn | None:
        turns = _turns_backwards(tail)
        return _turn(tail, next((turn for turn in turns if turn.ids & wanted), None))

    return steadily(find)


def last_turn(log: Log) -> Turn | None:
    """Return the newest turn."""
    tail = Tail(log, _FIRST_PAGE)
    return steadily(lambda: _turn(tail, next(_turns_backwards(tail), None)))


def _turn(tail: Tail, found: _Found | None) -> Turn | None:
    if found is None:
        return None
    question = tail.message(found.question)
    return Turn(question, found.question.id, found.ids, found.next_id, found.has_alias)


def _turns_backwards(tail: Tail) -> Iterator[_Found]:
    found: _Found | None = None  # It is yielded once we know whether an alias comes before it.
    replies: set[str] = set()
    next_id = None
    for _, entry in tail.backwards():
        if found is not None and entry.kind in (ALIAS, USER, *REPLIES):
            if entry.kind == ALIAS:
                found.ids.add(meta_of(entry).get("alias", entry.id))
                found = found._replace(has_alias=True)
            yield found
            found = None
        if entry.kind == USER:
            found, replies = _Found(entry, {entry.id, *replies}, next_id), set()
            next_id = entry.id
        elif entry.kind in REPLIES:
            replies.add(entry.id)
            next_id = entry.id
    if found is not None:
        yield found
