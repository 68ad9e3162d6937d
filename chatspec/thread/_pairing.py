"""Put each result directly after its call.

Afterwards every call has an id that is distinct within its reply, and exactly one result. No result
that has a call is lost: one that is out of place is moved, and two for one call are joined.

Providers repeat ids across replies, so a result answers the newest open call with its id, unless a
store knows better.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple

from chatspec._core.chat import ChatCall, ChatMessage
from chatspec._core.content import SYSTEM_ROLES, calls_of, parts_of, result_for, text_of
from chatspec._core.provider_data import data_of
from chatspec._core.replies import made_id

INTERRUPTED = "The call was interrupted and its outcome is unknown. It may or may not have run."


class Finding(NamedTuple):
    """A problem, and what repair does about it."""

    at: int
    code: str
    fault: str
    remedy: str


class Placed(NamedTuple):
    """A message, and the index in the user's thread that it came from."""

    origin: int
    message: ChatMessage


class CallPlace(NamedTuple):
    """The index of a reply in its thread, and of a call in that reply."""

    reply: int
    call: int


class Known(NamedTuple):
    """What a store knows about a thread's calls, which its messages do not show."""

    owners: Mapping[int, CallPlace] = MappingProxyType({})
    """The call of a result, by the result's index. Other results pair by their ids."""
    excuse: Callable[[CallPlace], str] = lambda place: INTERRUPTED
    """The text that stands in for a missing result."""


def is_paired(messages: list[ChatMessage], origins: list[int], known: Known) -> bool:
    """Tell quickly that `pair` would change nothing. False decides nothing."""
    owners = known.owners
    awaited: set[str] = set()
    reply = 0
    for origin, message in zip(origins, messages, strict=True):
        if message["role"] == "tool":
            if message["tool_call_id"] not in awaited:
                return False
            if origin in owners and owners[origin].reply != reply:
                return False
            awaited.remove(message["tool_call_id"])
        elif awaited:
            return False
        elif "tool_calls" in message:
            reply = origin
            for call in message["tool_calls"] or ():
                if not call["id"] or call["id"] in awaited:
                    return False
                awaited.add(call["id"])
    return not awaited


def pair(
    thread: Iterable[Placed], findings: list[Finding], known: Known, *, continued: bool
) -> list[Placed]:
    """Return the thread with its calls and results paired, and add to `findings` what that took.

    In a `continued` thread, results at the start answer calls that the server holds.
    """
    return _Pairing(findings, known).run(thread, continued)


@dataclass
class _Group:
    """A message, and the results that answer it, by the position of their call."""

    message: ChatMessage
    results: dict[int, list[Placed]] = field(default_factory=dict)


class _Pairing:
    """Opens a group for each message but a result, files the results, and closes the groups."""

    def __init__(self, findings: list[Finding], known: Known) -> None:
        self._findings = findings
        self._known = known
        self._groups: dict[int, _Group] = {}  # By origin, in order.
        self._newest_origin = -1
        self._open_calls: dict[str, list[CallPlace]] = {}  # By id, with the next to answer last.
        self._answered_calls: dict[str, CallPlace] = {}  # By id, for a second result to join.

    def run(self, thread: Iterable[Placed], continued: bool) -> list[Placed]:
        strays = []
        server_has_the_call = continued
        for placed in thread:
            role = placed.message["role"]
            if role != "tool" and role not in SYSTEM_ROLES:
                server_has_the_call = False
            if role != "tool":
                self._open_group(placed)
            elif server_has_the_call or data_of(placed.message).get("call_is_held"):
                self._open_group(placed)  # Its call is not in this thread, so it stays as it is.
            elif not self._answer(placed):
                strays.append(placed)

        # A result may have been stored before its call, but only a call that is still open.
        self._answered_calls.clear()
        for stray in strays:
            if not self._answer(stray):
                fault = f"The result for {stray.message['tool_call_id']!r} has no call."
                self._report(stray.origin, "orphan_result", fault, "It was dropped.")

        paired = []
        for origin, group in self._groups.items():
            paired += self._close(origin, group)
        return paired

    def _report(self, origin: int, code: str, fault: str, remedy: str) -> None:
        self._findings.append(Finding(origin, code, fault, remedy))

    def _open_group(self, placed: Placed) -> None:
        self._groups[placed.origin] = _Group(placed.message)
        self._newest_origin = placed.origin
        calls = calls_of(placed.message)
        for position in reversed(range(len(calls))):
            place = CallPlace(placed.origin, position)
            self._open_calls.setdefault(calls[position]["id"], []).append(place)

    def _call_answered_by(self, result: Placed) -> CallPlace | None:
        owner = self._known.owners.get(result.origin)
        if owner is not None and owner.reply in self._groups:
            return owner
        call_id = result.message["tool_call_id"]
        if self._open_calls.get(call_id):
            return self._open_calls[call_id][-1]
        return self._answered_calls.get(call_id)

    def _answer(self, result: Placed) -> bool:
        """Give a result to its call, if it has one."""
        place = self._call_answered_by(result)
        if place is None:
            return False
        call_id = result.message["tool_call_id"]
        self._answered_calls[call_id] = place
        results = self._groups[place.reply].results.setdefault(place.call, [])
        if results:
            fault = f"Call {call_id!r} already has a result."
            self._report(result.origin, "duplicate_result", fault, "The two were joined.")
        else:
            _remove_last(self._open_calls.get(call_id, []), place)
            if place.reply != self._newest_origin or result.origin < place.reply:
                fault = f"The result for {call_id!r} is not directly after its call."
                self._report(result.origin, "misplaced_result", fault, "It was moved there.")
        results.append(result)
        return True

    def _close(self, origin: int, group: _Group) -> list[Placed]:
        """Return a group's message, and then one result for each of its calls."""
        message, calls = group.message, calls_of(group.message)
        if not calls:
            return [Placed(origin, message)]
        distinct_calls = self._with_distinct_ids(origin, calls)
        if distinct_calls != calls:
            message = {**message, "tool_calls": distinct_calls}
        for position, call in enumerate(calls):
            if position not in group.results:
                group.results[position] = [self._stand_in(CallPlace(origin, position), call)]

        closed = [Placed(origin, message)]
        for position, results in group.results.items():
            result = _joined([placed.message for placed in results])
            call_id = distinct_calls[position]["id"]
            if result["tool_call_id"] != call_id:
                result = {**result, "tool_call_id": call_id}
            closed.append(Placed(results[0].origin, result))
        return closed

    def _stand_in(self, place: CallPlace, call: ChatCall) -> Placed:
        if place.reply == self._newest_origin:
            code, fault = "pending_call", f"Call {call['id']!r} has no result yet."
        else:
            code, fault = "unanswered_call", f"Call {call['id']!r} has no result."
        self._report(place.reply, code, fault, "It was closed as interrupted.")
        return Placed(place.reply, result_for(call, self._known.excuse(place), is_error=True))

    def _with_distinct_ids(self, origin: int, calls: list[ChatCall]) -> list[ChatCall]:
        given_ids = [call["id"] for call in calls]
        seed = ""
        distinct: dict[str, ChatCall] = {}
        for position, call in enumerate(calls):
            if not call["id"]:
                code, fault = "empty_call_id", "A call has no id."
            elif call["id"] in distinct:
                code, fault = "duplicate_call_id", f"Two calls have the id {call['id']!r}."
            else:
                distinct[call["id"]] = call
                continue
            self._report(origin, code, fault, "The call and its result got a new one.")
            seed = seed or made_id(given_ids)
            new_id = made_id(seed, position)
            distinct[new_id] = {**call, "id": new_id}
        return list(distinct.values())


def _remove_last(open_calls: list[CallPlace], place: CallPlace) -> None:
    """Search from the end, where the call nearly always is."""
    for position in reversed(range(len(open_calls))):
        if open_calls[position] == place:
            del open_calls[position]
            return


def _joined(results: list[ChatMessage]) -> ChatMessage:
    """Join the results of one call. A real one replaces an earlier repair's stand-in."""
    if len(results) == 1:
        return results[0]
    real = [result for result in results if result["content"] != INTERRUPTED] or results
    distinct = list({repr(result["content"]): result for result in real}.values())
    if len(distinct) == 1:
        return distinct[0]
    if all(isinstance(result["content"], str) for result in distinct):
        return {**distinct[0], "content": "\n\n".join(map(text_of, distinct))}
    return {**distinct[0], "content": [part for result in distinct for part in parts_of(result)]}
