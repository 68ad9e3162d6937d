"""The conversations in a history, a dataset, a saved state or a database.

What cannot be read of a dataset is yielded as an error, so that a command can go on with the rest.
The state layer is imported only for a file that needs it.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal, NamedTuple

from chatspec._core.chat import ChatMessage
from chatspec._core.json_data import decode
from chatspec._core.packing import is_body, pack_parsed
from chatspec.errors import MessageError, UsageError
from chatspec.messages._disk import is_json_lines, located, numbered_lines, parse_line
from chatspec.messages._examples import Example, holds_examples, is_example, read_example
from chatspec.messages._files import examples_in, pack_line

if TYPE_CHECKING:
    from chatspec.cli._saved import SavedThread
    from chatspec.state import State, Store


_THREADS_LISTED = 20
_PROGRESS_SECONDS = 0.25
_CLEAR_LINE = "\x1b[K"


class Conversation(NamedTuple):
    """Messages, and where they came from."""

    messages: list[ChatMessage]
    body: Mapping[str, object] | None = None
    """The object around the messages."""
    lines: Sequence[int] = ()
    """The line of each message, in JSON Lines."""
    position: int | None = None
    """An example's index in a `.json` array."""
    is_example: bool = False
    """It is from a dataset, so it may end with calls that have no results."""
    has_other_layout: bool = False
    """The file has this example in another layout than fine-tuning's."""
    saved: SavedThread | None = None
    """The records and settings, if it is from a database or a saved state."""

    def place(self, at: int = 0) -> str:
        """Say where a message is in the file, if there is more to say than its index."""
        if self.lines:
            return f"line {self.lines[at]}"
        return "" if self.position is None else f"$[{self.position}]"

    @property
    def lead(self) -> list[ChatMessage]:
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
        elif _is_saved_state(data):
            yield _from_document(text)
        elif _is_lone_example(data):
            yield _from_example(read_example(data), data)
        else:
            yield Conversation(pack_parsed(data), data if is_body(data) else None)


def _is_saved_state(data: object) -> bool:
    """Tell what `State.to_json` wrote."""
    return is_body(data) and "format" in data and "version" in data


def _is_lone_example(data: object) -> bool:
    """Tell an example from a history, or from a Chat request body, which has no `system` key."""
    if is_body(data):
        return bool(data.get("system"))
    return isinstance(data, dict) and is_example(data)


def _from_example(
    example: Example, given: object, *, line: int | None = None, position: int | None = None
) -> Conversation:
    messages = example["messages"]
    lines = []
    if line is not None:
        lines = [line] * max(len(messages), 1)  # One with no messages still has a place.
    return Conversation(
        messages, example, lines, position, is_example=True, has_other_layout=example != given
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
        return _from_state(State(store=store, thread_id=_chosen_thread(store, path, thread_id)))


def _chosen_thread(store: Store, path: str, wanted: str | None) -> str:
    if wanted is not None and store.threads(prefix=wanted, limit=1) == [wanted]:
        return wanted
    threads = store.threads(limit=_THREADS_LISTED + 1)
    if wanted is None and len(threads) == 1:
        return threads[0]
    if len(threads) > _THREADS_LISTED:
        threads[-1] = "..."
    lack = "needs --thread" if wanted is None else f"has no thread {wanted!r}"
    raise UsageError(f"{path} {lack}. Its threads are: {', '.join(threads) or 'none'}")


def _from_document(text: bytes) -> Conversation:
    from chatspec.state import State

    return _from_state(State.from_json(text))


def _from_state(state: State) -> Conversation:
    from chatspec.cli._saved import SavedThread

    saved = SavedThread(state)
    return Conversation(saved.messages, saved=saved)


class _Progress:
    """Shows on a terminal how much of a file has been read."""

    def __init__(self, path: str) -> None:
        self._size = Path(path).stat().st_size
        self._is_wanted = sys.stderr.isatty() and self._size > 0
        self._last_time = time.monotonic()
        self._is_shown = False

    def update(self, file: BinaryIO, line_number: int) -> None:
        if self._is_wanted and time.monotonic() - self._last_time > _PROGRESS_SECONDS:
            share = file.tell() / self._size
            # The cursor goes back, so that a report writes over this.
            sys.stderr.write(f"{share:4.0%}, line {line_number:,}{_CLEAR_LINE}\r")
            self._last_time, self._is_shown = time.monotonic(), True

    def close(self) -> None:
        if self._is_shown:
            sys.stderr.write(_CLEAR_LINE)


def parsed_lines(path: str) -> Iterator[tuple[int, object]]:
    """Yield each line's number, and its JSON or else its `MessageError`."""
    with closing(_Progress(path)) as progress, open(path, "rb") as file, located(path):
        for number, line in numbered_lines(file):
            progress.update(file, number)
            try:
                yield number, parse_line(line)
            except MessageError as error:
                yield number, error


def _from_lines(path: str) -> Iterator[Conversation | MessageError]:
    """The first line that can be read tells a dataset from a history."""
    layout: Literal["unknown", "dataset", "history"] = "unknown"
    history: list[ChatMessage] = []
    lines: list[int] = []
    for number, data in parsed_lines(path):
        try:
            if isinstance(data, MessageError):
                raise data
            if layout == "unknown" and is_example(data):
                layout = "dataset"
            if layout == "dataset":
                yield _from_example(read_example(data), data, line=number)
            elif is_example(data):
                raise MessageError(
                    "expected one message, as on the lines above; got a conversation."
                )
            else:
                messages = pack_line(data)
                layout = "history"
                history += messages
                lines += [number] * len(messages)
        except MessageError as error:
            error.file, error.line = path, number
            yield error
    if layout != "dataset":
        yield Conversation(history, lines=lines)
