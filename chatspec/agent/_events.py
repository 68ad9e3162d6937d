"""What a run gives back: events as it goes, and its messages at the end."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, Literal, cast

from typing_extensions import TypeVar

from chatspec._core.drivers import ASYNC
from chatspec.errors import OutputError
from chatspec.messages import no_usage
from chatspec.models import FormattedAssistantMessage, Message, ToolCall
from chatspec.types import Usage

T = TypeVar("T", default=Any)


class Run(list[Message], Generic[T]):
    """The assistant and tool messages that a run made, and its total `usage`."""

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        super().__init__(messages)
        self.usage: Usage = no_usage()

    @property
    def text(self) -> str:
        """The text of the last assistant message."""
        return next((one.text for one in reversed(self) if one.role == "assistant"), "")

    @property
    def formatted(self) -> T:
        """The answer that `format=` asked for."""
        if not self or not isinstance(self[-1], FormattedAssistantMessage):
            raise OutputError("The run did not end with a typed answer.", self.text)
        return cast(T, self[-1].formatted)


@dataclass(frozen=True, slots=True)
class Event:
    """One step of a streamed run.

    A `delta` has `text_delta` or `reasoning_delta`. A `message` has a finished assistant `message`.
    `tool_start` has `tool_call`, and `tool_end` also has the result as `message`. `done` has `run`.
    """

    type: Literal["delta", "message", "tool_start", "tool_end", "done"]
    label: str | None
    text_delta: str = ""
    reasoning_delta: str = ""
    message: Message | None = None
    tool_call: ToolCall | None = None
    run: Run[Any] | None = None


def merge_streams(*streams: AsyncIterable[T] | Iterable[T]) -> AsyncGenerator[T, None]:
    """Read several streams at once, and yield their events as they come, under `async for`.

    If one fails, or the reader leaves, the rest are cancelled.
    """
    return ASYNC.merge([_owned(stream) for stream in streams])


async def _owned(stream: Any) -> AsyncGenerator[Any, None]:
    try:
        async for event in ASYNC.iterate(stream):
            yield event
    finally:
        await ASYNC.close(stream)
