"""A reply that is still arriving."""

from __future__ import annotations

from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
)
from typing import Any, TypeAlias, cast

from chatspec._core.drivers import ASYNC, BLOCKING, Driver, finish, step_through
from chatspec._core.json_data import Json
from chatspec._core.replies import ReplyFacts
from chatspec.errors import MessageError, StreamError
from chatspec.models._messages import AssistantMessage, unpack_messages
from chatspec.stream._accumulator import StreamAccumulator, failure, reading
from chatspec.types import Completion

Chunks: TypeAlias = Iterable[object] | AsyncIterable[object]
Conclusion: TypeAlias = Callable[[Completion, Driver], Awaitable[AssistantMessage]]
"""Makes the message of a stream that has been read to its end."""

_MESSAGE_MEMBERS = ("text", "reasoning", "parts", "run_tool_calls", "formatted")


class _NoMessageYet(MessageError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` answers for a stream that is still unread."""


class AssistantMessageStream:
    """Yields a reply's text under `for` or `async for`. Once read, it stands for the message.

    A loop that is left early can be resumed by another.
    """

    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks
        self._connection: object = chunks
        self._conclude: Conclusion = _first_message
        self._unread: Chunks | None = None  # One iterator for all loops, so that they resume.
        self._accumulator = StreamAccumulator()
        # At most one of these is ever set, and then the stream is over.
        self._message: AssistantMessage | None = None
        self._failure: StreamError | None = None

    def __iter__(self) -> Iterator[str]:
        return step_through(self._read(BLOCKING))

    def __aiter__(self) -> AsyncIterator[str]:
        return self._read(ASYNC)

    async def _read(self, driver: Driver) -> AsyncGenerator[str, None]:
        if self._failure:
            raise self._failure
        if self._message is not None:
            if self._message.text:
                yield self._message.text
            return
        if self._unread is None:
            self._unread = driver.open(self._chunks)
        try:
            with reading(self._accumulator):
                async for chunk in driver.iterate(self._unread):
                    text = self._accumulator.feed(chunk).text
                    if text:
                        yield text
        except StreamError as error:
            self._failure = error
            raise
        self._message = await self._conclude(self.completion(), driver)

    def close(self) -> None:
        """Release the connection of a stream that will not be read to its end."""
        self._abandon()
        finish(BLOCKING.close(self._connection))

    async def aclose(self) -> None:
        """Like `close`, for an async stream."""
        self._abandon()
        await ASYNC.close(self._connection)

    def _abandon(self) -> None:
        if self._message is None and not self._failure:
            self._failure = failure(self._accumulator, "The stream was closed.")

    def completion(self) -> Completion:
        """Return the completion so far, with its usage and finish reason once they arrive."""
        return self._accumulator.completion()

    @property
    def message(self) -> AssistantMessage:
        """The finished message. Raises `MessageError` until the stream has been read."""
        return self._finished(_NoMessageYet)

    def _finished(self, error: type[MessageError]) -> AssistantMessage:
        if self._message is None:
            state = "failed" if self._failure else "has not been read to its end"
            raise error(f"the stream {state}. For the reply so far, use .completion().")
        return self._message

    def __chatspec_wire__(self) -> Json:
        return self._finished(MessageError).__chatspec_wire__()

    def __chatspec_facts__(self) -> ReplyFacts | None:
        return self._finished(MessageError).__chatspec_facts__()

    def __getattr__(self, name: str) -> Any:
        if name == "message":  # Python comes here when the property raises.
            return self._finished(_NoMessageYet)
        if name.startswith("_"):
            raise AttributeError(name)
        will_have_it = name in AssistantMessage.model_fields or name in _MESSAGE_MEMBERS
        if self._message is None and not will_have_it:  # Reading the stream would not help.
            raise AttributeError(name)
        return getattr(self.message, name)


async def _first_message(completion: Completion, driver: Driver) -> AssistantMessage:
    del completion["choices"][1:]
    return cast(AssistantMessage, unpack_messages(completion)[0])


def message_stream(
    chunks: Chunks, connection: object, conclude: Conclusion
) -> AssistantMessageStream:
    """Return a stream that closes `connection`, and whose message `conclude` makes."""
    stream = AssistantMessageStream(chunks)
    stream._connection = connection
    stream._conclude = conclude
    return stream
