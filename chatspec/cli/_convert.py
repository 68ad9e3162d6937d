"""`chatspec convert`."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from chatspec._core.content import result_for
from chatspec._core.json_data import Json, decode
from chatspec.cli._input import Conversation, conversations, parsed_lines
from chatspec.cli._output import say_json
from chatspec.errors import ConversionError, LocatedError, MessageError, UsageError
from chatspec.messages._disk import is_json_lines, located
from chatspec.providers import Format
from chatspec.providers._names import by_name

# Multimodal datasets list their media beside the messages.
_MEDIA_KEYS = ("image", "images", "audios", "videos")


def run(options: Namespace) -> int:
    if options.server and options.target != "chat":
        raise UsageError("--server goes with --to chat.")
    if options.origin == "chat":
        for found in conversations(options.file, options.thread):
            if isinstance(found, MessageError):
                raise found
            _print_conversation(found, options)
        return 0
    for line, body in _native_bodies(options):
        with located(options.file, line):
            if isinstance(body, MessageError):
                raise body
            _print_request(body, options, is_example=line is not None)
    return 0


def _print_conversation(found: Conversation, options: Namespace) -> None:
    body = {**(found.body or {}), "messages": [*found.lead, *found.messages]}
    line = found.lines[0] if found.is_example and found.lines else None
    try:
        with located(options.file, line):
            _print_request(body, options, is_example=found.is_example)
    except LocatedError as error:
        if found.position is not None:
            error.under(found.position)
        raise


def _print_request(body: Json, options: Namespace, *, is_example: bool) -> None:
    target = by_name(options.target)
    keywords = by_name(options.origin).from_request(body)
    keywords |= {"on_loss": options.on_loss, "server": options.server}
    for key in _MEDIA_KEYS:
        if body.get(key) and options.on_loss == "raise":
            way_out = "Put them in a message's content, or pass --on-loss drop."
            raise ConversionError(f"media beside the messages would be lost. {way_out}", key)
    if is_example:
        say_json(_example_request(target, keywords), indent=None)
    else:
        say_json(target.to_request(**keywords))


def _example_request(target: Format, keywords: Json) -> Json:
    """Convert an example, which may end with the calls that it teaches.

    No API takes such a request, so the calls get stand-in results, which are then taken off.
    """
    messages = keywords["messages"]
    calls = messages[-1].get("tool_calls") if messages else None
    if not calls:
        return target.to_request(**keywords)
    stand_in = os.urandom(16).hex()
    results = [result_for(call, stand_in) for call in calls]
    request = target.to_request(**{**keywords, "messages": [*messages, *results]})
    turns = request[target.turns_key]
    while stand_in in str(turns[-1]):
        turns.pop()
    return request


def _native_bodies(options: Namespace) -> Iterator[tuple[int | None, Json | MessageError]]:
    """Yield each request body, and its line if the file has one on each."""
    if is_json_lines(options.file):
        yield from parsed_lines(options.file)
    else:
        with located(options.file):
            data = decode(Path(options.file).read_bytes())
        key = by_name(options.origin).turns_key
        yield None, {key: data} if isinstance(data, list) else data
