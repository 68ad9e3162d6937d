"""A reply that is still arriving."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from typing import Any, cast

from chatspec._core.drivers import ASYNC, BLOCKING, Driver, finish, step_through
from chatspec._core.json_data import Json
from chatspec._core.replies import ReplyFacts
from chatspec.errors import MessageError, StreamError
from chatspec.models._messages import AssistantMessage, unpack_messages
from chatspec.stream import StreamAccumulator
from chatspec.types import Completion

_MESSAGE_MEMBERS = ("text", "reasoning", "parts", "run_tool_calls", "formatted")


class _NoMessageYet(MessageError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` answers for a stream that is still unread."""


class AssistantMessageStream:
    """Yields a reply's text under `for` or `async for`. Once read, it stands for the message.

    A loop that is left early can be resumed by another.
    """

    def __init__(self, chunks: Any) -> None:
        self._chunks = self._source = chunks
        self._rest: Any = None
        self._accumulator = StreamAccumulator()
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
        self._rest = self._rest or driver.open(self._chunks)
        try:
            with self._accumulator.reading():
                async for chunk in driver.iterate(self._rest):
                    if text := self._accumulator.feed(chunk).text:
                        yield text
        except StreamError as error:
            self._failure = error
            raise
        self._message = await self._finish(driver)

    async def _finish(self, driver: Driver) -> AssistantMessage:
        completion = self.completion()
        del completion["choices"][1:]
        return cast(AssistantMessage, unpack_messages(completion)[0])

    def close(self) -> None:
        """Release the connection of a stream that will not be read to its end."""
        self._abandon()
        finish(BLOCKING.close(self._source))

    async def aclose(self) -> None:
        """Like `close`, for an async stream."""
        self._abandon()
        await ASYNC.close(self._source)

    def _abandon(self) -> None:
        if self._message is None and not self._failure:
            self._failure = StreamError("The stream was closed.", self.completion())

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
        is_known = name in AssistantMessage.model_fields or name in _MESSAGE_MEMBERS
        if name.startswith("_") or not (is_known or self._message is not None):
            raise AttributeError(name)
        return getattr(self.message, name)
