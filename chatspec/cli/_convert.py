"""`chatspec convert`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from chatspec.cli._input import conversations, parsed_lines
from chatspec.cli._output import say_json
from chatspec.errors import MessageError, UsageError
from chatspec.messages import Json, decode, is_json_lines, located
from chatspec.providers import by_name


def run(options: Namespace) -> int:
    if options.server and options.target != "chat":
        raise UsageError("--server goes with --to chat.")
    settings = {"on_loss": options.on_loss} | ({"server": options.server} if options.server else {})
    for line, body in _bodies(options):
        with located(options.file, line):
            if isinstance(body, MessageError):
                raise body
            found = by_name(options.origin).from_request(body)
            say_json(
                by_name(options.target).to_request(**found, **settings), indent=None if line else 2
            )
    return 0


def _bodies(options: Namespace) -> Iterator[tuple[int | None, Json | MessageError]]:
    """Yield each request body, and its line if the file has one on each."""
    if options.origin == "chat":
        for found in conversations(options.file, options.thread):
            if isinstance(found, MessageError):
                raise found
            body = {**(found.body or {}), "messages": [*found.lead, *found.messages]}
            yield found.lines[0] if found.is_example else None, body
    elif is_json_lines(options.file):
        yield from parsed_lines(options.file)
    else:
        with located(options.file):
            data = decode(Path(options.file).read_bytes())
        key = by_name(options.origin).turns_key
        yield None, {key: data} if isinstance(data, list) else data
