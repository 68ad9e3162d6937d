"""Check a thread, and repair it. One pass does both, so the two cannot disagree."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

from chatspec._core.blocks import with_prefix_changed
from chatspec._core.content import SYSTEM_ROLES, parts_of, result_for
from chatspec._core.json_data import Json
from chatspec._core.packing import MessagesLike, as_params, pack
from chatspec._core.provider_data import data_of
from chatspec._core.replies import made_id
from chatspec.thread._mend import is_plainly_sound, mend
from chatspec.types import MessageParam

INTERRUPTED = "The call was interrupted and its outcome is unknown. It may or may not have run."


@dataclass(frozen=True, slots=True)
class Problem:
    """A reason why a provider would refuse a thread. `index` counts from 0 in the input."""

    index: int
    code: str
    message: str


class Finding(NamedTuple):
    """A problem, and what repair does about it."""

    at: int
    code: str
    fault: str
    remedy: str


def check_messages(messages: MessagesLike) -> list[Problem]:
    """Return what would make a provider refuse this thread, in order.

    >>> [problem.code for problem in check_messages(["Hi", {"role": "assistant", "content": None}])]
    ['empty_message']
    """
    return [Problem(at, code, fault) for at, code, fault, _ in review(pack(messages)).findings]


def repair_messages(messages: MessagesLike) -> tuple[list[MessageParam], list[Problem]]:
    """Return a thread that passes `check_messages`, and each problem with what was done about it.

    Every real result that has a call is kept. A call with none, even a pending one, is closed.
    """
    repaired, _, findings = review(pack(messages))
    problems = [Problem(at, code, f"{fault} {remedy}") for at, code, fault, remedy in findings]
    return as_params(repaired), problems


class Review(NamedTuple):
    """The repaired thread, the index that each of its messages came from, and the findings."""

    messages: list[Json]
    origins: list[int]
    findings: list[Finding]

    @classmethod
    def of_repaired(cls, messages: list[Json]) -> Review:
        """Stand for messages that `review` gave, and that have at most been trimmed since."""
        return cls(messages, list(range(len(messages))), [])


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


_NOTHING_KNOWN = Known()


def review(
    messages: list[Json], *, continued: bool = False, known: Known = _NOTHING_KNOWN
) -> Review:
    """Repair packed messages, sharing those that do not change.

    In a `continued` thread, results at the start answer calls that the server holds.
    """
    findings: list[Finding] = []
    kept, origins = [], []

    def report(code: str, fault: str, remedy: str) -> None:
        findings.append(Finding(index, code, fault, remedy))

    awaited: set[str] = set()
    owners, caller, paired = known.owners, 0, True
    for index, given in enumerate(messages):
        message = given if is_plainly_sound(given) else mend(given, report)
        if message is None:
            continue
        role = message["role"]
        kept.append(message)
        origins.append(index)
        if role == "tool":
            paired = paired and message["tool_call_id"] in awaited
            awaited.discard(message["tool_call_id"])
            if index in owners and owners[index].reply != caller:
                paired = False
        elif awaited:
            paired = False
        elif calls := message.get("tool_calls"):
            caller, awaited = index, {call["id"] for call in calls}
            paired = paired and len(awaited) == len(calls) and "" not in awaited
    if awaited or not paired:
        kept, origins = _Pairing(findings, continued, known).run(kept, origins)
    if findings:
        findings.sort(key=lambda finding: finding.at)
        pairs = enumerate(zip(kept, messages, strict=False))
        changed = next((at for at, (new, old) in pairs if new is not old), len(kept))
        kept[changed:] = with_prefix_changed(kept[changed:])
    return Review(kept, origins, findings)


class _Turn:
    """A message that is no result, and the results that answer it, by the position of the call."""

    def __init__(self, index: int, message: Json) -> None:
        self.index = index
        self.message = message
        self.results: dict[int, list[tuple[int, Json]]] = {}


class _Pairing:
    """Puts each result directly after its call, for a thread in which some are not."""

    def __init__(self, findings: list[Finding], continued: bool, known: Known) -> None:
        self._known = known
        self._by_index: dict[int, _Turn] = {}
        self._findings = findings
        self._continued = continued
        self._turns: list[_Turn] = []
        self._open: dict[str, list[tuple[_Turn, int]]] = {}
        self._answered: dict[str, tuple[_Turn, int]] = {}

    def _report(self, index: int, code: str, fault: str, remedy: str) -> None:
        self._findings.append(Finding(index, code, fault, remedy))

    def run(self, messages: list[Json], origins: list[int]) -> tuple[list[Json], list[int]]:
        strays = []
        for index, message in zip(origins, messages, strict=True):
            role = message["role"]
            self._continued = self._continued and (role == "tool" or role in SYSTEM_ROLES)
            if role != "tool" or self._continued or data_of(message).get("call_is_held"):
                turn = self._by_index[index] = _Turn(index, message)
                self._turns.append(turn)
                for position, call in reversed(list(enumerate(message.get("tool_calls") or ()))):
                    self._open.setdefault(call["id"], []).append((turn, position))
            elif not self._answer(index, message):
                strays.append((index, message))
        self._answered.clear()
        for index, message in strays:  # A result may have been stored before its call.
            if not self._answer(index, message):
                fault = f"The result for {message['tool_call_id']!r} has no call."
                self._report(index, "orphan_result", fault, "It was dropped.")
        placed = [item for turn in self._turns for item in self._close(turn)]
        return [message for _, message in placed], [index for index, _ in placed]

    def _answer(self, index: int, result: Json) -> bool:
        call_id = result["tool_call_id"]
        waiting = self._open.get(call_id, [])
        owner = self._known.owners.get(index)
        if owner is not None and owner.reply in self._by_index:
            found = self._by_index[owner.reply], owner.call
            is_first = owner.call not in found[0].results
        elif waiting:
            found, is_first = waiting[-1], True
        elif call_id in self._answered:
            found, is_first = self._answered[call_id], False
        else:
            return False
        turn, position = self._answered[call_id] = found
        if is_first:
            _remove_last(waiting, found)
            if turn is not self._turns[-1] or index < turn.index:
                fault = f"The result for {call_id!r} is not directly after its call."
                self._report(index, "misplaced_result", fault, "It was moved there.")
        else:
            fault = f"Call {call_id!r} already has a result."
            self._report(index, "duplicate_result", fault, "The two were joined.")
        turn.results.setdefault(position, []).append((index, result))
        return True

    def _close(self, turn: _Turn) -> list[tuple[int, Json]]:
        calls = turn.message.get("tool_calls") or []
        ids = self._distinct_ids(turn.index, calls)
        if any(call["id"] != new for call, new in zip(calls, ids, strict=True)):
            renamed = [{**call, "id": new} for call, new in zip(calls, ids, strict=True)]
            turn.message = {**turn.message, "tool_calls": renamed}
        for position, call in enumerate(calls):
            if position not in turn.results:
                pending = turn is self._turns[-1]
                code = "pending_call" if pending else "unanswered_call"
                fault = f"Call {call['id']!r} has no result{' yet' if pending else ''}."
                self._report(turn.index, code, fault, "It was closed as interrupted.")
                excuse = self._known.excuse(CallPlace(turn.index, position))
                closing = result_for(call, excuse, is_error=True)
                turn.results[position] = [(turn.index, closing)]
        placed = [(turn.index, turn.message)]
        for position, results in turn.results.items():
            result = _joined([result for _, result in results])
            if result["tool_call_id"] != ids[position]:
                result = {**result, "tool_call_id": ids[position]}
            placed.append((results[0][0], result))
        return placed

    def _distinct_ids(self, index: int, calls: list[Json]) -> list[str]:
        ids: dict[str, None] = {}
        given = [call["id"] for call in calls]
        seed = made_id(given) if len(set(given) - {""}) < len(given) else ""
        for position, call_id in enumerate(given):
            if not call_id or call_id in ids:
                code = "duplicate_call_id" if call_id else "empty_call_id"
                fault = f"Two calls have the id {call_id!r}." if call_id else "A call has no id."
                self._report(index, code, fault, "The call and its result got a new one.")
                call_id = made_id(seed, position)
            ids[call_id] = None
        return list(ids)


def _remove_last(waiting: list[tuple[_Turn, int]], call: tuple[_Turn, int]) -> None:
    """Search from the end, where the call nearly always is."""
    for position in reversed(range(len(waiting))):
        if waiting[position] == call:
            del waiting[position]
            return


def _joined(results: list[Json]) -> Json:
    """Join the results of one call. A real one replaces an earlier repair's stand-in."""
    real = [result for result in results if result["content"] != INTERRUPTED] or results
    distinct = list({repr(result["content"]): result for result in real}.values())
    if len(distinct) == 1:
        return distinct[0]
    if all(isinstance(result["content"], str) for result in distinct):
        return {**distinct[0], "content": "\n\n".join(result["content"] for result in distinct)}
    return {**distinct[0], "content": [part for result in distinct for part in parts_of(result)]}
