"""Server-sent events, as the WHATWG standard defines them."""

from __future__ import annotations

import codecs
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import Any, overload

from chatspec._core.json_data import decode
from chatspec.errors import MessageError, StreamError
from chatspec.stream._pipe import pipe

MAX_EVENT_CHARS = 64 * 2**20


@overload
def iter_sse(source: str | bytes | Iterable[str | bytes]) -> Iterator[Any]: ...
@overload
def iter_sse(source: AsyncIterable[str | bytes]) -> AsyncIterator[Any]: ...
def iter_sse(source: Any) -> Any:
    r"""Yield the JSON payload of each event, until `[DONE]`, however the text is split.

    The pieces must keep their line ends. An event with no blank line after it is incomplete.

    >>> list(iter_sse([b'data: {"a"', b": 1}\r\n\r\n: comment\n\ndata: [DONE]\n\n"]))
    [{'a': 1}]
    """
    return pipe([source] if isinstance(source, (str, bytes, bytearray)) else source, _EventParser())


class _EventParser:
    def __init__(self) -> None:
        self.is_done = False
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._skippable = "\ufeff"  # The BOM at first; later, the LF of a CRLF that was split.
        self._unfinished: list[str] = []
        self._data: list[str] = []
        self._name = ""
        self._size = 0
        self._start: str | None = ""  # The first text, until there has been an event.

    def feed(self, piece: Any) -> Iterator[Any]:
        if not isinstance(piece, (str, bytes, bytearray, memoryview)):
            raise StreamError(f"An event stream is text or bytes; got {type(piece).__name__}.")
        text = piece if isinstance(piece, str) else self._decoder.decode(piece)
        if not text:
            return
        text, self._skippable = text.removeprefix(self._skippable), "\n" * (text[-1] == "\r")
        if self._start is not None and len(self._start) < 200:
            self._start += text[:200]
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        *lines, rest = text.split("\n")
        if lines and self._unfinished:
            self._size -= len(start := "".join(self._unfinished))
            lines[0], self._unfinished = start + lines[0], []
        for line in lines:
            field, _, value = line.partition(":")
            if field == "data":
                self._grow(len(line))
                self._data.append(value.removeprefix(" "))
            elif field == "event":
                self._name = value.strip()
            elif not line:
                yield from self._dispatch()
                if self.is_done:
                    return
        if rest:
            self._unfinished.append(rest)
            self._grow(len(rest))

    def end(self) -> tuple[()]:
        """No event at all is more likely a mistake than an empty reply."""
        start = self._start or ""
        if start.lstrip().startswith(("{", "<")):
            raise StreamError(f"This is not an event stream: {start[:200]}")
        if "\n" not in start and "".join(self._unfinished).count("data:") > 1:
            raise StreamError("The pieces have lost their line ends: pass the raw text or bytes.")
        return ()

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > MAX_EVENT_CHARS:
            raise StreamError(f"An event must be under {MAX_EVENT_CHARS:,} characters.")

    def _dispatch(self) -> tuple[Any, ...]:
        data, is_error = "\n".join(self._data).strip(), self._name == "error"
        self._data, self._name, self._size = [], "", 0
        self._start = None if data else self._start
        self.is_done = data == "[DONE]"
        if not data or self.is_done:
            return ()
        try:
            payload = decode(data)
        except MessageError as error:
            if not is_error:
                raise StreamError(f"The event {data[:80]!r} is {error.reason}") from None
            payload = data
        if is_error and not (isinstance(payload, dict) and _says_error(payload)):
            payload = {"error": payload}
        return (payload,)


def _says_error(payload: dict[str, Any]) -> bool:
    return "error" in payload or payload.get("type") == "error"
