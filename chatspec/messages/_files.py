"""Histories and fine-tuning datasets on disk."""

from __future__ import annotations

import io
import json
import os
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, Literal, TypeAlias, TypeVar

from chatspec._core.json_data import Json, copy_json, decode, describe, encode, not_utf8
from chatspec._core.packing import MessagesLike, as_params, is_body, pack, pack_parsed
from chatspec.errors import LocatedError, MessageError, UsageError, require_choice
from chatspec.messages._examples import ARRAY_IN_LINES, holds_examples, is_example, read_example
from chatspec.types import MessageParam

T = TypeVar("T")
FilePath: TypeAlias = str | os.PathLike[str]
OnError: TypeAlias = Literal["raise", "skip"]

MAX_LINE_CHARS = 256 * 2**20
_SEVERAL = "this holds several conversations: read it with read_dataset."


def is_json_lines(path: FilePath) -> bool:
    """Tell by its name whether a file has one JSON value on each line."""
    return Path(path).suffix.lower() in (".jsonl", ".ndjson")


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
    lines = list(_read_lines(path, lambda data: (is_example(data), pack_line(data)), errors))
    if len(lines) > 1 and any(is_whole for is_whole, _ in lines):
        with located(path):
            raise MessageError(_SEVERAL)
    return as_params([message for _, messages in lines for message in messages])


def write_dataset(path: FilePath, conversations: Iterable[Any]) -> int:
    """Write fine-tuning JSON Lines, one conversation at a time, and return how many.

    A conversation is messages in any form, or a dict of `messages` and other keys such as `tools`.
    If anything fails, the old file stays.
    """
    count = 0
    with replacing(path) as file:
        for count, conversation in enumerate(conversations, 1):
            with located(path, count):
                if isinstance(conversation, (str, Mapping)) and not is_body(conversation):
                    raise MessageError("expected a conversation; got a single message.")
                body = conversation if is_body(conversation) else {"messages": conversation}
                file.write(encode(pack_example(body, "user")) + b"\n")
    return count


def read_dataset(path: FilePath, *, errors: OnError = "raise") -> Iterator[dict[str, Any]]:
    """Yield each example as a dict in the fine-tuning layout, with its `messages` validated.

    The file is JSON Lines or a `.json` array. ShareGPT and chat templates are converted.
    With `errors="skip"`, each bad example is left out with a warning.
    """
    require_choice("errors", errors, "raise", "skip")
    return _read_examples(path, errors)


def _read_examples(path: FilePath, errors: OnError) -> Iterator[Json]:
    if Path(path).suffix.lower() != ".json" or _has_several_values(path):
        yield from _read_lines(path, read_example, errors)
        return
    with located(path):
        data = decode(Path(path).read_bytes())
        if data != [] and not holds_examples(data):
            yield read_example(data)
            return
    for example in examples_in(data, path):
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


def examples_in(array: list[Any], path: FilePath) -> Iterator[Json | MessageError]:
    """Yield each example of a `.json` file, or its error."""
    for index, data in enumerate(array):
        try:
            yield read_example(data)
        except MessageError as error:
            error.file = os.fspath(path)
            yield error.under(index)


def pack_line(data: Any) -> list[Json]:
    """Validate one line of a history."""
    try:
        return pack_parsed(data)
    except MessageError as error:
        if isinstance(data, dict) and error.steps[:1] == (0,):
            error.steps = error.steps[1:]
        raise


def pack_example(body: Any, role: str | None = None) -> Json:
    """Validate an example that is to stay exactly as it is."""
    if not is_body(body):
        raise MessageError(f'expected an object with "messages"; got {describe(body)} without.')
    rest: Json = {**body, "messages": None}
    if "tools" in rest and hasattr(rest["tools"], "definitions"):
        rest["tools"] = rest["tools"].definitions
    example: Json = copy_json(rest)
    example["messages"] = pack({"messages": body["messages"]}, role)
    return example


def numbered_lines(file: io.BufferedReader) -> Generator[tuple[int, str], None, None]:
    """Yield the lines that are not blank. `parse_line` reports any bad bytes in them."""
    encoding = json.detect_encoding(file.peek(4)[:4])
    number, is_first = 0, True
    with io.TextIOWrapper(file, encoding, errors="surrogateescape") as text:
        try:
            while line := text.readline(MAX_LINE_CHARS):
                number += 1
                if len(line) == MAX_LINE_CHARS:
                    reason = f"a line must be under {MAX_LINE_CHARS:,} characters."
                    raise MessageError(reason, line=number)
                if line.isspace():
                    continue
                if is_first and _opens_array(line):
                    raise MessageError(ARRAY_IN_LINES, line=number)
                is_first = False
                yield number, line
        except UnicodeError:
            raise not_utf8(number + 1) from None


def _opens_array(line: str) -> bool:
    """Tell the first line of an array that goes on over the next ones."""
    return line.lstrip().startswith("[") and line.rstrip().endswith(("[", "{", ","))


def parse_line(line: str) -> Any:
    """Parse one of `numbered_lines`."""
    if not line.isascii():
        try:
            line.encode()
        except UnicodeEncodeError:
            raise not_utf8(1) from None
    data = decode(line.rstrip("\n"))
    if holds_examples(data):
        raise MessageError(ARRAY_IN_LINES)
    return data


def _read_lines(path: FilePath, convert: Callable[[Any], T], errors: OnError) -> Iterator[T]:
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
    warnings.warn(f"Skipped {error}", stacklevel=4)


@contextmanager
def located(path: FilePath, line: int | None = None) -> Iterator[None]:
    """Name the file, and perhaps the line, in any error about a place in the data."""
    try:
        yield
    except LocatedError as error:
        error.file, error.line = os.fspath(path), line or error.line
        raise


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is whole and on disk."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise UsageError(f"{path} is not a regular file.")
    draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
    mode = target.stat().st_mode & 0o777 if target.exists() else None
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode or 0o666)) as file:
            if mode is not None:
                draft.chmod(mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException as error:
        with suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError) and error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
