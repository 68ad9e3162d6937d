"""Check a thread, and repair it. One review does both, so the two cannot disagree.

A review mends each message by itself, and then pairs calls with results. What it gives passes a
second review with no findings, and a sound thread comes out as it went in.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from chatspec._core.blocks import marked_from_first_change
from chatspec._core.chat import ChatMessage
from chatspec._core.packing import MessagesLike, as_params, pack
from chatspec.thread._mend import has_surrogate, mend, mend_surrogates
from chatspec.thread._pairing import Finding, Known, Placed, is_paired, pair
from chatspec.types import MessageParam


@dataclass(frozen=True, slots=True)
class Problem:
    """A reason why a provider would refuse a thread. `index` counts from 0 in the input."""

    index: int
    code: str
    message: str


def check_messages(messages: MessagesLike) -> list[Problem]:
    """Return what would make a provider refuse this thread, in order.

    >>> [problem.code for problem in check_messages(["Hi", {"role": "assistant", "content": None}])]
    ['empty_message']
    """
    findings = review(pack(messages)).findings
    return [Problem(found.at, found.code, found.fault) for found in findings]


def repair_messages(messages: MessagesLike) -> tuple[list[MessageParam], list[Problem]]:
    """Return a thread that passes `check_messages`, and each problem with what was done about it.

    Every real result that has a call is kept. A call with none, even a pending one, is closed.
    """
    repaired = review(pack(messages))
    problems = [
        Problem(found.at, found.code, f"{found.fault} {found.remedy}")
        for found in repaired.findings
    ]
    return as_params(repaired.messages), problems


class Review(NamedTuple):
    """The repaired thread, the index that each of its messages came from, and the findings."""

    messages: list[ChatMessage]
    origins: list[int]
    findings: list[Finding]

    @classmethod
    def of_repaired(cls, messages: list[ChatMessage]) -> Review:
        """Stand for messages that `review` gave, and that have at most been trimmed since."""
        return cls(messages, list(range(len(messages))), [])


_NOTHING_KNOWN = Known()


def review(
    messages: list[ChatMessage], *, continued: bool = False, known: Known = _NOTHING_KNOWN
) -> Review:
    """Repair packed messages, sharing those that do not change.

    In a `continued` thread, results at the start answer calls that the server holds.
    """
    findings: list[Finding] = []
    kept: list[ChatMessage] = []
    origins: list[int] = []

    index = 0  # Of the message that is being mended.

    def report_on_this_message(code: str, fault: str, remedy: str) -> None:
        findings.append(Finding(index, code, fault, remedy))

    is_encodable = not has_surrogate(messages)
    for index, given in enumerate(messages):
        if not is_encodable:
            given = mend_surrogates(given, report_on_this_message)
        message = mend(given, report_on_this_message)
        if message is not None:
            kept.append(message)
            origins.append(index)

    if not is_paired(kept, origins, known):
        paired = pair(map(Placed, origins, kept), findings, known, continued=continued)
        kept = [placed.message for placed in paired]
        origins = [placed.origin for placed in paired]
    if findings:
        findings.sort(key=lambda finding: finding.at)
        kept = marked_from_first_change(kept, messages)
    return Review(kept, origins, findings)
