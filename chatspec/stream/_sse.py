"""Server-sent events, as the WHATWG standard defines them.

The source may split the text anywhere: within a character, a line or a CRLF. So there are two
steps, each with its own leftover: pieces become whole lines, and lines become events.
"""

from __future__ import annotations

import codecs
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import Any, overload

from chatspec._core.json_data import decode
from chatspec.errors import MessageError, StreamError
from chatspec.stream._pipe import pipe

MAX_EVENT_CHARS = 64 * 2**20
_QUOTED_CHARS = 200


@overload
def iter_sse(source: str | bytes | Iterable[str | bytes]) -> Iterator[Any]: ...
@overload
def iter_sse(source: AsyncIterable[str | bytes]) -> AsyncIterator[Any]: ...
def iter_sse(source: object) -> Iterator[object] | AsyncIterator[object]:
    r"""Yield the JSON payload of each event, until `[DONE]`, however the text is split.

    The pieces must keep their line ends. An event with no blank line after it is incomplete.

    >>> list(iter_sse([b'data: {"a"', b": 1}\r\n\r\n: comment\n\ndata: [DONE]\n\n"]))
    [{'a': 1}]
    """
    if isinstance(source, (str, bytes, bytearray)):
        source = [source]
    return pipe(source, _SSEParser())


class _Lines:
    """Turns pieces of text or bytes into whole lines."""

    def __init__(self) -> None:
        self.unfinished: list[str] = []
        self.unfinished_size = 0
        self.start = ""
        """How the text begins, to quote if it is no event stream."""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._skippable = "\ufeff"  # The BOM at first; later, the LF of a CRLF that was split.

    def split(self, piece: object) -> list[str]:
        """Take a piece, and return the lines that it finishes."""
        if isinstance(piece, str):
            given = piece
        elif isinstance(piece, (bytes, bytearray, memoryview)):
            given = self._decoder.decode(piece)
        else:
            raise StreamError(f"An event stream is text or bytes; got {type(piece).__name__}.")
        if not given:
            return []
        text = given.removeprefix(self._skippable)
        self._skippable = "\n" if given[-1] == "\r" else ""
        if len(self.start) < _QUOTED_CHARS:
            self.start += text[:_QUOTED_CHARS]
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")

        lines = text.split("\n")
        rest = lines.pop()
        if lines and self.unfinished:
            lines[0] = "".join(self.unfinished) + lines[0]
            self.unfinished = []
            self.unfinished_size = 0
        if rest:
            self.unfinished.append(rest)
            self.unfinished_size += len(rest)
        return lines


class _SSEParser:
    """Turns pieces into the payloads of their events."""

    def __init__(self) -> None:
        self.is_done = False
        self._lines = _Lines()
        self._has_event = False
        # Of the event that is being read:
        self._data: list[str] = []
        self._name = ""
        self._size = 0

    def feed(self, items: Iterable[object]) -> Iterator[object]:
        for piece in items:
            for line in self._lines.split(piece):
                if line:
                    self._read_field(line)
                    continue
                data, name = "\n".join(self._data).strip(), self._name
                self._data, self._name, self._size = [], "", 0
                if data == "[DONE]":
                    self.is_done = True
                    return
                if data:
                    self._has_event = True
                    yield _error_in(data) if name == "error" else _payload_in(data)
            if self._size + self._lines.unfinished_size > MAX_EVENT_CHARS:
                raise _too_long()

    def _read_field(self, line: str) -> None:
        field, _, value = line.partition(":")
        if field == "data":
            self._data.append(value.removeprefix(" "))
            self._size += len(line)
            if self._size > MAX_EVENT_CHARS:
                raise _too_long()
        elif field == "event":
            self._name = value.strip()

    def end(self) -> tuple[()]:
        """No event at all is more likely a mistake than an empty reply."""
        if self._has_event:
            return ()
        start = self._lines.start
        if start.lstrip().startswith(("{", "<")):
            raise StreamError(f"This is not an event stream: {start[:_QUOTED_CHARS]}")
        has_events_on_one_line = "".join(self._lines.unfinished).count("data:") > 1
        if has_events_on_one_line and "\n" not in start:
            raise StreamError("The pieces have lost their line ends: pass the raw text or bytes.")
        return ()


def _too_long() -> StreamError:
    return StreamError(f"An event must be under {MAX_EVENT_CHARS:,} characters.")


def _payload_in(data: str) -> object:
    try:
        return decode(data)
    except MessageError as error:
        raise StreamError(f"The event {data[:80]!r} is {error.reason}") from None


def _error_in(data: str) -> object:
    """Return the payload of an event named `error`, in a form that shows it to be one."""
    try:
        payload = decode(data)
    except MessageError:
        return {"error": data}
    if isinstance(payload, dict) and ("error" in payload or payload.get("type") == "error"):
        return payload
    return {"error": payload}
