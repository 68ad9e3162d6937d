"""`chatspec convert`."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

from chatspec._core.content import calls_of, result_for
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
    elif is_json_lines(options.file):
        _print_native_examples(options)
    else:
        _print_native_request(options)
    return 0


def _print_native_examples(options: Namespace) -> None:
    for number, body in parsed_lines(options.file):
        with located(options.file, number):
            if isinstance(body, MessageError):
                raise body
            _print_request(body, options, is_example=True)


def _print_native_request(options: Namespace) -> None:
    with located(options.file):
        body = decode(Path(options.file).read_bytes())
        if isinstance(body, list):
            body = {by_name(options.origin).turns_key: body}
        _print_request(body, options, is_example=False)


def _print_conversation(found: Conversation, options: Namespace) -> None:
    body = {**(found.body or {}), "messages": [*found.lead, *found.messages]}
    line = found.lines[0] if found.is_example and found.lines else None
    try:
        with located(options.file, line):
            _print_request(body, options, is_example=found.is_example)
    except LocatedError as error:
        if found.position is not None:
            error.under(found.position)  # It changes the error's path in place.
        raise


def _print_request(body: object, options: Namespace, *, is_example: bool) -> None:
    target = by_name(options.target)
    keywords = by_name(options.origin).from_request(body)
    keywords |= {"on_loss": options.on_loss, "server": options.server}
    if options.on_loss == "raise" and isinstance(body, Mapping):
        _refuse_media_beside_messages(body)
    if is_example:
        say_json(_example_request(target, keywords), indent=None)
    else:
        say_json(target.to_request(**keywords))


def _refuse_media_beside_messages(body: Mapping[str, object]) -> None:
    for key in _MEDIA_KEYS:
        if body.get(key):
            way_out = "Put them in a message's content, or pass --on-loss drop."
            raise ConversionError(f"media beside the messages would be lost. {way_out}", key)


def _example_request(target: Format, keywords: Json) -> Json:
    """Convert an example, which may end with the calls that it teaches.

    No API takes such a request, so the calls get stand-in results, which are then taken off. Each
    API has its own shape and number of turns for them, so they are found by their random text.
    """
    messages = keywords["messages"]
    calls = calls_of(messages[-1]) if messages else []
    if not calls:
        return target.to_request(**keywords)
    stand_in = os.urandom(16).hex()
    results = [result_for(call, stand_in) for call in calls]
    request = target.to_request(**{**keywords, "messages": [*messages, *results]})
    turns = request[target.turns_key]
    while stand_in in str(turns[-1]):
        turns.pop()
    return request
