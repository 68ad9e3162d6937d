"""`chatspec check`."""

from __future__ import annotations

import os
from argparse import Namespace
from contextlib import nullcontext
from dataclasses import dataclass
from typing import BinaryIO

from chatspec._core.json_data import encode
from chatspec.cli._input import Conversation, conversations, is_database
from chatspec.cli._output import say
from chatspec.errors import MessageError, UsageError
from chatspec.messages._disk import is_json_lines, replacing
from chatspec.thread._repair import Review, review

_LEFT_OUT = "It was left out."


@dataclass
class _Tally:
    conversations: int = 0
    problems: int = 0
    unreadable: int = 0
    in_other_layout: int = 0


def run(options: Namespace) -> int:
    """Return 1 if there is a problem that `--fix` has not mended."""
    path, copy_path = options.file, options.fix
    is_fixing = bool(copy_path)
    if is_fixing:
        _require_new_json_file(copy_path, path)
    tally = _Tally()
    with replacing(copy_path) if is_fixing else nullcontext() as copy:
        for conversation in conversations(path, options.thread):
            if isinstance(conversation, MessageError):
                tally.unreadable += 1
                _report(str(conversation), _LEFT_OUT, is_fixing)
                continue
            repaired = _review(conversation)
            tally.conversations += 1
            tally.in_other_layout += conversation.has_other_layout
            tally.problems += _report_problems(path, conversation, repaired, is_fixing)
            if copy is not None:
                _write(copy, copy_path, conversation, repaired)
    _report_tally(tally, path, copy_path)
    has_unmended = tally.unreadable or (tally.problems and not is_fixing)
    return 1 if has_unmended else 0


def _require_new_json_file(copy_path: str, path: str) -> None:
    if os.path.exists(copy_path) and os.path.samefile(path, copy_path):
        raise UsageError("--fix writes a copy: name another file.")
    if is_database(copy_path):
        raise UsageError(f"{copy_path} is a database, and --fix writes JSON: name another file.")


def _review(conversation: Conversation) -> Review:
    """Repair a conversation. An example may end with the calls that it teaches."""
    messages = conversation.messages
    repaired = review(messages)
    teaches_calls = conversation.is_example and messages and messages[-1].get("tool_calls")
    if not teaches_calls:
        return repaired
    findings = [finding for finding in repaired.findings if finding.code != "pending_call"]
    # Repair closed each pending call with a result, at the very end.
    pending_calls = len(repaired.findings) - len(findings)
    end = len(repaired.messages) - pending_calls
    return Review(repaired.messages[:end], repaired.origins[:end], findings)


def _report(fault: str, remedy: str, is_fixing: bool) -> None:
    say(f"{fault} {remedy}" if is_fixing else fault)


def _report_problems(
    path: str, conversation: Conversation, repaired: Review, is_fixing: bool
) -> int:
    """Print a conversation's problems, and return how many it has."""
    if conversation.is_example and not conversation.messages:
        _report(f"{_where(path, conversation)}: there are no messages.", _LEFT_OUT, is_fixing)
        return 1
    for finding in repaired.findings:
        where = f"{_where(path, conversation, finding.at)}, message {finding.at}"
        _report(f"{where}: {finding.code}: {finding.fault}", finding.remedy, is_fixing)
    return len(repaired.findings)


def _where(path: str, conversation: Conversation, at: int = 0) -> str:
    place = conversation.place(at)
    return f"{path}, {place}" if place else path


def _report_tally(tally: _Tally, path: str, copy_path: str | None) -> None:
    if tally.in_other_layout:
        fact = f"{_counted(tally.in_other_layout, 'example')} not in the fine-tuning layout."
        remedy = "The copy has that layout." if copy_path else "Convert with --fix."
        say(f"{path}: {fact} {remedy}")
    problems = _counted(tally.problems + tally.unreadable, "problem")
    summary = f"{problems} in {_counted(tally.conversations, 'conversation')}."
    _report(summary, f"Wrote {copy_path}.", is_fixing=bool(copy_path))


def _counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _write(copy: BinaryIO, path: str, conversation: Conversation, repaired: Review) -> None:
    if conversation.is_example:
        if not is_json_lines(path):
            raise UsageError(f"{path}: the copy of a dataset must end in .jsonl.")
        if repaired.messages:
            copy.write(encode(_in_its_wrapping(conversation, repaired)) + b"\n")
    elif is_json_lines(path):
        for message in (*conversation.lead, *repaired.messages):
            copy.write(encode(message) + b"\n")
    else:
        copy.write(encode(_in_its_wrapping(conversation, repaired), indent=2) + b"\n")


def _in_its_wrapping(conversation: Conversation, repaired: Review) -> object:
    """Return the repaired messages in whatever was around the given ones."""
    if conversation.saved is not None:
        return conversation.saved.document(repaired)
    if conversation.body is not None:
        return {**conversation.body, "messages": repaired.messages}
    return repaired.messages
