"""The conversations in a history, a dataset, a saved state or a database."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from chatspec._core.json_data import Json, decode
from chatspec._core.packing import is_body, pack_parsed
from chatspec.errors import MessageError, UsageError
from chatspec.messages._disk import is_json_lines, located, numbered_lines, parse_line
from chatspec.messages._examples import holds_examples, is_example, read_example
from chatspec.messages._files import examples_in, pack_line

if TYPE_CHECKING:
    from chatspec.cli._saved import SavedThread
    from chatspec.state import State


class Conversation(NamedTuple):
    """`body` is the object around the messages, if any. `lines` has each message's line."""

    messages: list[Json]
    body: Json | None = None
    lines: Sequence[int] = ()
    is_example: bool = False
    saved: SavedThread | None = None
    position: int | None = None
    """An example's index in a `.json` array."""
    is_converted: bool = False
    """The file has this example in another layout than fine-tuning's."""

    def place(self, at: int = 0) -> str:
        """Say where a message is in the file, if there is more to say than its index."""
        if self.lines:
            return f"line {self.lines[at]}"
        return "" if self.position is None else f"$[{self.position}]"

    @property
    def lead(self) -> list[Json]:
        """The system message of a state, which is not one of its records."""
        return self.saved.lead if self.saved else []


def conversations(path: str, thread_id: str | None) -> Iterator[Conversation | MessageError]:
    """Yield each conversation, and an error for each line that cannot be read."""
    if thread_id is not None or is_database(path):
        yield _from_database(path, thread_id)
    elif is_json_lines(path):
        yield from _from_lines(path)
    else:
        yield from _from_json(path)


def _from_json(path: str) -> Iterator[Conversation | MessageError]:
    text = Path(path).read_bytes()
    with located(path):
        data = decode(text)
        if holds_examples(data):
            for index, example in enumerate(examples_in(data, path)):
                if isinstance(example, MessageError):
                    yield example
                else:
                    yield _from_example(example, data[index], position=index)
        elif is_body(data) and "format" in data and "version" in data:
            yield _from_document(text)
        elif _is_lone_example(data):
            yield _from_example(read_example(data), data)
        else:
            yield Conversation(pack_parsed(data), data if is_body(data) else None)


def _is_lone_example(data: Any) -> bool:
    """Tell an example from a history or a Chat request body."""
    if is_body(data):
        return bool(data.get("system"))
    return isinstance(data, dict) and is_example(data)


def _from_example(
    example: Json, given: Any, *, line: int | None = None, position: int | None = None
) -> Conversation:
    messages = example["messages"]
    lines = [line] * max(len(messages), 1) if line else []
    return Conversation(
        messages, example, lines, is_example=True, position=position, is_converted=example != given
    )


def is_database(path: str) -> bool:
    """Tell a SQLite file. A pipe is left unread."""
    if not Path(path).is_file():
        return False
    with open(path, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def _from_database(path: str, thread_id: str | None) -> Conversation:
    from chatspec.state import SQLStore, State

    with closing(SQLStore.open(path, read_only=True)) as store:
        threads = store.threads(limit=21)
        if thread_id is None and len(threads) == 1:
            thread_id = threads[0]
        if thread_id is None or store.threads(thread_id, limit=1) != [thread_id]:
            known = ", ".join(threads[:20]) + (", ..." if len(threads) > 20 else "")
            lack = "needs --thread" if thread_id is None else f"has no thread {thread_id!r}"
            raise UsageError(f"{path} {lack}. Its threads are: {known or 'none'}")
        return _from_state(State(store=store, thread_id=thread_id))


def _from_document(text: bytes) -> Conversation:
    from chatspec.state import State

    return _from_state(State.from_json(text))


def _from_state(state: State) -> Conversation:
    from chatspec.cli._saved import SavedThread

    saved = SavedThread(state)
    return Conversation(saved.messages, saved=saved)


def parsed_lines(path: str) -> Iterator[tuple[int, Any]]:
    """Yield each line's number and JSON, or its error. Show progress on a terminal."""
    size, shown_at, is_shown = Path(path).stat().st_size, time.monotonic(), False
    wants_progress = sys.stderr.isatty() and size > 0
    with open(path, "rb") as file, located(path):
        try:
            for number, line in numbered_lines(file):
                if wants_progress and time.monotonic() - shown_at > 0.25:
                    # The cursor goes back, so that a report writes over this.
                    sys.stderr.write(f"{file.tell() / size:4.0%}, line {number:,}\x1b[K\r")
                    shown_at, is_shown = time.monotonic(), True
                try:
                    yield number, parse_line(line)
                except MessageError as error:
                    yield number, error
        finally:
            sys.stderr.write("\x1b[K" * is_shown)


def _from_lines(path: str) -> Iterator[Conversation | MessageError]:
    """The first line that can be read tells a dataset from a history."""
    is_dataset = None
    history: list[Json] = []
    lines: list[int] = []
    for number, data in parsed_lines(path):
        try:
            if isinstance(data, MessageError):
                raise data
            if is_dataset or (is_dataset is None and is_example(data)):
                is_dataset = True
                yield _from_example(read_example(data), data, line=number)
            elif is_example(data):
                raise MessageError(
                    "expected one message, as on the lines above; got a conversation."
                )
            else:
                messages, is_dataset = pack_line(data), False
                history += messages
                lines += [number] * len(messages)
        except MessageError as error:
            error.file, error.line = path, number
            yield error
    if not is_dataset:
        yield Conversation(history, lines=lines)
