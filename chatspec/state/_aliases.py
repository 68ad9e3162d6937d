"""Find a turn by its record ids, or by the id that a page gave its user message.

A page names a message before it is stored. So an alias is a note about the next user message, and
is void if a reply or another alias comes first.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from chatspec._core.chat import ChatMessage
from chatspec.state._entries import ALIAS, REPLIES, USER, meta_of, note_entry
from chatspec.state._log import Log, Tail, steadily
from chatspec.state._store import Change, Entry

_FIRST_PAGE = 32


@dataclass
class Turn:
    """A stored user message, and the replies up to the next one."""

    question: Entry
    ids: set[str]
    """The record ids of the question and its replies, and any alias."""
    next_id: str | None
    """The record id of the first reply or question after the question."""
    has_alias: bool = False


def add_alias(log: Log, alias: str) -> None:
    """Give the next user message a second id."""
    log.write(Change([note_entry(ALIAS, None, {"alias": alias})]))


def find_turn(log: Log, *ids: str) -> Turn | None:
    """Return the newest turn that has one of these ids."""
    return _newest_turn(Tail(log, _FIRST_PAGE), lambda turn: not turn.ids.isdisjoint(ids))


def last_turn_if(log: Log, is_wanted: Callable[[ChatMessage], bool]) -> Turn | None:
    """Return the newest turn, if its question is the one that is wanted."""
    tail = Tail(log, _FIRST_PAGE)
    turn = _newest_turn(tail, lambda _: True)
    if turn is not None and is_wanted(tail.message(turn.question)):
        return turn
    return None


def _newest_turn(tail: Tail, is_wanted: Callable[[Turn], bool]) -> Turn | None:
    return steadily(lambda: next(filter(is_wanted, _turns_backwards(tail)), None))


def _turns_backwards(tail: Tail) -> Iterator[Turn]:
    """Yield each turn only once we know whether an alias comes just before it."""
    turn: Turn | None = None
    reply_ids: set[str] = set()  # Of the replies passed since the last question.
    next_id = None
    for _, entry in tail.backwards():
        if entry.kind not in (ALIAS, USER) and entry.kind not in REPLIES:
            continue
        if turn is not None:
            if entry.kind == ALIAS:
                turn.ids.add(meta_of(entry).get("alias", entry.id))
                turn.has_alias = True
            yield turn
            turn = None
        if entry.kind == USER:
            turn = Turn(entry, {entry.id, *reply_ids}, next_id)
            reply_ids, next_id = set(), entry.id
        elif entry.kind in REPLIES:
            reply_ids.add(entry.id)
            next_id = entry.id
    if turn is not None:
        yield turn
