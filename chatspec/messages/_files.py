"""Histories and fine-tuning datasets on disk."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar, cast

from chatspec._core.chat import ChatMessage
from chatspec._core.json_data import Json, copy_json, decode, encode
from chatspec._core.packing import MessagesLike, as_params, is_body, pack, pack_parsed
from chatspec.errors import MessageError, UsageError, require_choice
from chatspec.messages._disk import (
    FilePath,
    is_json_lines,
    located,
    numbered_lines,
    parse_line,
    replacing,
)
from chatspec.messages._examples import Example, holds_examples, is_example, read_example
from chatspec.types import MessageParam

T = TypeVar("T")
OnError: TypeAlias = Literal["raise", "skip"]

_SEVERAL = "this holds several conversations: read it with read_dataset."


def write_messages(path: FilePath, messages: MessagesLike) -> None:
    """Write a `.json` or `.jsonl` file in UTF-8. If anything fails, the old file stays."""
    if not is_json_lines(path) and Path(path).suffix.lower() != ".json":
        raise UsageError(f"{path}: the name must end in .json or .jsonl, which picks the format.")
    packed = pack(messages)
    with replacing(path) as file:
        if is_json_lines(path):
            file.writelines(encode(message) + b"\n" for message in packed)
        else:
            file.write(encode(packed, indent=2) + b"\n")


def read_messages(path: FilePath, *, errors: OnError = "raise") -> list[MessageParam]:
    """Read a history or a saved request body from a `.json` or `.jsonl` file.

    With `errors="skip"`, each bad line of a `.jsonl` file is left out with a warning.
    """
    require_choice("errors", errors, "raise", "skip")
    if not is_json_lines(path):
        with located(path):
            data = decode(Path(path).read_bytes())
            if holds_examples(data):
                raise MessageError(_SEVERAL)
            return as_params(pack_parsed(data))
    messages: list[ChatMessage] = []
    lines, conversations = 0, 0
    for line in _read_lines(path, _history_line, errors):
        messages += line.messages
        lines += 1
        conversations += line.is_conversation
    if conversations and lines > 1:  # A whole conversation must be the only line.
        with located(path):
            raise MessageError(_SEVERAL)
    return as_params(messages)


class _HistoryLine(NamedTuple):
    messages: list[ChatMessage]
    is_conversation: bool


def _history_line(data: object) -> _HistoryLine:
    return _HistoryLine(pack_line(data), is_example(data))


def write_dataset(path: FilePath, conversations: Iterable[object]) -> int:
    """Write fine-tuning JSON Lines, one conversation at a time, and return how many.

    A conversation is messages in any form, or a dict of `messages` and other keys such as `tools`.
    If anything fails, the old file stays.
    """
    count = 0
    with replacing(path) as file:
        for count, conversation in enumerate(conversations, 1):
            with located(path, count):
                file.write(encode(_as_example(conversation)) + b"\n")
    return count


def _as_example(conversation: object) -> Example:
    """Validate a conversation that is to be written exactly as it is."""
    if is_body(conversation):
        body = conversation
    elif isinstance(conversation, (str, Mapping)):
        raise MessageError("expected a conversation; got a single message.")
    else:
        body = {"messages": conversation}
    others: Json = {**body, "messages": None}
    if hasattr(others.get("tools"), "definitions"):  # A Toolbox.
        others["tools"] = others["tools"].definitions
    example: Example = copy_json(others)
    example["messages"] = pack({"messages": body["messages"]})
    return example


def read_dataset(path: FilePath, *, errors: OnError = "raise") -> Iterator[dict[str, Any]]:
    """Yield each example as a dict in the fine-tuning layout, with its `messages` validated.

    The file is JSON Lines or a `.json` array. ShareGPT and chat templates are converted.
    With `errors="skip"`, each bad example is left out with a warning.
    """
    require_choice("errors", errors, "raise", "skip")
    return cast("Iterator[Json]", _read_examples(path, errors))


def _read_examples(path: FilePath, errors: OnError) -> Iterator[Example]:
    if Path(path).suffix.lower() != ".json" or _has_several_values(path):
        yield from _read_lines(path, read_example, errors)
        return
    with located(path):
        data = decode(Path(path).read_bytes())
        if data != [] and not holds_examples(data):
            yield read_example(data)
            return
    yield from _read_array(data, path, errors)


def _read_array(array: list[object], path: FilePath, errors: OnError) -> Iterator[Example]:
    for example in examples_in(array, path):
        if isinstance(example, MessageError):
            _raise_or_warn(example, errors)
        else:
            yield example


def _has_several_values(path: FilePath) -> bool:
    """Datasets are often JSON Lines under a `.json` name."""
    with open(path, "rb") as file, suppress(MessageError):
        with closing(numbered_lines(file)) as lines:
            start = [line for _, line in islice(lines, 2)]
        if len(start) == 2:
            decode(start[0])
            return True
    return False


def examples_in(array: list[object], path: FilePath) -> Iterator[Example | MessageError]:
    """Yield each example of a `.json` file, or its error."""
    for index, data in enumerate(array):
        try:
            yield read_example(data)
        except MessageError as error:
            error.file = os.fspath(path)
            yield error.under(index)


def pack_line(data: object) -> list[ChatMessage]:
    """Validate one line of a history."""
    try:
        return pack_parsed(data)
    except MessageError as error:
        if isinstance(data, dict) and error.steps[:1] == (0,):  # A lone message has no index.
            error.steps = error.steps[1:]
        raise


def _read_lines(path: FilePath, convert: Callable[[object], T], errors: OnError) -> Iterator[T]:
    with open(path, "rb") as file, located(path):
        for number, line in numbered_lines(file):
            try:
                item = convert(parse_line(line))
            except MessageError as error:
                error.file, error.line = os.fspath(path), number
                _raise_or_warn(error, errors)
            else:
                yield item


def _raise_or_warn(error: MessageError, errors: OnError) -> None:
    if errors == "raise":
        raise error
    warnings.warn(f"Skipped {error}", stacklevel=4)  # Every reader is two frames deep.
