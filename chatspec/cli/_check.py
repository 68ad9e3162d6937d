"""`chatspec check`."""

from __future__ import annotations

import os
from argparse import Namespace
from contextlib import nullcontext
from typing import BinaryIO

from chatspec._core.json_data import Json, encode
from chatspec.cli._input import Conversation, conversations, is_database
from chatspec.cli._output import say
from chatspec.errors import MessageError, UsageError
from chatspec.messages._disk import is_json_lines, replacing
from chatspec.thread._repair import Review, review


def run(options: Namespace) -> int:
    if options.fix and os.path.exists(options.fix) and os.path.samefile(options.file, options.fix):
        raise UsageError("--fix writes a copy: name another file.")
    if options.fix and is_database(options.fix):
        raise UsageError(f"{options.fix} is a database, and --fix writes JSON: name another file.")
    count = problems = unreadable = converted = 0
    with replacing(options.fix) if options.fix else nullcontext() as out:
        for conversation in conversations(options.file, options.thread):
            if isinstance(conversation, MessageError):
                unreadable += 1
                say(f"{conversation}{' It was left out.' if out else ''}")
                continue
            repaired, found = _report(conversation, options.file, is_fixing=out is not None)
            count, problems = count + 1, problems + found
            converted += conversation.is_converted
            if out:
                _write(out, options.fix, conversation, repaired)
    if converted:
        fact = f"{_counted(converted, 'example')} not in the fine-tuning layout."
        remedy = "The copy has that layout." if options.fix else "Convert with --fix."
        say(f"{options.file}: {fact} {remedy}")
    summary = f"{_counted(problems + unreadable, 'problem')} in {_counted(count, 'conversation')}."
    say(f"{summary} Wrote {options.fix}." if options.fix else summary)
    return int(bool(unreadable or (problems and not options.fix)))


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _report(conversation: Conversation, path: str, *, is_fixing: bool) -> tuple[Review, int]:
    messages = conversation.messages
    repaired = _review_example(messages) if conversation.is_example else review(messages)
    for at, code, fault, remedy in repaired.findings:
        where = _where(path, conversation, at)
        say(f"{where}, message {at}: {code}: {fault}{f' {remedy}' if is_fixing else ''}")
    if messages or not conversation.is_example:
        return repaired, len(repaired.findings)
    say(f"{_where(path, conversation)}: there are no messages.{' It was left out.' * is_fixing}")
    return repaired, 1


def _review_example(messages: list[Json]) -> Review:
    """Repair an example, which may end with the calls that it teaches."""
    repaired = review(messages)
    if not messages or not messages[-1].get("tool_calls"):
        return repaired
    findings = [finding for finding in repaired.findings if finding.code != "pending_call"]
    # Repair closed each pending call with a result, at the very end.
    end = len(repaired.messages) - (len(repaired.findings) - len(findings))
    return Review(repaired.messages[:end], repaired.origins[:end], findings)


def _where(path: str, conversation: Conversation, at: int = 0) -> str:
    place = conversation.place(at)
    return f"{path}, {place}" if place else path


def _write(out: BinaryIO, path: str, conversation: Conversation, repaired: Review) -> None:
    messages = repaired.messages
    body = conversation.body and {**conversation.body, "messages": messages}
    if conversation.saved is not None:
        body = conversation.saved.document(repaired)
    if conversation.is_example and not is_json_lines(path):
        raise UsageError(f"{path}: the copy of a dataset must end in .jsonl.")
    if conversation.is_example:
        out.write(encode(body) + b"\n" if messages else b"")
    elif is_json_lines(path):
        out.writelines(encode(message) + b"\n" for message in (*conversation.lead, *messages))
    else:
        out.write(encode(body or messages, indent=2) + b"\n")
