"""Read JSON Lines, name the place of an error, and replace a file whole."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeAlias

from chatspec._core.json_data import decode, not_utf8
from chatspec.errors import LocatedError, MessageError, UsageError
from chatspec.messages._examples import ARRAY_IN_LINES, holds_examples

FilePath: TypeAlias = str | os.PathLike[str]

MAX_LINE_CHARS = 256 * 2**20


def is_json_lines(path: FilePath) -> bool:
    """Tell by its name whether a file has one JSON value on each line."""
    return Path(path).suffix.lower() in (".jsonl", ".ndjson")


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


def parse_line(line: str) -> object:
    """Parse one of `numbered_lines`."""
    if not line.isascii():
        try:
            line.encode()  # Each bad byte was read as a surrogate, which fails here.
        except UnicodeEncodeError:
            raise not_utf8(1) from None
    data = decode(line.rstrip("\n"))
    if holds_examples(data):
        raise MessageError(ARRAY_IN_LINES)
    return data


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
