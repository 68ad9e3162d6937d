"""Drive a push parser from a sync or an async source."""

from __future__ import annotations

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping
from typing import Protocol, TypeVar

from chatspec.errors import UsageError

Output = TypeVar("Output", covariant=True)


class Parser(Protocol[Output]):
    """Takes items in, and gives items out."""

    is_done: bool
    """It has seen the end of the stream, so the source is read no further."""

    def feed(self, items: Iterable[object]) -> Iterator[Output]:
        """Yield the output of each item before taking the next, and return once `is_done`."""

    def end(self) -> Iterable[Output]:
        """Return what is left when the source has run out."""


def pipe(source: object, parser: Parser[Output]) -> Iterator[Output] | AsyncIterator[Output]:
    """Return a lazy iterator over the parser's output, async if the source is."""
    if isinstance(source, Iterable) and not isinstance(source, Mapping):
        return _pipe(source, parser)
    if isinstance(source, AsyncIterable):
        return _apipe(source, parser)
    raise UsageError(f"expected a stream; got {type(source).__name__}.")


def _pipe(source: Iterable[object], parser: Parser[Output]) -> Iterator[Output]:
    yield from parser.feed(source)
    if not parser.is_done:
        yield from parser.end()


async def _apipe(source: AsyncIterable[object], parser: Parser[Output]) -> AsyncIterator[Output]:
    async for item in source:
        for output in parser.feed([item]):
            yield output
        if parser.is_done:
            return
    for output in parser.end():
        yield output
